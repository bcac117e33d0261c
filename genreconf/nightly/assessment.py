"""Judge a model by the audits: the threshold of each night, and how much it would code."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from genreconf.analysis.metrics import wilson
from genreconf.arrays import Array
from genreconf.columns import equals
from genreconf.home.exports import Export, ExportedRow
from genreconf.home.folder import Json
from genreconf.home.layout import KEPT, StoredRecord
from genreconf.home.repeats import Delivery
from genreconf.inputs.tables.numbers import read_numbers
from genreconf.monitoring.audit_plan import AuditPlan, backlog_rate
from genreconf.monitoring.samples import Answer, Audit, Subgroup
from genreconf.monitoring.subgroups import AuditedSubgroups
from genreconf.monitoring.thresholds import (
    BACKLOG_BETTING_RISK,
    Evidence,
    Refutation,
    Sample,
    Threshold,
    accepted_by_day,
)
from genreconf.nightly.job import Example, Job, with_subgroups
from genreconf.nightly.open_records import Nights, Releases, draws_of
from genreconf.nightly.survey import Survey
from genreconf.prediction.columns import MODEL
from genreconf.prediction.predictor import Predictor
from genreconf.records import Record
from genreconf.reliability.held_out import HeldOutAnswer
from genreconf.reliability.thresholds import NEVER, RISK
from genreconf.review.decisions import Decisions

A = TypeVar("A", bound=Answer)

_MOST_AUDITS = 20_000  # This many of the latest are used. More would hardly sharpen a bound.


@dataclass(frozen=True)
class Assessment:
    """What the audits say of the job's model, for the open `days` of some `nights`.

    Attributes:
        tonight: The day whose records people have not yet seen.
        training_set: The digest of the files that the model was trained from.
        exporting: The days that an export is about to release.
    """

    job: Job
    decisions: Decisions
    nights: Nights
    days: Collection[int]
    tonight: int
    survey: Survey
    training_set: str
    exporting: Collection[int] = ()

    @cached_property
    def examples(self) -> Example:
        """The decisions that a model can learn from."""
        return self.job.examples(self.decisions)

    @cached_property
    def predictor(self) -> Predictor:
        """The model as it is judged, and as it codes."""
        return self.job.predictor_with_reviews(self.examples)

    @cached_property
    def thresholds(self) -> dict[int, Threshold]:
        """The threshold of each open day."""
        overall = self._thresholds_from(self.evidence)
        if not self.job.by:
            return overall
        return self._subgroups.thresholds(overall, self._thresholds_of)

    def _thresholds_of(self, subgroup: Subgroup) -> dict[int, Threshold]:
        bound = self._training_bound(subgroup)
        return self._thresholds_from(
            replace(self.evidence, subgroup=subgroup, training_bound=bound)
        )

    def _thresholds_from(self, evidence: Evidence) -> dict[int, Threshold]:
        unexported = self._unexported
        thresholds = evidence.for_unexported(unexported, self.tonight)
        released = [day for day in unexported if day in self.exporting]
        if len(released) < len(unexported):  # The other nights must not make up for these.
            for day in released:
                revised = evidence.revised(thresholds[day], evidence.of_left_records(released))
                thresholds[day] = revised if revised.refuted else thresholds[day]
        for export, days in self._exports:
            thresholds |= dict.fromkeys(days, self._after_export(evidence, export, days))
        return thresholds

    @cached_property
    def refuted_exports(self) -> dict[int, Refutation]:
        """The days whose exported answers are withdrawn, since later audits refute them."""
        refuted: dict[int, Refutation] = {}
        for export, days in self._exports:
            sample = self._as_exported(self.evidence, export, days)
            sample = sample.take(sample.audits.is_exported)
            refutation = sample.refutation_of(export.claim)
            for subgroup in self._subgroups.with_evidence():
                in_subgroup = sample.take(subgroup.contains(sample.audits))
                refutation = refutation or in_subgroup.refutation_of(self.evidence.target)
            if refutation and has_audits_since(export, self.decisions, days):
                refuted |= dict.fromkeys(days, refutation)
        return refuted

    @cached_property
    def samples(self) -> tuple[Audit, Answer]:
        """The audits and the survey of the open days, with the answers of the final file."""
        audits = [self.evidence.of_left_records(self._unexported).audits]
        audits += [
            self._in_final_file(self.evidence, export, days).audits
            for export, days in self._exports
        ]
        answers, is_left = self._surveyed
        surveyed = self.survey.records.take(is_left)
        stands = ~np.isin(surveyed.day, list(self.refuted_exports))
        return Audit.concatenate(audits), _released(answers, surveyed, stands)

    def auto_share(self, nights_ahead: int = 0) -> float:
        """The share that the model codes of what is left to it, and of more nights like tonight."""
        audits, surveyed = self.samples
        if not len(surveyed):
            return float(self.accepts(audits).mean()) if len(audits) else 0.0
        weights = self.survey.stands_for(surveyed.day) * (
            1 + nights_ahead * (surveyed.day == self.tonight)
        )
        return float(np.average(self.accepts(surveyed), weights=weights))

    def accepts(self, answers: Answer) -> Array:
        """Which answers to records of the open days are `auto`."""
        return accepted_by_day(self.thresholds, answers)

    def audited_accuracy(self, days: Collection[int]) -> Json:
        """How right the model's rows of some days are, by their audits, with a 95% interval."""
        audits = self.samples[0]
        sample = Sample.of(audits.take(np.isin(audits.day, list(days))), self.survey.by_day)
        audits, weights = sample = sample.take(self.accepts(sample.audits))
        if not weights.any():
            return {"records": 0}
        size = weights.sum() ** 2 / (weights**2).sum()  # Kish's effective size.
        interval = wilson(sample.accuracy * size, size).tolist()
        return {"records": len(audits), "accuracy": sample.accuracy, "interval": interval}

    def audit_plan(self) -> AuditPlan:
        """The plan that draws as many audits as save more reviews than they cost.

        A backlog whose fixed sample shows no threshold goes on to the larger sample that the
        betting test needs. That costs no work, since people would otherwise review every record.
        """
        audits, population = self.samples
        left = self.survey.stands_for(population.day).sum()
        is_shown = all(self.thresholds[day].is_shown for day in np.unique(population.day).tolist())
        auto_share = self.auto_share()
        fixed_sample_failed = audits.in_fixed_sample.any() and not auto_share
        return AuditPlan.of(
            left + len(audits),
            auto_share,
            self.job.settings.target,
            rests_on_audits=is_shown,
            fixed_rate=None if fixed_sample_failed else self._backlog_rate,
        )

    @cached_property
    def _backlog_rate(self) -> float | None:
        """The rate of the fixed sample, if all the job's records came in one inbox."""
        sizes = list(filter(None, self.nights.sizes.values()))
        return backlog_rate(sizes[0], self.job.settings.target) if len(sizes) == 1 else None

    def _in_fixed_sample(self, keys: Array) -> Array:
        """Which of the audits are in a backlog's sample. None is, until all of it is back."""
        rate = self._backlog_rate or 0
        if rate and (self.survey.records.draw[self._surveyed[1]] < rate).any():
            rate = 0
        return draws_of(keys, self.job.settings.seed) < rate

    @cached_property
    def _surveyed(self) -> tuple[Answer, Array]:
        return self._answers(self.survey.records)

    @cached_property
    def evidence(self) -> Evidence:
        """The model's answers to the audits, whatever exports have released."""
        model, target = self.predictor.model, self.job.settings.target
        has_floor = model.reliability and model.ranker.gives_probabilities
        floor = model.reliability.bound.floor if model.reliability and has_floor else 0
        sizes = self.nights.sizes, self.survey.by_day
        risk = BACKLOG_BETTING_RISK if self._backlog_rate else RISK
        return Evidence(self._audits(), self._training_bound(), target, floor, *sizes, risk)

    @cached_property
    def _subgroups(self) -> AuditedSubgroups:
        thresholds = self.predictor.model.subgroup_thresholds
        trained = thresholds.separate_values if thresholds else []
        untrained = [()] * (len(self.job.by) - len(trained))
        return AuditedSubgroups(self.evidence.audits, self.evidence.target, [*trained, *untrained])

    def _training_bound(self, subgroup: Subgroup | None = None) -> Threshold:
        """The threshold from training, for all records or for a subgroup.

        Once audits have refuted it, no later model of the same training set has one.
        """
        target, audits = self.job.settings.target, self.decisions.audits
        if not self.job.settings.night.training:
            return Threshold(NEVER, target)
        model = self.predictor.model
        if subgroup:
            value = None if subgroup.is_pool else subgroup.values[0]
            expected = model.expectations_of(subgroup.column, value)
            audits = audits.take(
                subgroup.contains(Record(with_subgroups(audits.batch, self.job.by)))
            )
        else:
            expected = model.expectations()
        bound = Threshold.claiming(None, expected.get("auto_accuracy", 0), target)
        audits = audits.take(
            equals(audits.vouched_by, self.training_set) & (audits.target >= target)
        )
        as_drawn = {Audit.day: audits.day, Audit.is_right: audits.agrees_with_model}
        refuted = Sample(Audit.of(as_drawn), np.ones(len(audits))).refutation_of(bound.claim)
        return Threshold(NEVER, target, refuted=refuted) if refuted else bound

    def _audits(self) -> Audit:
        """The audits, with the model's answers.

        An audit that the model has learned gets its held-out answer. If it has none, it gets a
        score of zero and no code.
        """
        audits, examples, current = self.decisions.audits, self.examples, self.job.current
        learned = examples.key[np.isin(examples.example_key, current.learned)]
        audits = audits.take(np.flatnonzero(audits.day <= self.tonight)[-_MOST_AUDITS:])
        answers, is_left = self._answers(audits)
        audits = audits.take(is_left)
        is_known = np.isin(audits.key, learned) & ~np.isin(audits.key, self._held_out.key)
        unscored = {Answer.score: 0.0, Answer.passes_training_bound: False, Answer.code: ""}
        checked = Audit(answers.batch).overwritten(is_known, unscored)
        described = {
            Audit.label: self.predictor.model.cut(audits.label),
            Audit.samples_all: audits.samples_all,
            Audit.stands_for_new: audits.is_first_night,
            Audit.stands_for_left: ~np.isin(audits.key, self.decisions.reviewed_twins),
            Audit.in_fixed_sample: self._in_fixed_sample(audits.key),
        }
        return _checked(checked.with_columns(described))

    @cached_property
    def _held_out(self) -> HeldOutAnswer:
        """The stored answers to learned audits. Their scores hold only at the model's own level."""
        current = self.job.current
        is_same_level = self.predictor.model.level == current.model.level
        return current.held_out if is_same_level else HeldOutAnswer.concatenate([])

    def _answers(self, records: StoredRecord) -> tuple[Answer, Array]:
        """The answers to those of some records that no rule decides, and which these are."""
        batch = self.job.as_input(records)
        answers = self.predictor.coder.answers(batch)
        answers = self._held_out.in_place_of(answers, records.key)
        coded = self.predictor.code(batch, answers=answers)
        values = {
            Answer.key: records.key,
            Answer.day: records.day,
            Answer.dedup_key: records.dedup_key,
            Answer.weight: self._survey_weights(records),
            Answer.code: coded.rows.predicted,
            Answer.confidence: coded.rows.confidence,
            Answer.lead: answers.lead,
            Answer.score: coded.scores,
            Answer.passes_training_bound: coded.passes_training_bound,
        }
        is_left = equals(coded.rows.decided_by, MODEL)
        subgroups = {
            Record.subgroups[number]: batch[name]
            for number, name in enumerate(Record.subgroups.numbered(self.job.by))
        }
        return Answer.of(values).with_columns(subgroups).take(is_left), is_left

    def _survey_weights(self, records: StoredRecord) -> Array:
        """The records' survey weights. An unreadable weight counts as the median."""
        name = KEPT + (self.job.settings.weight or "")
        if name not in records.batch.schema.names:
            return np.ones(len(records))
        readings = (read_numbers(records.batch[name].fill_null(""), mark) for mark in ".,")
        weights = min(readings, key=lambda numbers: np.isnan(numbers).sum())
        typical = 1 if np.isnan(weights).all() else np.nanmedian(weights)
        return np.nan_to_num(weights, nan=typical)

    @cached_property
    def _unexported(self) -> list[int]:
        return [day for day in self.days if day not in self.nights.exports]

    @cached_property
    def _exports(self) -> list[tuple[Export, list[int]]]:
        return self.nights.by_export(self.days)

    def _after_export(self, evidence: Evidence, export: Export, days: list[int]) -> Threshold:
        """A newer model tries the records that an export left undecided.

        They are the hard ones, so they are tested together with the exported answers.
        """
        refuted = self.refuted_exports.get(days[0])
        if export.model == self.job.current.model.hash and not refuted:
            return Threshold(NEVER, export.claim, is_shown=export.claim == evidence.target)
        threshold = evidence.revised(
            evidence.training_bound, self._in_final_file(evidence, export, days)
        )
        return replace(threshold, refuted=refuted or threshold.refuted)

    def _in_final_file(self, evidence: Evidence, export: Export, days: list[int]) -> Sample:
        is_refuted = days[0] in self.refuted_exports
        return (
            evidence.of_left_records(days)
            if is_refuted
            else self._as_exported(evidence, export, days)
        )

    def _as_exported(self, evidence: Evidence, export: Export, days: list[int]) -> Sample:
        """The audits of some days, with the answers that an export released."""
        audits, weights = evidence.of_left_records(days)
        released = Releases(export, self.decisions.codes).of(Delivery(audits.batch))
        return Sample(_checked(_released(audits, released)), weights)


def has_audits_since(export: Export, decisions: Decisions, days: Collection[int]) -> bool:
    """Whether an audit of one of the days, or a ruling on one, has come back since an export."""
    entries, audits = decisions.log.entries, decisions.audits
    audited = audits.key[np.isin(audits.day, list(days))]
    return bool(np.isin(entries.key[entries.position > export.decisions_seen], audited).any())


def _released(answers: A, rows: ExportedRow, stands: Array | bool = True) -> A:
    is_exported = np.asarray(rows.machine_code.is_valid()) & equals(rows.machine, MODEL) & stands
    released = {
        Answer.code: rows.machine_code,
        Answer.confidence: rows.machine_confidence,
        Answer.score: rows.machine_confidence,
    }
    return answers.overwritten(is_exported, released).with_columns(
        {Answer.is_exported: is_exported}
    )


def _checked(audits: Audit) -> Audit:
    return audits.with_columns(
        {Audit.is_right: equals(audits.code, audits.label) & ~equals(audits.label, "")}
    )
