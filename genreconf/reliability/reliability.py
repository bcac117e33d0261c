"""Decide which answers meet the target accuracy, with separate thresholds for each stratum."""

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
        calibration: The calibration set of each stratum that training had records of, by name.
        by_margin: Whether the score of new records is a margin, rather than a probability.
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
        part_numbers: Array,
        codable: Array,
        target: float,
        by_margin: bool,
        seen: Outcomes,
        is_verifiable: Array,
    ) -> "Reliability":
        """Fit to the `outcomes` of new texts and of `seen` ones.

        `part_numbers` is classes x parts. An answer is never accepted unless its class is `codable`
        and verifiable, so other answers get a score of zero here, and cannot lower a threshold.
        """
        partial_codes = PartialCodes.fit(
            outcomes.agreement(part_numbers), part_numbers[outcomes.truth]
        )
        calibration = {}
        for number, name in enumerate(STRATA):
            in_stratum = (
                seen if number == SEEN else outcomes.take(outcomes.answers.stratum == number)
            )
            if len(in_stratum.truth):
                answers = in_stratum.answers.restricted_to(
                    (codable & is_verifiable)[in_stratum.answers.classes[:, 0]]
                )
                in_stratum = in_stratum._replace(answers=answers)
                calibration[name] = CalibrationSet.of(in_stratum, partial_codes, part_numbers)
        unjudged = tuple(np.flatnonzero(~is_verifiable).tolist())
        return cls(target, calibration, novelty, partial_codes, by_margin, unjudged=unjudged)

    @classmethod
    def without_evidence(cls, target: float, parts: int, features: int) -> "Reliability":
        """The reliability of a model that had no records to hold out. It accepts no answer."""
        first_only = np.arange(parts) == 0
        novelty = Novelty.without_evidence(features)
        return cls(target, {}, novelty, PartialCodes(first_only, first_only), by_margin=True)

    @cached_property
    def tested_strata(self) -> list[str]:
        """The strata that share the risk. None is spent on one that is too small or too unsure.

        A stratum needs enough answers whose chance of error is at most twice what the target
        allows.
        """
        fewest, floor = self.bound.fewest_records(self.target), 2 * self.target - 1
        large = [
            name
            for name, held_out in self.calibration.items()
            if np.count_nonzero(held_out.score) >= fewest
        ]
        promising = [
            name for name in large if (self.calibration[name].score >= floor).sum() >= fewest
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
        """The thresholds of each stratum, in the order of `STRATA`."""
        thresholds, bound = [], self.stratum_bound
        for number, name in enumerate(STRATA):
            floor = 0 if self.by_margin and number != SEEN else bound.floor
            if name in self.tested_strata:
                thresholds.append(self.calibration[name].thresholds(bound, self.target, floor))
            else:
                thresholds.append(Thresholds(NEVER, NEVER))
        return thresholds

    def is_reliable(self, answers: Answers, strata: Array) -> Array:
        """Whether each whole answer meets the target. `strata` treats every text as unseen."""
        whole = np.array([threshold.whole for threshold in self.thresholds])
        reliable = answers.score >= whole[answers.stratum]
        if whole[SEEN] == NEVER:
            # Too few texts repeat to set a threshold for seen texts. So accept a seen text if it
            # passed as a new text while it was held out, and its label agrees with that answer.
            reliable |= np.minimum(answers.held_out_score, answers.score) >= whole[strata]
        return reliable

    def has_evidence(self, answers: Answers, strata: Array) -> Array:
        """Whether an answer to each record could meet the target, were it confident enough."""
        has_threshold = np.array([threshold.whole != NEVER for threshold in self.thresholds])
        return has_threshold[answers.stratum] | has_threshold[strata]

    def reliable_parts(self, answers: Answers, part_numbers: Array) -> Array:
        """Records x parts: whether each part belongs to a partial code that meets the target."""
        depths = self.partial_codes.depths(answers, part_numbers)
        shown = np.zeros((len(answers.classes), part_numbers.shape[1]), bool)
        if depths.parts.size:
            rows, chosen = np.arange(len(shown)), choose_depths(depths.confidence, self.target)
            needed = np.array([threshold.partial for threshold in self.thresholds])
            # A seen text's parts rest on few records, so they must be likely enough by themselves.
            needed[SEEN] = max(self.target, min(needed[SEEN], needed[NEW]))
            reliable = depths.confidence[rows, chosen] >= needed[answers.stratum]
            within = np.arange(depths.parts.shape[1]) <= chosen[:, None]
            shown[rows[:, None], depths.parts] = within & reliable[:, None]
        return shown

    def expectations(self) -> dict[str, Any]:
        """The expected results of the largest stratum of unseen texts, and of all `strata`."""
        strata = {
            name: self.calibration[name].expectations(thresholds, self.target)
            for name, thresholds in zip(STRATA, self.thresholds, strict=True)
            if name in self.calibration
        }
        unseen = [strata[name] for name in STRATA[NEW:] if name in strata]
        if not unseen:
            return {}
        return max(unseen, key=lambda stratum: stratum["records"]) | {"strata": strata}
