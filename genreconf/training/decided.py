"""Learn from what people have decided in a nightly job.

Every decision trains the members and, while its fold holds it out, the meta-classifier. Reviewed
records are chosen for being hard, so beside a training set, decisions set no threshold. The audits
among them are a random sample, and the job sets a threshold from their held-out answers.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.features.fields import Fields
from genreconf.model.model import Model
from genreconf.reliability.answers import Answers
from genreconf.reliability.held_out import HeldOutAnswer
from genreconf.reliability.seen_texts import SeenTexts
from genreconf.reliability.strata import strata_of
from genreconf.training.plan import DecidedRecord, Plan
from genreconf.training.ranking import HeldOut


def with_decided_texts(seen: SeenTexts, plan: Plan, held_out: HeldOut | None) -> SeenTexts:
    """The seen texts, with one more record for each of the plan's decisions."""
    if not len(plan.decided):
        return seen
    classes, priors = plan.class_numbers(plan.decided), np.zeros(len(plan.decided))
    if held_out is not None:
        has_answer, answers = _held_out_answers(plan.decided, held_out)
        priors[has_answer] = answers.score_of(classes[has_answer])
    return seen.plus(Fields(plan.decided).dedup_keys(), classes, np.ones(len(classes)), priors)


def audit_answers(decided: DecidedRecord, held_out: HeldOut, model: Model) -> HeldOutAnswer:
    """The answer that the model would have given to each audit, had it not learned that audit."""
    audits = decided.take(decided.is_audit)
    has_answer, answers = _held_out_answers(audits.batch, held_out)
    audits = audits.take(has_answer)
    fields = model.ensemble.fields(audits.batch)
    if model.reliability:
        answers = model.reliability.novelty.screen(answers, fields, strata_of(audits.batch))
    if model.seen_texts:
        classes = np.asarray(pc.index_in(audits.label, pa.array(model.classes)))
        without_audit = _other_records(model.seen_texts, fields.dedup_keys(), classes)
        answers = without_audit.revise(answers, np.arange(len(audits), dtype=np.uint64))
    return HeldOutAnswer.from_answers(audits.key, answers)


def _held_out_answers(records: pa.RecordBatch, held_out: HeldOut) -> tuple[Array, Answers]:
    """Which of the records were held out, and the answers to those."""
    positions = pc.index_in(Fields(records).content_keys(), pa.array(held_out.rows.content_key))
    answers = held_out.outcomes.answers.take(np.asarray(positions.drop_null()))
    return np.asarray(positions.is_valid()), answers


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
