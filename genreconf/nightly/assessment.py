"""Judge a model by the audits: the threshold of each night, and how much it would code."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.metrics import wilson
from genreconf.arrays import Array
from genreconf.columns import equals
from genreconf.home.exports import Export, ExportedRow
from genreconf.home.folder import Json
from genreconf.home.layout import KEPT, StoredRecord
from genreconf.home.repeats import Delivery
from genreconf.inputs.tables.numbers import read_numbers
from genreconf.monitoring import betting
from genreconf.monitoring.audit_plan import AuditPlan
from genreconf.monitoring.samples import Answer, Audit
from genreconf.monitoring.thresholds import Evidence, Refutation, Threshold, refutation_by
from genreconf.nightly.job import Example, Job
from genreconf.nightly.open_records import Nights, OpenRecord, Releases
from genreconf.nightly.survey import Survey
from genreconf.prediction.columns import MODEL
from genreconf.prediction.predictor import Predictor
from genreconf.reliability.thresholds import NEVER
from genreconf.review.decisions import Decisions

A = TypeVar("A", bound=Answer)

_MOST_AUDITS = 20_000  # The latest so many are used. More would hardly sharpen a bound.


@dataclass(frozen=True)
class Assessment:
    """What the audits say of the job's model, for the open `days` of some `nights`.

    Attributes:
        tonight: The day whose records people have not yet seen.
        exporting: The days that an export is about to release.
    """

    job: Job
    decisions: Decisions
    nights: Nights
    days: Collection[int]
    tonight: int
    survey: Survey
    exporting: Collection[int] = ()

    @cached_property
    def examples(self) -> Example:
        """The decisions that a model can learn from."""
        return self.job.examples(self.decisions)

    @cached_property
    def predictor(self) -> Predictor:
        """The model as it is judged, and as it codes."""
        return self.job.recalling(self.examples)

    @cached_property
    def thresholds(self) -> dict[int, Threshold]:
        """The threshold of each open day."""
        new_days = [day for day in self.days if day not in self.nights.exports]
        thresholds = self.evidence.for_new_nights(new_days, self.tonight)
        released = [day for day in new_days if day in self.exporting]
        if 0 < len(released) < len(new_days):  # The other nights must not make up for these.
            for threshold in {thresholds[day] for day in released}:
                revised = self.evidence.revised(threshold, *self._of_days(released))
                kept = revised if revised.refuted else threshold
                thresholds |= {day: kept for day in released if thresholds[day] == threshold}
        for export, days in self._exports:
            thresholds |= dict.fromkeys(days, self._after_export(export, days))
        return thresholds

    @cached_property
    def refuted_exports(self) -> dict[int, Refutation]:
        """The days whose exported answers are withdrawn, since later audits refute them."""
        refuted: dict[int, Refutation] = {}
        for export, days in self._exports:
            audits, population = self._as_exported(export, days)
            weights = self.evidence.weights(audits, population)[audits.is_exported]
            audits = audits.take(audits.is_exported)
            if has_audits_since(export, self.decisions, days) and betting.is_refuted(
                audits.is_right, weights, export.claim
            ):
                refuted |= dict.fromkeys(days, refutation_by(audits, weights))
        return refuted

    @cached_property
    def samples(self) -> tuple[Audit, Answer]:
        """The audits and the population of the open days, with the answers of the final file."""
        new_days = [day for day in self.days if day not in self.nights.exports]
        groups = [self._of_days(new_days)]
        for export, days in self._exports:
            is_refuted = days[0] in self.refuted_exports
            groups.append(self._of_days(days) if is_refuted else self._as_exported(export, days))
        audits, populations = zip(*groups, strict=True)
        return Audit.concatenate(audits), Answer.concatenate(populations)

    @cached_property
    def auto_share(self) -> float:
        """The share of the records left to the model that it codes."""
        audits, population = self.samples
        answers = population if len(population) else audits
        return float(self.accepts(answers).mean()) if len(answers) else 0.0

    def accepts(self, answers: Answer) -> Array:
        """Which answers to records of the open days are `auto`."""
        accepted = np.zeros(len(answers), bool)
        for day, threshold in self.thresholds.items():
            accepted |= (answers.day == day) & threshold.accepts(answers)
        return accepted

    def audited_accuracy(self, days: Collection[int]) -> Json:
        """How right the model's rows of some days are, by their audits, with a 95% interval."""
        audits, population = _on_days(list(days), *self.samples)
        weights = self.evidence.weights(audits, population) * self.accepts(audits)
        if not weights.any():
            return {"records": 0}
        accuracy = float(weights @ audits.is_right / weights.sum())
        size = weights.sum() ** 2 / (weights**2).sum()  # Kish's effective size.
        interval = wilson(accuracy * size, size).tolist()
        return {
            "records": int(np.count_nonzero(weights)),
            "accuracy": accuracy,
            "interval": interval,
        }

    def audit_plan(self) -> AuditPlan:
        """How many audits pay."""
        audits, population = self.samples
        left = self.survey.count * len(population) / max(len(self.survey.records), 1)
        coding = np.unique(population.day[self.accepts(population)]).tolist()
        is_shown = all(self.thresholds[day].is_shown for day in coding)
        target = self.job.settings.target
        return AuditPlan.of(left + len(audits), self.auto_share, target, rests_on_audits=is_shown)

    @cached_property
    def evidence(self) -> Evidence:
        """The model's answers to the audits and to the survey, whatever exports have released."""
        model, target = self.predictor.model, self.job.settings.target
        bound = Threshold(NEVER, target)
        if self.job.settings.night.training:
            bound = Threshold.claiming(None, model.expectations().get("auto_accuracy", 0), target)
        floor = (
            model.reliability.bound.floor
            if model.ranker.gives_probabilities and model.reliability
            else 0
        )
        population, _ = self._answers(self.survey.records)
        return Evidence(self._audits(), population, bound, target, floor, self.nights.sizes)

    def _audits(self) -> Audit:
        """A learned audit is answered as it was while held out. Without that, it says nothing."""
        audits, examples, current = self.decisions.audits, self.examples, self.job.current
        learned = examples.key[np.isin(examples.example_key, current.learned)]
        audits = audits.take(np.flatnonzero(audits.day <= self.tonight)[-_MOST_AUDITS:])
        answers, is_left = self._answers(audits)
        audits = audits.take(is_left)
        is_known = np.isin(audits.key, learned) & ~np.isin(audits.key, current.held_out.key)
        unscored = {Answer.score: 0.0, Answer.passes_training_bound: False, Answer.code: ""}
        checked = Audit(answers.batch).overwritten(is_known, unscored)
        return _checked(
            checked.having({Audit.label: audits.label, Audit.samples_all: audits.samples_all})
        )

    def _answers(self, records: StoredRecord) -> tuple[Answer, Array]:
        """The answers to those of some records that no rule decides, and which these are."""
        batch = self.job.as_input(records)
        answers = self.predictor.coder.answers(batch)
        answers = self.job.current.held_out.in_place_of(answers, records.key)
        coded = self.predictor.code(batch, answers=answers)
        values = {
            Answer.key: records.key,
            Answer.day: records.day,
            Answer.weight: self._survey_weights(records),
            Answer.code: coded.rows.predicted,
            Answer.confidence: coded.rows.confidence,
            Answer.score: coded.scores,
            Answer.passes_training_bound: coded.passes_training_bound,
        }
        is_left = equals(coded.rows.decided_by, MODEL)
        return Answer.of(values).take(is_left), is_left

    def _survey_weights(self, records: StoredRecord) -> Array:
        """Only their ratios matter here, and an unreadable one counts as a typical one."""
        name = KEPT + (self.job.settings.weight or "")
        if name not in records.batch.schema.names:
            return np.ones(len(records))
        readings = (read_numbers(records.batch[name].fill_null(""), mark) for mark in ".,")
        weights = min(readings, key=lambda numbers: np.isnan(numbers).sum())
        typical = 1 if np.isnan(weights).all() else np.nanmedian(weights)
        return np.nan_to_num(weights, nan=typical)

    @cached_property
    def _exports(self) -> list[tuple[Export, list[int]]]:
        """The exports that are the latest for some open days, each with those days."""
        latest = {day: self.nights.exports[day] for day in self.days if day in self.nights.exports}
        distinct = {export.name: export for export in latest.values()}.values()
        return [
            (export, sorted(day for day in latest if latest[day] is export)) for export in distinct
        ]

    def _after_export(self, export: Export, days: list[int]) -> Threshold:
        """A newer model tries the records that an export left undecided.

        They are the hard ones, so they are tested together with the exported answers.
        """
        refuted, evidence = self.refuted_exports.get(days[0]), self.evidence
        if export.model == self.job.current.model.hash and not refuted:
            return Threshold(NEVER, export.claim, is_shown=export.claim == evidence.target)
        in_force = evidence.revised(evidence.training_bound, evidence.audits, evidence.population)
        in_force = (
            Threshold(NEVER, evidence.target) if in_force.refuted else evidence.training_bound
        )
        samples = self._of_days(days) if refuted else self._as_exported(export, days)
        threshold = evidence.revised(in_force, *samples)
        return replace(threshold, refuted=refuted or threshold.refuted)

    def _of_days(self, days: list[int]) -> tuple[Audit, Answer]:
        return _on_days(days, self.evidence.audits, self.evidence.population)

    def _as_exported(self, export: Export, days: list[int]) -> tuple[Audit, Answer]:
        """The audits and the population of some days, with the answers that an export released."""
        audits, population = self._of_days(days)
        released = Releases(export, self.decisions.codes).of(Delivery(audits.batch))
        surveyed: OpenRecord = self.survey.records
        places = pc.index_in(pa.array(population.key), pa.array(surveyed.key))
        population = _released(population, surveyed.take(np.asarray(places)))
        return _checked(_released(audits, released)), population


def has_audits_since(export: Export, decisions: Decisions, days: Collection[int]) -> bool:
    """Whether an audit of one of the days, or a ruling on one, has come back since an export."""
    entries, audits = decisions.log.entries, decisions.audits
    audited = audits.key[np.isin(audits.day, list(days))]
    return bool(np.isin(entries.key[entries.position > export.decisions_seen], audited).any())


def _on_days(days: list[int], audits: Audit, population: Answer) -> tuple[Audit, Answer]:
    return audits.take(np.isin(audits.day, days)), population.take(np.isin(population.day, days))


def _released(answers: A, rows: ExportedRow) -> A:
    is_exported = np.asarray(rows.machine_code.is_valid()) & equals(rows.machine, MODEL)
    released = {
        Answer.code: rows.machine_code,
        Answer.confidence: rows.machine_confidence,
        Answer.score: rows.machine_confidence,
    }
    return answers.overwritten(is_exported, released).having({Answer.is_exported: is_exported})


def _checked(audits: Audit) -> Audit:
    return audits.having(
        {Audit.is_right: equals(audits.code, audits.label) & ~equals(audits.label, "")}
    )
