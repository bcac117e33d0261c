"""What predictions say of documents alone: cautions about their other pages, and their facts.

The reader keeps a possible cover sheet in the column `cover`, and pages from all through the file
in `leaves`. The model answers each of these pages as if it were a document.
"""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import OptionalColumn, equals
from genreconf.features.fields import without_cached_terms
from genreconf.inputs.documents.sampled import Leaf, from_json
from genreconf.prediction.coder import Coder
from genreconf.prediction.columns import AUTO, Prediction
from genreconf.prediction.mixed_genres import AnsweredLeaf, mixed_genres
from genreconf.records import FILE_FACTS, Record
from genreconf.reliability.answers import Answers

COVER_SHEET, MIXED_GENRES = "cover_sheet", "mixed_genres"


class Document(Record):
    """A document, with what the model makes of its leaves."""

    genres_by_page = OptionalColumn(pa.string())  # Null unless the genres are mixed.


def with_cautions(
    coder: Coder, batch: pa.RecordBatch, answers: Answers, min_scores: Array | None = None
) -> pa.RecordBatch:
    """Add a caution to the documents whose other pages contradict their `answers`."""
    documents = Document(batch)
    if documents.caution is None:
        return batch
    if documents.cover is not None:
        is_disputed = _has_disputed_cover(coder, documents, answers, min_scores)
        documents = documents.overwritten(is_disputed, {Document.caution: COVER_SHEET})
    if documents.leaves is not None:
        descriptions = pa.array(_genres_by_page(coder, documents, answers), pa.string())
        documents = documents.with_columns({Document.genres_by_page: descriptions}).overwritten(
            np.asarray(descriptions.is_valid()), {Document.caution: MIXED_GENRES}
        )
    return documents.batch


def with_document_columns(rows: Prediction, cautioned: pa.RecordBatch) -> Prediction:
    """The predictions, with the file facts and the findings of records that are documents."""
    output, documents = rows.batch, Document(cautioned)
    for column in (Document.genres_by_page, *FILE_FACTS, Document.evidence):
        if (values := documents.get(column)) is None or rows.has(column):
            continue
        if column in FILE_FACTS:
            values = pc.if_else(pc.equal(values, ""), None, values)
        is_number = column in (Record.bytes, Record.pages)
        output = output.append_column(column.name, values.cast(pa.int64()) if is_number else values)
    return Prediction(output)


def _has_disputed_cover(
    coder: Coder, documents: Document, answers: Answers, min_scores: Array | None
) -> Array:
    """Whether the first page, taken alone, would be `auto` with another code."""
    covers = documents.batch[Document.cover.name].to_pylist()
    is_disputed, rows = np.zeros(len(covers), bool), np.flatnonzero(list(map(bool, covers)))
    if len(rows):
        pages = _as_records(
            documents, rows, [Leaf.from_stored(json.loads(covers[n])) for n in rows]
        )
        min_scores = None if min_scores is None else min_scores[rows]
        cover = coder.code(pages, coder.answers(pages), min_scores).rows
        body = pa.array(_genres(coder, answers.take(rows)), pa.string())
        is_disputed[rows] = equals(cover.status, AUTO) & ~equals(cover.predicted, body)
    return is_disputed


def _genres_by_page(coder: Coder, documents: Document, answers: Answers) -> list[str | None]:
    """For each document whose parts are surely of different genres, the pages of each part."""
    if not coder.model.ranker.gives_probabilities:  # A margin does not say what is sure.
        return [None] * len(documents)
    sampled = [from_json(value) for value in documents.batch[Document.leaves.name].to_pylist()]
    rows = np.repeat(np.arange(len(sampled)), [len(leaves) for leaves in sampled])
    if not len(rows):
        return [None] * len(documents)
    pages = coder.answers(_as_records(documents, rows, [leaf for row in sampled for leaf in row]))
    answered = zip(_genres(coder, pages), pages.confidence.tolist(), strict=True)
    wholes = zip(sampled, _genres(coder, answers), answers.confidence.tolist(), strict=True)
    return [
        mixed_genres([AnsweredLeaf(leaf, *next(answered)) for leaf in leaves], genre, confidence)
        for leaves, genre, confidence in wholes
    ]


def _genres(coder: Coder, answers: Answers) -> list[str]:
    """The current code of each best answer, or an empty string if there is none."""
    best = answers.classes[:, 0]
    codes = coder.codes.answers.take(np.where(best < 0, len(coder.model.classes), best))
    return list(codes.to_pylist())


def _as_records(documents: Document, rows: Array, leaves: Sequence[Leaf]) -> pa.RecordBatch:
    """Each leaf as a record, with the other columns of the document in its row."""
    replaced = Document.leaves, Document.cover, Document.thumbnail, Document.text, Document.image
    content = {
        Document.text: [leaf.text for leaf in leaves],
        Document.image: [leaf.image for leaf in leaves],
        Document.evidence: [leaf.evidence for leaf in leaves],
    }
    documents = Document(without_cached_terms(documents.batch))
    return documents.without(*replaced).take(rows).with_columns(content).batch
