"""Send a scan to review if its first page, which may be a cover sheet, suggests another genre.

The reader describes the page behind a possible cover, and keeps the cover in the column `cover`.
"""

import base64
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import equals
from genreconf.prediction.coder import Coder
from genreconf.prediction.columns import AUTO, Prediction
from genreconf.records import FILE_FACTS, Record
from genreconf.reliability.answers import Answers

REASON = "cover_sheet"


def with_cautions(
    coder: Coder, batch: pa.RecordBatch, answers: Answers, min_scores: Array | None = None
) -> pa.RecordBatch:
    """Add a caution to records whose first page, taken alone, would be `auto` with another code."""
    records = Record(batch)
    if records.cover is None or records.caution is None:
        return batch
    has_cover = np.asarray(pc.not_equal(records.cover.fill_null(""), ""))
    if not has_cover.any():
        return batch
    covered = records.take(has_cover)
    min_scores = None if min_scores is None else min_scores[has_cover]
    body, cover = (
        coder.code(pages.batch, coder.answers(pages.batch), min_scores).rows
        for pages in (covered, _cover_pages(covered, records.cover.filter(has_cover)))
    )
    is_disputed = np.zeros(len(batch), bool)
    is_disputed[has_cover] = equals(cover.status, AUTO) & ~equals(cover.predicted, body.predicted)
    return records.overwritten(is_disputed, {Record.caution: REASON}).batch


def _cover_pages(records: Record, covers: pa.Array) -> Record:
    pages = [json.loads(cover) for cover in covers.to_pylist()]
    return records.with_columns(
        {
            Record.text: [page["text"] for page in pages],
            Record.image: [base64.b64decode(page["image"]) or None for page in pages],
            Record.evidence: [page["evidence"] for page in pages],
        }
    )


def with_document_columns(rows: Prediction, batch: pa.RecordBatch) -> Prediction:
    """The predictions, with the file facts and the evidence of records that are documents."""
    output, records = rows.batch, Record(batch)
    for column in (*FILE_FACTS, Record.evidence):
        if (values := records.get(column)) is None or rows.has(column):
            continue
        if column in FILE_FACTS:
            values = pc.if_else(pc.equal(values, ""), None, values)
        is_number = column in (Record.bytes, Record.pages)
        output = output.append_column(column.name, values.cast(pa.int64()) if is_number else values)
    return Prediction(output)
