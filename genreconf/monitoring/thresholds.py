"""Which of the model's answers are `auto`, in the light of the audits.

One step does it all. Some bound is *in force*, at first the training set's. It stands while the
audits bear out the accuracy that it claims. Their own bound takes over if it codes more, or if they
refute the other. The step is applied to ever narrower sets of nights, so that good nights lend
evidence to new ones but cannot hide poor ones.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.monitoring import betting
from genreconf.monitoring.samples import Answer, Audit, sampling_weights
from genreconf.reliability.thresholds import NEVER

CHANGE_RISK = 0.001  # Far under the usual 5%, since every span of latest nights is tested.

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
        least_score: What `auto` needs, or None under the training set's bound.
        claim: The accuracy that audits must bear out.
        is_shown: Whether the audits of these very nights show that the target is met.
        refuted: Why an earlier bound, which coded more, is no longer in force.
    """

    least_score: float | None
    claim: float
    is_shown: bool = False
    refuted: Refutation | None = None

    @classmethod
    def claiming(cls, least_score: float | None, accuracy: float, target: float) -> "Threshold":
        """A bound whose answers were this accurate where it was set."""
        return cls(least_score, min(max(accuracy, target), target + _WIDEST_CLAIM * (1 - target)))

    def accepts(self, answers: Answer) -> Array:
        """Which answers are the model's rows of the final file."""
        if self.least_score is None:
            return answers.is_exported | answers.passes_training_bound
        return answers.is_exported | (answers.score >= self.least_score)


@dataclass(frozen=True)
class Evidence:
    """One model's answers to the audits, and to a sample of the records that are left to it.

    Attributes:
        floor: No score under this is ever enough.
        night_sizes: How many records each day brought.
    """

    audits: Audit
    population: Answer
    training_bound: Threshold
    target: float
    floor: float
    night_sizes: Mapping[int, int]

    def for_new_nights(self, days: Collection[int], tonight: int) -> dict[int, Threshold]:
        """The thresholds of the days that have not been exported.

        People have taken the hard records out of the earlier nights, but not yet out of tonight.
        So tonight has a threshold of its own, at which its predictions meet the target too.
        """
        audits = self.audits
        of_days = np.isin(audits.day, list(days))
        wanted = max(_FEWEST_RECENT - np.count_nonzero(of_days), 0)
        is_recent = of_days.copy()
        is_recent[np.flatnonzero(~of_days)[::-1][:wanted]] = True
        thresholds: dict[int, Threshold] = {}
        for group in {day for day in days if day < tonight}, {tonight}:
            population = self.population.take(np.isin(self.population.day, list(group)))
            threshold = self.training_bound
            if (is_recent != of_days).any():
                threshold = self.revised(threshold, audits.take(is_recent), population)
            threshold = self.revised(threshold, audits.take(of_days), population)
            thresholds |= dict.fromkeys(group, threshold)
            if changed := self._poor_nights(threshold, audits.take(of_days)):
                since = audits.take(of_days & (audits.day >= changed.first_day))
                stricter = replace(self._own_bound(since, population), refuted=changed)
                thresholds |= {day: stricter for day in group if day >= changed.first_day}
        return {day: thresholds[day] for day in days}

    def revised(self, in_force: Threshold, audits: Audit, population: Answer) -> Threshold:
        """The bound that holds after some audits, for the records that the population samples."""
        own_bound = self._own_bound(audits, population)
        is_accepted = in_force.accepts(audits)
        accepted, weights = audits.take(is_accepted), self.weights(audits, population)[is_accepted]
        if betting.is_refuted(accepted.is_right, weights, in_force.claim):
            return replace(own_bound, refuted=refutation_by(accepted, weights))
        judged = population if len(population) else audits
        if own_bound.accepts(judged).sum() >= in_force.accepts(judged).sum() and len(audits):
            return replace(own_bound, refuted=in_force.refuted)
        return replace(in_force, is_shown=False)

    def weights(self, audits: Audit, population: Answer) -> Array:
        """The survey weight that each audit stands for."""
        return sampling_weights(audits, population, self.night_sizes) * audits.weight

    def _own_bound(self, audits: Audit, population: Answer) -> Threshold:
        """Exported answers are in the final file at any threshold, so they are tested first."""
        audits = audits.take(audits.samples_all)
        weights, scores = self.weights(audits, population), audits.score
        scores = np.where(audits.is_exported, NEVER, scores)
        least = betting.lowest_threshold(scores, audits.is_right, weights, self.target, self.floor)
        accuracy = _accuracy(audits.is_right, weights * (scores >= least))
        return replace(Threshold.claiming(least, accuracy, self.target), is_shown=least < NEVER)

    def _poor_nights(self, threshold: Threshold, audits: Audit) -> Refutation | None:
        accepted = audits.take(threshold.accepts(audits))
        return poorest_span(accepted.day, accepted.is_right, np.full(len(accepted), self.target))


def refutation_by(accepted: Audit, weights: Array) -> Refutation:
    """A summary of some audited `auto` rows."""
    days = int(accepted.day.min()), int(accepted.day.max())
    return Refutation(*days, len(accepted), _accuracy(accepted.is_right, weights))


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


def _accuracy(right: Array, weights: Array) -> float:
    return float(weights @ right / weights.sum()) if weights.any() else 0.0
