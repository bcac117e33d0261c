"""Answer each audit of a nightly job as its model would, had it not learned that audit.

The folds of cross-validation lack a fifth of all records. That understates a model whose records
were chosen for what they teach, and people would pay for it in reviews. So the members are fitted
again here, to everything but some of the audits.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.model.candidates import Candidates
from genreconf.model.encoder_member import EncoderMember
from genreconf.model.meta_classifier import FOLDS
from genreconf.model.model import Model
from genreconf.prediction.branches import Branches
from genreconf.prediction.coder import Coder
from genreconf.prediction.scoring import screened
from genreconf.reliability.answers import Answers
from genreconf.reliability.held_out import HeldOutAnswer
from genreconf.reliability.seen_texts import SeenTexts
from genreconf.training.ensemble import Fitted
from genreconf.training.examples import cluster_keys, group_keys
from genreconf.training.folds import NO_FOLD, Job
from genreconf.training.out_of_fold import inner_folds
from genreconf.training.plan import DecidedRecord, Plan

_SMALL_SHARE = 0.05  # Audits up to this share of the records are all left out of one fit.


def clusters_of(batch: pa.RecordBatch, plan: Plan) -> Array:
    """The records' cluster keys. Modulo `FOLDS`, they are the meta-classifier's folds."""
    families = plan.near_copies.family_keys(Fields(batch).dedup_keys())
    return cluster_keys(group_keys(batch), families, plan.settings.seed)


def are_audits(batch: pa.RecordBatch) -> Array:
    """Which records are audits.

    A training set has none. A nightly job without a training set trains on its decisions, and some
    of those are audits.
    """
    rows = DecidedRecord(batch)
    return rows.is_audit if rows.has(DecidedRecord.is_audit) else np.zeros(len(batch), bool)


def answer_audits(
    audits: DecidedRecord,
    records: Records,
    plan: Plan,
    *,
    model: Model,
    refit: Callable[..., Fitted],
    encoders: Sequence[EncoderMember],
) -> HeldOutAnswer:
    """The answers of members and meta-classifiers that have not learned the audit in question.

    `encoders` has the model's encoder without each fold's audits, if the model has one.
    """
    model = model.at_level(plan.settings.level)
    branches = Coder(model, plan.settings.day).branches
    folds = clusters_of(audits.batch, plan) % FOLDS
    used = np.unique(folds).tolist()
    learned = plan.learned.records + len(plan.extra_records)
    left_out = [used] if len(audits) <= _SMALL_SHARE * learned else [[fold] for fold in used]
    batches = {fold: audits.take(folds == fold).batch for fold in used}
    propose = partial(_candidates, plan, refit, model.ranker.features)
    jobs = [
        Job(NO_FOLD, partial(propose, {fold: batches[fold] for fold in together}))
        for together in left_out
    ]
    results = inner_folds(plan).run(records, jobs, plan.fits_a_worker())
    pieces = []
    for fold, candidates in (item for result in results for item in result.items()):
        meta = model.ranker.meta and model.ranker.meta.without_fold(fold)
        ranker = replace(model.ranker, meta=meta, tie_breaker=None)  # That has seen every fold.
        fold_model = replace(model, ranker=ranker, encoder=encoders[fold] if encoders else None)
        answers = _answers(fold_model, batches[fold], candidates, plan, branches)
        pieces.append(HeldOutAnswer.from_answers(audits.key[folds == fold], answers))
    return HeldOutAnswer.concatenate(pieces)


def _candidates(
    plan: Plan,
    refit: Callable[..., Fitted],
    features: Sequence[str],
    audits: dict[int, pa.RecordBatch],
    records: Records,
    _: Records,
) -> dict[int, Candidates]:
    """Fit the members without the audits of some folds, and propose classes for those audits."""
    is_kept = ~(plan.is_audit & _in_folds(plan.decided, plan, list(audits)))
    plan = replace(plan, decided=plan.decided.filter(is_kept), is_audit=plan.is_audit[is_kept])
    ensemble = refit(records.map(partial(_without_audits, plan, list(audits))), plan=plan).ensemble
    return {fold: ensemble.candidates(Fields(batch), features) for fold, batch in audits.items()}


def _in_folds(batch: pa.RecordBatch, plan: Plan, folds: list[int]) -> Array:
    return np.isin(clusters_of(batch, plan) % FOLDS, folds)


def _without_audits(plan: Plan, folds: list[int], batch: pa.RecordBatch) -> pa.RecordBatch:
    is_audit = are_audits(batch)
    return batch.filter(~(is_audit & _in_folds(batch, plan, folds))) if is_audit.any() else batch


def _answers(
    model: Model,
    audits: pa.RecordBatch,
    candidates: Candidates,
    plan: Plan,
    branches: Branches | None,
) -> Answers:
    """The steps of `prediction.scoring.score`, with each audit taken out of the seen texts."""
    assert model.seen_texts
    fields, numbers = Fields(audits), np.arange(len(audits), dtype=np.uint64)
    seen_texts = _other_records(model.seen_texts, fields.dedup_keys(), plan.class_numbers(audits))
    answers = model.ranker.answers(candidates)
    if model.encoder:
        is_seen = np.isin(numbers, seen_texts.keys)
        answers = model.encoder.revise(answers, fields, model.ensemble, is_seen)
    answers = screened(model, answers, fields, branches)
    if branches:
        seen_texts = seen_texts.merged(branches.representatives)
    return seen_texts.revise(answers, numbers)


def _other_records(seen: SeenTexts, text_keys: Array, classes: Array) -> SeenTexts:
    """For each audit, the other records of its text, under the audit's number as their key."""
    firsts, ends = seen.entries(text_keys)
    audits = np.repeat(np.arange(len(classes)), ends - firsts)
    entries = firsts[audits] + np.arange(len(audits)) - np.searchsorted(audits, audits)
    counts = seen.counts[entries] - (seen.classes[entries] == classes[audits])
    audits, entries, counts = (column[counts > 1e-3] for column in (audits, entries, counts))
    empty = replace(
        seen, **{name: getattr(seen, name)[:0] for name in ("keys", "classes", "counts", "priors")}
    )
    return empty.plus(audits.astype(np.uint64), seen.classes[entries], counts, seen.priors[entries])
