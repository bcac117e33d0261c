"""Code all open records, and write tonight's predictions and sheets."""

import logging
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import equals
from genreconf.engines.base import Records
from genreconf.features.keys import verbatim_keys
from genreconf.home.folder import Json, date_of
from genreconf.home.nights import Attempt
from genreconf.monitoring.alarms import Profile
from genreconf.monitoring.audit_plan import AuditPlan
from genreconf.nightly.assessment import Assessment
from genreconf.nightly.coding import CodedRecord, OpenRecordCoder
from genreconf.nightly.job import BY_PERSON, RECORD_KEY
from genreconf.nightly.open_records import OpenRecord
from genreconf.nightly.subgroups import SubgroupCounts, subgroup_figures
from genreconf.nightly.survey import LowestDraws, counts_of
from genreconf.outputs.destination import Destination
from genreconf.outputs.rows import Rows
from genreconf.prediction.columns import AUTO, MODEL, PERSON, STATUSES
from genreconf.prediction.outcome import PredictionCounts
from genreconf.review.decisions import Decision
from genreconf.review.log import FOREVER, SheetRow
from genreconf.review.selection import Candidate, choose_rows
from genreconf.review.sheets import ReviewRow, Sheets
from genreconf.storage import tables

log = logging.getLogger(__name__)

PREDICTIONS = "predictions.parquet"

_FIRM_CONFIDENCE = 0.5  # From here on, the model holds its answer likelier right than wrong.


def code_backlog(
    assessment: Assessment, records: Records, attempt: Attempt, draft: Path, is_numbered: bool
) -> Json:
    """Write the predictions, the sheets and their rows, and return the counts for the manifest."""
    job, tonight = assessment.job, assessment.tonight
    coder, plan = OpenRecordCoder.of(assessment), assessment.audit_plan()
    log.info("Coding the records")
    coded = records.map(partial(_unsettled, coder, tonight, plan.rate)).map(coder).cache()
    start = partial(_Tally, tonight, is_numbered, plan, job.settings.night.audit_size, job.by)
    predictions = Destination.internal(
        attempt.folder / PREDICTIONS, as_parts=bool(job.settings.out)
    )
    tally = predictions.write(coded, Rows(start, partial(_published, tonight)))

    drawn = CodedRecord(tally.audits.records.batch)
    is_finished = not tally.waiting.total() and not tally.outcome.read_stats.read
    if is_finished and all(threshold.is_shown for threshold in assessment.thresholds.values()):
        drawn = drawn.take(np.zeros(len(drawn), bool))  # No audit could save anyone any work.
    sampled = {
        SheetRow.samples_all: plan.samples_all,
        SheetRow.is_first_night: drawn.day == tonight,
        SheetRow.vouched_by: pc.if_else(drawn.passes_training_bound, assessment.training_set, ""),
    }
    audit = _sheet_rows(drawn).with_columns(sampled)
    review, possible_rows = _review_rows(assessment, coded, tally, drawn)

    sheets = Sheets(draft, job.layout, attempt.run)
    issued = [sheets.write_audit(audit), sheets.write_review(review, job.title_of)]
    known = {
        SheetRow.model: job.current.model.hash,
        SheetRow.target: job.settings.target,
        SheetRow.edition: job.codes.edition,
    }
    rows = SheetRow.concatenate(issued).with_columns(known)
    tables.write_file(job.home.sheet_rows(attempt.run), [_for_storage(rows)])
    outcome = tally.outcome
    return {
        "counts": {status: outcome.statuses[status] for status in STATUSES},
        "reasons": dict(sorted(outcome.reasons.items())),
        "repeated_ids": outcome.read_stats.report()["repeated_ids"],
        "subgroups": subgroup_figures(assessment, tally.subgroups),
        "profile": asdict(tally.profile),
        "backlog": tally.waiting.total(),
        "backlog_by_date": {date_of(day): count for day, count in sorted(tally.waiting.items())},
        "backlog_without_text": tally.without_text,
        "review_rows": len(review),
        "review_rows_left_out": possible_rows - len(review),
        "audit_rows": len(audit),
    }


def _for_storage(rows: SheetRow) -> pa.RecordBatch:
    """The rows without the columns that served only to choose and show them."""
    passing = {name for kind in (CodedRecord, ReviewRow, Decision) for name in kind.schema().names}
    passing -= {*SheetRow.schema().names, ReviewRow.link.name}
    return rows.only(name for name in rows.batch.schema.names if name not in passing).batch


def _unsettled(
    coder: OpenRecordCoder, tonight: int, audit_rate: float, batch: pa.RecordBatch
) -> pa.RecordBatch:
    """Tonight's records, and those of earlier nights that may need a person."""
    records = OpenRecord(batch)
    is_released = np.asarray(coder.released_codes(records).is_valid())
    is_open = np.asarray(pc.and_(records.person_code.is_null(), records.reason.is_null()))
    is_open &= ~records.is_repeat & (
        ~is_released | (records.draw < audit_rate) | (records.decision >= 0)
    )
    return batch.filter(is_open | (records.day == tonight))


def _published(tonight: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    records = CodedRecord(batch).take(CodedRecord(batch).day == tonight)
    rows = records.prediction
    published = rows.batch.append_column(BY_PERSON, pa.array(equals(rows.decided_by, PERSON)))
    # Spark has no unsigned type.
    return published.append_column(RECORD_KEY, pa.array(records.key.view(np.int64)))


class _Tally:
    """What the manifest, the alarms and the sheets need of the coded records."""

    def __init__(
        self, tonight: int, is_numbered: bool, plan: AuditPlan, audit_size: int, by: tuple[str, ...]
    ) -> None:
        self._tonight, self._plan = tonight, plan
        self.outcome, self.profile = PredictionCounts(is_numbered), Profile()
        self.subgroups = SubgroupCounts(by)
        self.audits = LowestDraws(audit_size)
        self.waiting = Counter[int]()  # By day.
        self.reopened = Counter[int]()  # By the row of the `DecisionLookup`.
        self.without_text = 0

    def add(self, batch: pa.RecordBatch) -> None:
        records = CodedRecord(batch)
        rows, new = records.prediction, records.take(records.day == self._tonight)
        self.outcome.add(new.prediction.batch)
        self.subgroups.add(new.batch, equals(new.prediction.status, AUTO))
        self.profile.add(new.prediction, new.known_share, new.passes_training_bound)
        is_waiting = rows.needs_a_person & ~records.is_repeat
        self.waiting.update(counts_of(records.day[is_waiting & ~records.lacks_text]))
        self.without_text += int((is_waiting & records.lacks_text).sum())
        self.reopened.update(counts_of(records.decision[is_waiting & (records.decision >= 0)]))
        is_drawn = records.is_left_to_machine & equals(rows.decided_by, MODEL)
        is_drawn &= (records.draw < self._plan.rate) & (
            self._plan.samples_all | equals(rows.status, AUTO)
        )
        self.audits.include(records.take(is_drawn))

    def merge(self, other: Self) -> Self:
        self.outcome.merge(other.outcome)
        self.subgroups.merge(other.subgroups)
        self.profile.merge(other.profile)
        self.audits.merge(other.audits)
        self.waiting += other.waiting
        self.reopened += other.reopened
        self.without_text += other.without_text
        return self


def _review_rows(
    assessment: Assessment, coded: Records, tally: _Tally, drawn: CodedRecord
) -> tuple[ReviewRow, int]:
    """The rulings and then the best new rows, and how many rows there could have been.

    Rulings that do not fit come again tomorrow, so they leave half of the sheet to the others.
    """
    most, decisions = assessment.job.settings.night.review_rows, assessment.decisions
    candidates = coded.map(partial(_undrawn_candidates, drawn.position))
    rulings, first = decisions.reopened, len(decisions.standing)
    room = most - min(len(rulings), -(-most // 2))
    audited = _audited_candidates(assessment, drawn)
    is_refuted = any(threshold.refuted for threshold in assessment.thresholds.values())
    chosen, possible = choose_rows(candidates, tally.waiting.total(), audited, room, is_refuted)
    behind = [max(tally.reopened[first + row], 1) for row in range(len(rulings))]
    rulings = rulings.with_columns({ReviewRow.records: behind})
    order = np.argsort(-rulings.records, kind="stable")[: most - len(chosen)]

    fetched = coded.map(partial(_at_positions, chosen.position)).batches()
    shown = CodedRecord.concatenate(map(CodedRecord, fetched))
    shown = shown.take(np.asarray(pc.index_in(pa.array(chosen.position), pa.array(shown.position))))
    # Without ids, no later record can be told from those behind the row.
    covered = np.where(shown.has_id, assessment.tonight, FOREVER)
    new = _sheet_rows(shown).with_columns(
        {
            ReviewRow.records: chosen.records,
            SheetRow.covers_until: covered,
            SheetRow.audit_twins: chosen.audit_twins,
        }
    )
    return ReviewRow.concatenate([rulings.take(order), new]), possible + len(rulings)


def _undrawn_candidates(drawn: Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    records = CodedRecord(batch)
    return _candidates(records.take(~np.isin(records.position, drawn)), are_audited=False).batch


def _audited_candidates(assessment: Assessment, drawn: CodedRecord) -> Candidate:
    """The audits, earlier ones and tonight's, that would be waiting had they not been drawn."""
    audits = assessment.samples[0]
    audits = audits.take(~assessment.accepts(audits))
    values = {
        Candidate.dedup_key: audits.dedup_key,
        Candidate.class_key: verbatim_keys(audits.code),
        Candidate.lead: audits.lead,
        Candidate.audit_key: audits.key,
    }
    tonights = [_candidates(drawn, are_audited=True)] if len(drawn) else []
    return Candidate.concatenate([Candidate.of(values), *tonights])


def _candidates(records: CodedRecord, are_audited: bool) -> Candidate:
    records = records.take(records.prediction.needs_a_person & records.is_left_to_machine)
    values = {
        Candidate.dedup_key: records.dedup_key,
        Candidate.position: records.position,
        Candidate.class_key: verbatim_keys(records.prediction.predicted),
        Candidate.lead: records.lead,
        Candidate.audit_key: records.key * are_audited,
    }
    return Candidate.of(values)


def _at_positions(positions: Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(pc.is_in(CodedRecord(batch).position, pa.array(positions)))


def _sheet_rows(records: CodedRecord) -> ReviewRow:
    if not len(records):
        return ReviewRow.concatenate([])
    rows = records.prediction
    was_auto = equals(rows.status, AUTO)
    answered = {
        ReviewRow.predicted: rows.predicted,
        ReviewRow.confidence: rows.confidence,
        ReviewRow.was_auto: was_auto,
        ReviewRow.is_firm: was_auto | (records.score >= _FIRM_CONFIDENCE),
        ReviewRow.review_reason: rows.reason,
        ReviewRow.suggestions: rows.suggestions,
        ReviewRow.partial: rows.partial,
        ReviewRow.genres_by_page: rows.get(ReviewRow.genres_by_page),
    }
    return ReviewRow(records.batch.drop_columns(CodedRecord.packed_prediction.name)).with_columns(
        answered
    )
