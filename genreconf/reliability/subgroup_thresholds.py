"""Thresholds under which the target holds in each subgroup, and not only over all records.

A subgroup has the evidence for separate thresholds if it has enough held-out records, or if the
few that it has clearly miss the target under the thresholds of all records. The other subgroups of
a column are pooled, with the values that training never saw. If even the pool lacks the evidence,
it takes the thresholds of all records. With several columns, a record must pass in each of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.answers import Answers
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.strata import STRATA
from genreconf.reliability.thresholds import RISK

# A subgroup needs this many times the records that would prove the target if all were right.
RECORDS_PER_PROOF = 5


class Group(NamedTuple):
    """One subgroup with its thresholds, or a column's pool of them, whose `value` is None."""

    column: int
    value: str | None
    numbers: list[int]
    reliability: Reliability


@dataclass(frozen=True)
class SubgroupThresholds:
    """Divides the calibration sets of all records among the subgroups."""

    overall: Reliability

    @cached_property
    def groups(self) -> list[Group]:
        """For each column, the subgroups with separate thresholds, and then the pool."""
        columns = range(len(self.overall.subgroups.values))
        return [group for column in columns for group in self._groups_of(column)]

    @cached_property
    def separate_values(self) -> list[list[str]]:
        """For each column, the values that have separate thresholds."""
        values: list[list[str]] = [[] for _ in self.overall.subgroups.values]
        for group in self.groups:
            if group.value is not None:
                values[group.column].append(group.value)
        return values

    def is_reliable(self, answers: Answers, strata: Array, subgroups: Array) -> Array:
        """`Reliability.is_reliable` in all of a record's `subgroups`, given by their numbers."""
        return self._in_every_column(Reliability.is_reliable, answers, strata, subgroups)

    def has_evidence(self, answers: Answers, strata: Array, subgroups: Array) -> Array:
        """`Reliability.has_evidence` in all of a record's `subgroups`."""
        return self._in_every_column(Reliability.has_evidence, answers, strata, subgroups)

    def reliable_parts(self, answers: Answers, part_numbers: Array, subgroups: Array) -> Array:
        """`Reliability.reliable_parts` in all of a record's `subgroups`."""
        if not self.groups:
            return self.overall.reliable_parts(answers, part_numbers)
        shown = np.ones((len(subgroups), part_numbers.shape[1]), bool)
        for reliability, rows in self._rows_by_group(subgroups):
            shown[rows] &= reliability.reliable_parts(answers.take(rows), part_numbers)
        return shown

    def expectations(self) -> dict[str, Any]:
        """`Reliability.expectations` of all records, under the thresholds of their subgroups."""
        return self.overall.expectations(self._needed if self.groups else None)

    def results_in(self, group: Group) -> Iterator[tuple[str, dict[str, Any]]]:
        """The results of a group's held-out records by stratum. They must pass in every column."""
        for name, held_out in self.overall.calibration.items():
            if (is_member := np.isin(held_out.subgroups[:, group.column], group.numbers)).any():
                needed = self._needed[name][:, is_member]
                yield name, held_out.take(is_member).expectations(needed, self.overall.target)

    def expectations_of(self, column: int, value: str | None) -> dict[str, Any]:
        """The expected results of the subgroup with a value, or else of its column's pool."""
        return self._expectations.get((column, value)) or self._expectations[column, None]

    @cached_property
    def _needed(self) -> dict[str, Array]:
        """For each stratum, (whole, partial) x held-out records: their highest thresholds."""
        by_stratum = {}
        for name, held_out in self.overall.calibration.items():
            needed = np.zeros((2, len(held_out.right)))
            for reliability, rows in self._rows_by_group(held_out.subgroups):
                thresholds = np.array(reliability.thresholds[STRATA.index(name)])[:, None]
                needed[:, rows] = np.maximum(needed[:, rows], thresholds)
            by_stratum[name] = needed
        return by_stratum

    @cached_property
    def _expectations(self) -> dict[tuple[int, str | None], dict[str, Any]]:
        return {group[:2]: group.reliability.expectations() for group in self.groups}

    def _in_every_column(
        self,
        test: Callable[[Reliability, Answers, Array], Array],
        answers: Answers,
        strata: Array,
        subgroups: Array,
    ) -> Array:
        if not self.groups:
            return test(self.overall, answers, strata)
        passes = np.ones(len(strata), bool)
        for reliability, rows in self._rows_by_group(subgroups):
            passes[rows] &= test(reliability, answers.take(rows), strata[rows])
        return passes

    def _rows_by_group(self, subgroups: Array) -> Iterator[tuple[Reliability, Array]]:
        for column, _, numbers, reliability in self.groups:
            if len(rows := np.flatnonzero(np.isin(subgroups[:, column], numbers))):
                yield reliability, rows

    def _groups_of(self, column: int) -> Iterator[Group]:
        pooled = [0]
        for number, value in enumerate(self.overall.subgroups.values[column], start=1):
            if separate := self._with_evidence(column, [number]):
                yield Group(column, value, [number], separate)
            else:
                pooled.append(number)
        yield Group(column, None, pooled, self._with_evidence(column, pooled) or self.overall)

    def _with_evidence(self, column: int, numbers: list[int]) -> Reliability | None:
        """The reliability of some subgroups alone, if they have the evidence for thresholds."""
        overall, calibration = self.overall, {}
        for name, held_out in overall.calibration.items():
            if (is_member := np.isin(held_out.subgroups[:, column], numbers)).any():
                calibration[name] = held_out.take(is_member)
        subgroup = replace(overall, calibration=calibration)
        largest = max((len(held_out.right) for held_out in calibration.values()), default=0)
        is_large = largest >= RECORDS_PER_PROOF * overall.bound.fewest_records(overall.target)
        return subgroup if is_large or self._misses_target(subgroup) else None

    def _misses_target(self, subgroup: Reliability) -> bool:
        """A binomial test of each stratum's answers that the thresholds of all records accept."""
        from scipy.special import bdtr  # Slow to import.

        for name, held_out in subgroup.calibration.items():
            threshold = self.overall.thresholds[STRATA.index(name)].whole
            right = held_out.right[held_out.score >= threshold]
            if len(right) and bdtr(right.sum(), len(right), subgroup.target) < RISK:
                return True
        return False
