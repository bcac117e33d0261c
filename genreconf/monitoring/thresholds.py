"""Which of the model's answers are `auto`, in the light of the audits.

One step does it all. Some bound is *in force*, at first the training set's. It stands while the
audits bear out the accuracy that it claims. Their own bound takes over if it codes more, or if they
refute the other. The step is applied to ever narrower sets of nights, so that good nights lend
evidence to new ones but cannot hide poor ones.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.columns import Declared
from genreconf.monitoring import betting
from genreconf.monitoring.samples import Answer, Audit, Subgroup, audit_weights
from genreconf.reliability.thresholds import NEVER, RISK

CHANGE_RISK = 0.001  # Far under the usual 5%, since every span of latest nights is tested.

# A backlog's risk goes to its fixed sample, and to bets on its first night and on what is left.
FIXED_SAMPLE_RISK, BACKLOG_BETTING_RISK = 0.03, 0.01

_WIDEST_CLAIM = 0.25  # A bound claims at most this share fewer errors than the target allows.
_FEWEST_RECENT = 2000  # Audits of exported nights are added until there are this many.


class Refutation(NamedTuple):
    """The audited `auto` rows that refuted a bound."""

    first_day: int
    last_day: int
    records: int
    accuracy: float


@dataclass(frozen=True)
class Threshold:
    """The bound in force for some nights.

    Attributes:
        min_score: What `auto` needs, or None under the training set's bound.
        claim: The accuracy that audits must bear out.
        is_shown: Whether the audits of these very nights show that the target is met.
        refuted: Why an earlier bound, which coded more, is no longer in force.
        subgroups: The bounds of subgroups. If there are any, a record must pass all those of its
            subgroups, and `min_score` is only the lowest of them.
    """

    min_score: float | None
    claim: float
    is_shown: bool = False
    refuted: Refutation | None = None
    subgroups: tuple[tuple[Subgroup, "Threshold"], ...] = ()

    @classmethod
    def claiming(cls, min_score: float | None, accuracy: float, target: float) -> "Threshold":
        """A bound whose answers were this accurate where it was set."""
        return cls(min_score, min(max(accuracy, target), target + _WIDEST_CLAIM * (1 - target)))

    def accepts(self, answers: Answer) -> Array:
        """Which answers are the model's rows of the final file."""
        if self.subgroups:
            accepted = np.ones(len(answers), bool)
            for subgroup, threshold in self.subgroups:
                accepted &= threshold.accepts(answers) | ~subgroup.contains(answers)
            return accepted
        if self.min_score is None:
            return answers.is_exported | answers.passes_training_bound
        return answers.is_exported | (answers.score >= self.min_score)

    def demands(self, records: Declared) -> tuple[Array, Array]:
        """Each record's lowest score for `auto` or NaN, and whether the training bound applies."""
        if not self.subgroups:
            is_trained = np.full(len(records), self.min_score is None)
            return np.full(len(records), self.min_score, float), is_trained
        min_scores, is_trained = np.full(len(records), np.nan), np.zeros(len(records), bool)
        for subgroup, threshold in self.subgroups:
            rows = subgroup.contains(records)
            if threshold.min_score is None:
                is_trained |= rows
            else:
                min_scores[rows] = np.fmax(min_scores[rows], threshold.min_score)
        return min_scores, is_trained


def accepted_by_day(thresholds: Mapping[int, Threshold], answers: Answer) -> Array:
    """Which answers the threshold of their day accepts. Those of other days are not accepted."""
    accepted = np.zeros(len(answers), bool)
    for day, threshold in thresholds.items():
        accepted |= (answers.day == day) & threshold.accepts(answers)
    return accepted


class Sample(NamedTuple):
    """Some audits, and the weight that each stands for."""

    audits: Audit
    weights: Array

    @classmethod
    def of(cls, audits: Audit, night_sizes: Mapping[int, int]) -> "Sample":
        """Audits, weighted to stand for the `night_sizes` records of their nights."""
        return cls(audits, audit_weights(audits, night_sizes))

    def take(self, rows: Array) -> "Sample":
        """Some of the audits."""
        return Sample(self.audits.take(rows), self.weights[rows])

    @property
    def accuracy(self) -> float:
        """The weighted share of right answers."""
        total = self.weights.sum()
        return float(self.weights @ self.audits.is_right / total) if total else 0.0

    def refutation_of(self, claim: float) -> Refutation | None:
        """A summary of the audits, if they refute an accuracy."""
        if not betting.is_refuted(self.audits.is_right, self.weights, claim):
            return None
        days = self.audits.day
        return Refutation(int(days.min()), int(days.max()), len(days), self.accuracy)


@dataclass(frozen=True)
class Evidence:
    """One model's answers to the audits.

    Attributes:
        floor: No score under this is ever enough.
        delivered: How many records each day brought.
        left: How many of each day's records are left to the model.
        betting_risk: The risk of a threshold that bets on the audits show.
        subgroup: The only records whose audits count, if not all do.
    """

    audits: Audit
    training_bound: Threshold
    target: float
    floor: float
    delivered: Mapping[int, int]
    left: Mapping[int, int]
    betting_risk: float = RISK
    subgroup: Subgroup | None = None

    def of_new_records(self, where: Array) -> Sample:
        """Those of some audits that stand for records as they are delivered."""
        return self._sample(where & self.audits.stands_for_new, self.delivered)

    def of_left_records(self, days: Collection[int]) -> Sample:
        """The audits that stand for what is left of some days."""
        is_wanted = np.isin(self.audits.day, list(days)) & self.audits.stands_for_left
        return self._sample(is_wanted, self.left)

    def _sample(self, where: Array, night_sizes: Mapping[int, int]) -> Sample:
        """The weights follow from all audits of a night, since all were drawn at the same rate."""
        sample = Sample.of(self.audits.take(where), night_sizes)
        return sample.take(self.subgroup.contains(sample.audits)) if self.subgroup else sample

    def for_unexported(self, days: Collection[int], tonight: int) -> dict[int, Threshold]:
        """The thresholds of the days that have not been exported.

        People have taken the hard records out of the earlier nights, but not yet out of tonight.
        So tonight has a threshold of its own, at which its predictions meet the target too.
        """
        of_days = np.isin(self.audits.day, list(days))
        wanted = max(_FEWEST_RECENT - np.count_nonzero(of_days), 0)
        is_recent = of_days.copy()
        is_recent[np.flatnonzero(~of_days)[::-1][:wanted]] = True
        in_force = self.training_bound
        if (is_recent != of_days).any():
            in_force = self.revised(in_force, self.of_new_records(is_recent))
        new, earlier = self.of_new_records(of_days), [day for day in days if day < tonight]
        if not self.delivered.get(tonight):  # A fixed sample's one test goes to what is left.
            new = Sample(new.audits.with_columns({Audit.in_fixed_sample: False}), new.weights)
        for_new, left = self.revised(in_force, new), self.of_left_records(earlier)
        for_left = self.revised(for_new, left)
        if for_left.min_score == for_new.min_score and for_new.is_shown:
            for_left = replace(for_left, is_shown=True)
        thresholds = self._by_day(for_left, left, earlier) | self._by_day(for_new, new, [tonight])
        return {day: thresholds[day] for day in days}

    def revised(self, in_force: Threshold, sample: Sample) -> Threshold:
        """The bound that holds after a sample of audits."""
        own_bound, accepted = self._own_bound(sample), sample.take(in_force.accepts(sample.audits))
        if refuted := accepted.refutation_of(in_force.claim):
            return replace(own_bound, refuted=refuted)
        if own_bound.is_shown and own_bound.accepts(sample.audits).sum() >= len(accepted.audits):
            return replace(own_bound, refuted=in_force.refuted)
        wealth = betting.evidence_above(accepted.audits.is_right, accepted.weights, self.target)
        return replace(in_force, is_shown=bool((wealth[-1:] >= 1 / RISK).any()))

    def _by_day(
        self, threshold: Threshold, sample: Sample, days: list[int]
    ) -> dict[int, Threshold]:
        """One threshold for all days, unless the latest clearly miss the target under it."""
        thresholds = dict.fromkeys(days, threshold)
        accepted = sample.audits.take(threshold.accepts(sample.audits))
        if span := poorest_span(
            accepted.day, accepted.is_right, np.full(len(accepted), self.target)
        ):
            stricter = self._own_bound(sample.take(sample.audits.day >= span.first_day))
            thresholds |= {
                day: replace(stricter, refuted=span) for day in days if day >= span.first_day
            }
        return thresholds

    def _own_bound(self, sample: Sample) -> Threshold:
        """Exported answers are in the final file at any threshold, so they are tested first."""
        audits, weights = sample = sample.take(sample.audits.samples_all)
        scores = np.where(audits.is_exported, NEVER, audits.score)
        test = partial(betting.lowest_threshold, target=self.target, floor=self.floor)
        fixed = (column[audits.in_fixed_sample] for column in (scores, audits.is_right, weights))
        least = min(
            test(scores, audits.is_right, weights, risk=self.betting_risk),
            test(*fixed, risk=FIXED_SAMPLE_RISK, evidence=betting.binomial_evidence),
        )
        bound = Threshold.claiming(least, sample.take(scores >= least).accuracy, self.target)
        return replace(bound, is_shown=least < NEVER)


def poorest_span(days: Array, right: Array, targets: Array) -> Refutation | None:
    """The latest nights, as many as make it plainest, if their audits clearly miss the target."""
    from scipy.special import bdtr  # Slow to import.

    def chances() -> Iterator[tuple[float, Refutation]]:
        for first in np.unique(days):
            since = days >= first
            count, hits = int(since.sum()), int(right[since].sum())
            span = Refutation(int(first), int(days.max()), count, hits / count)
            yield bdtr(hits, count, targets[since].mean()), span

    chance, span = min(chances(), default=(1, None))
    return span if chance < CHANGE_RISK else None
