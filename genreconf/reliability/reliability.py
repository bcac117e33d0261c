"""Which answers meet the target: a bound for each stratum."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.answers import Answers
from genreconf.reliability.calibration import CalibrationSet, Outcomes, Thresholds
from genreconf.reliability.novelty import Novelty
from genreconf.reliability.partial_codes import PartialCodes, choose_depths
from genreconf.reliability.strata import NEW, SEEN, STRATA
from genreconf.reliability.thresholds import NEVER, Bound


@dataclass(frozen=True)
class Reliability:
    """Thresholds for a target accuracy, and the held-out answers that they follow from.

    Attributes:
        calibration: By the name of each stratum that training had records of.
        by_margin: Whether the standing of new records is a margin, rather than a probability.
        unjudged: The successors of split codes that too few records in the new edition have.
    """

    target: float
    calibration: dict[str, CalibrationSet]
    novelty: Novelty
    partial_codes: PartialCodes
    by_margin: bool
    bound: Bound = field(default_factory=Bound)
    unjudged: tuple[int, ...] = ()

    @classmethod
    def fit(
        cls,
        outcomes: Outcomes,
        novelty: Novelty,
        *,
        numbers: Array,
        codable: Array,
        target: float,
        by_margin: bool,
        seen: Outcomes,
        is_judged: Array,
    ) -> "Reliability":
        """From the `outcomes` of new records and of `seen` texts.

        `numbers` is classes x parts. Answers in classes that are not `codable`, or not judged,
        will never be accepted, so they must not pay for others.
        """
        partial_codes = PartialCodes.fit(outcomes.agreement(numbers), numbers[outcomes.truth])
        calibration = {}
        for number, name in enumerate(STRATA):
            own = seen if number == SEEN else outcomes.take(outcomes.answers.stratum == number)
            if len(own.truth):
                answers = own.answers.restricted_to(
                    (codable & is_judged)[own.answers.classes[:, 0]]
                )
                own = own._replace(answers=answers)
                calibration[name] = CalibrationSet.of(own, partial_codes, numbers)
        unjudged = tuple(np.flatnonzero(~is_judged).tolist())
        return cls(target, calibration, novelty, partial_codes, by_margin, unjudged=unjudged)

    @classmethod
    def without_evidence(cls, target: float, parts: int, features: int) -> "Reliability":
        """That of a model which had no records to hold out."""
        first_only = np.arange(parts) == 0
        novelty = Novelty.without_evidence(features)
        return cls(target, {}, novelty, PartialCodes(first_only, first_only), by_margin=True)

    @cached_property
    def tested_strata(self) -> list[str]:
        """The strata that share the risk. None is spent on one that is too small or too unsure.

        That is one with too few answers whose chance of error is at most twice the target's.
        """
        fewest, least = self.bound.fewest_records(self.target), 2 * self.target - 1
        large = [
            name
            for name, held_out in self.calibration.items()
            if np.count_nonzero(held_out.score) >= fewest
        ]
        promising = [
            name for name in large if (self.calibration[name].score >= least).sum() >= fewest
        ]
        if not self.bound.planned:
            return list(self.calibration)
        return large if self.by_margin else promising or large

    @property
    def stratum_bound(self) -> Bound:
        """The bound of each tested stratum."""
        return self.bound.shared_among(len(self.tested_strata))

    @cached_property
    def thresholds(self) -> list[Thresholds]:
        """Those of each of the `STRATA`."""
        found, bound = [], self.stratum_bound
        for number, name in enumerate(STRATA):
            least = 0 if self.by_margin and number != SEEN else bound.floor
            if name in self.tested_strata:
                found.append(self.calibration[name].thresholds(bound, self.target, least))
            else:
                found.append(Thresholds(NEVER, NEVER))
        return found

    def is_reliable(self, answers: Answers, strata: Array) -> Array:
        """Whether each whole answer meets the target. `strata` are theirs, were they not seen."""
        whole = np.array([one.whole for one in self.thresholds])
        reliable = answers.score >= whole[answers.stratum]
        if whole[SEEN] == NEVER:
            # Too few texts repeat to bound the seen ones. One that passed when it was held out,
            # with the answer that its label gives too, is no less likely to be right for that.
            reliable |= np.minimum(answers.held_out_score, answers.score) >= whole[strata]
        return reliable

    def has_evidence(self, answers: Answers, strata: Array) -> Array:
        """Whether an answer to each record could meet the target, were it confident enough."""
        bounded = np.array([one.whole != NEVER for one in self.thresholds])
        return bounded[answers.stratum] | bounded[strata]

    def reliable_parts(self, answers: Answers, numbers: Array) -> Array:
        """Records x parts: those of a partial code that meets the target, or none."""
        depths = self.partial_codes.depths(answers, numbers)
        shown = np.zeros((len(answers.classes), numbers.shape[1]), bool)
        if depths.parts.size:
            rows, chosen = np.arange(len(shown)), choose_depths(depths.confidence, self.target)
            needed = np.array([one.partial for one in self.thresholds])
            # A seen text's parts rest on few records, so they must be likely enough by themselves.
            needed[SEEN] = max(self.target, min(needed[SEEN], needed[NEW]))
            reliable = depths.confidence[rows, chosen] >= needed[answers.stratum]
            within = np.arange(depths.parts.shape[1]) <= chosen[:, None]
            shown[rows[:, None], depths.parts] = within & reliable[:, None]
        return shown

    def expectations(self) -> dict[str, Any]:
        """What each of the `strata` can expect, and at the top what most unseen records can."""
        strata = {
            name: self.calibration[name].expectations(thresholds, self.target)
            for name, thresholds in zip(STRATA, self.thresholds, strict=True)
            if name in self.calibration
        }
        unseen = [strata[name] for name in STRATA[NEW:] if name in strata]
        if not unseen:
            return {}
        return max(unseen, key=lambda own: own["records"]) | {"strata": strata}
