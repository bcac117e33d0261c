"""A model's answers to records, before any threshold is applied."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.features.fields import Fields
from genreconf.model.model import Model
from genreconf.model.shortlisting import DESCRIBED_AT_ONCE
from genreconf.prediction.answer_cache import AnswerCache, score_distinct
from genreconf.prediction.branches import Branches
from genreconf.records import Record
from genreconf.reliability.answers import Answers
from genreconf.reliability.levels import summed
from genreconf.reliability.strata import strata_of


def answers_of(
    model: Model,
    batch: pa.RecordBatch,
    cache: AnswerCache | None = None,
    branches: Branches | None = None,
) -> Answers:
    """Answer a batch of records. Equal records are scored once, and cached ones not at all.

    Without `branches`, the answers are whole codes, whatever the model's level.
    """
    keys = Fields(batch).content_keys()
    if Record(batch).evidence is not None:  # A text from OCR is judged apart from its typed twin.
        keys += strata_of(batch).astype(np.uint64)
    answer = cache.answers if cache else score_distinct
    return answer(partial(_score_in_chunks, model, branches), batch, keys)


def score(model: Model, batch: pa.RecordBatch, branches: Branches | None = None) -> Answers:
    """Rank the codes for each record, screen for novelty, and revise the answers to seen texts."""
    fields = model.ensemble.fields(batch)
    candidates = model.ensemble.candidates(fields, model.ranker.features, order="F")
    answers = model.ranker.answers(candidates)
    if model.encoder and model.seen_texts:
        starts, ends = model.seen_texts.entries(fields.dedup_keys())
        answers = model.encoder.revise(answers, fields, model.ensemble, seen=ends > starts)
    answers = screened(model, answers, fields, branches)
    if seen_texts := branches.seen_texts if branches else model.seen_texts:
        answers = seen_texts.revise(answers, fields.dedup_keys())
    return answers._replace(features=answers.features[:, :0])


def screened(model: Model, answers: Answers, fields: Fields, branches: Branches | None) -> Answers:
    """From ranked whole codes to answers at the model's level, screened for novelty."""
    if branches and branches.for_novelty is not None:
        answers = summed(answers, branches.for_novelty)
    if model.reliability:
        answers = model.reliability.novelty.screen(answers, fields, strata_of(fields.batch))
    if branches:
        answers = summed(answers, branches.representatives, branches.recovered_share)
    return answers


def with_seen_records(
    model: Model, labelled: pa.RecordBatch, branches: Branches | None = None
) -> Model:
    """The model, with more labelled records among its seen texts. No learner is fitted again."""
    labels = Record(labelled).label
    numbers = pc.index_in(labels, pa.array(model.classes))
    if branches:  # A label that is no class counts for its branch.
        staying = np.unique(branches.representatives[:-1][branches.stays])
        places = pc.index_in(model.cut(labels), pa.array(model.codes).take(staying))
        numbers = pc.coalesce(numbers, pa.array(staying, pa.int32()).take(places))
    labelled, classes = labelled.filter(numbers.is_valid()), np.asarray(numbers.drop_null())
    fields, exact = model.ensemble.fields(labelled), model.ensemble.exact
    if len(labelled) and model.seen_texts:
        answers = answers_of(model, labelled, branches=branches)
        priors = answers.score_of(branches.representatives[classes] if branches else classes)
        seen_texts = model.seen_texts.plus(
            fields.dedup_keys(), classes, np.ones(len(classes)), priors
        )
        return replace(model, seen_texts=seen_texts)
    if len(labelled) and exact:
        exact = exact.plus(fields.exact_keys(), classes)
        return replace(model, ensemble=replace(model.ensemble, exact=exact))
    return model


def _score_in_chunks(model: Model, branches: Branches | None, batch: pa.RecordBatch) -> Answers:
    """Score some records at a time, to limit the memory of the meta-classifier's features."""
    size = DESCRIBED_AT_ONCE if model.ranker.meta else len(batch) + 1
    chunks = (batch[start : start + size] for start in range(0, len(batch) or 1, size))
    return Answers.concatenate([score(model, chunk, branches) for chunk in chunks])
