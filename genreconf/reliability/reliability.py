"""Decide which answers meet the target accuracy, with separate thresholds for each stratum."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.answers import Answers
from genreconf.reliability.calibration import Branching, CalibrationSet, Outcomes, Thresholds
from genreconf.reliability.levels import fit_recovered_share, representatives
from genreconf.reliability.novelty import Novelty
from genreconf.reliability.partial_codes import PartialCodes, choose_depths
from genreconf.reliability.strata import NEW, SEEN, STRATA
from genreconf.reliability.subgroups import Subgroups
from genreconf.reliability.thresholds import NEVER, Bound


@dataclass(frozen=True)
class Reliability:
    """Thresholds for a target accuracy, and the held-out answers that they follow from.

    Attributes:
        calibration: The calibration set of each stratum that training had records of, by name.
        by_margin: Whether the score of new records is a margin, rather than a probability.
        unjudged: The successors of split codes that too few records in the new edition have.
        subgroups: The values of `--by` to which the calibration sets refer.
        novelty_depth: The level, in parts, of the answers that `novelty` takes. 0 is whole codes.
        recovered_shares: For each level above whole codes, the share that `levels.py` explains.
    """

    target: float
    calibration: dict[str, CalibrationSet]
    novelty: Novelty
    partial_codes: PartialCodes
    by_margin: bool
    bound: Bound = field(default_factory=Bound)
    unjudged: tuple[int, ...] = ()
    subgroups: Subgroups = field(default_factory=Subgroups)
    novelty_depth: int = 0
    recovered_shares: tuple[float, ...] = ()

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
        subgroups: Subgroups,
    ) -> "Reliability":
        """Fit to the `outcomes` of new texts and of `seen` ones.

        `part_numbers` is classes x parts. An answer is never accepted unless its class is `codable`
        and verifiable.
        """
        partial_codes = PartialCodes.fit(
            outcomes.agreement(part_numbers), part_numbers[outcomes.truth]
        )
        unjudged = tuple(np.flatnonzero(~is_verifiable).tolist())
        levels = []
        for depth in range(1, part_numbers.shape[1]):
            codes = representatives(part_numbers, depth)
            has_codable = np.isin(codes[:-1], codes[:-1][codable]) & codes[:-1].any()
            branches = representatives(part_numbers, depth, unjudged)
            recovered = fit_recovered_share(outcomes.answers, outcomes.truth, branches)
            levels.append(Branching(branches, codes, has_codable & is_verifiable, recovered))
        for_seen = [level._replace(recovered_share=0.0) for level in levels]  # Their counts decide.
        calibration = {}
        for number, name in enumerate(STRATA):
            in_stratum = (
                seen if number == SEEN else outcomes.take(outcomes.answers.stratum == number)
            )
            if len(in_stratum.truth):
                calibration[name] = CalibrationSet.of(
                    in_stratum,
                    partial_codes,
                    part_numbers=part_numbers,
                    can_be_auto=codable & is_verifiable,
                    levels=for_seen if number == SEEN else levels,
                    subgroups=subgroups,
                )
        return cls(
            target,
            calibration,
            novelty,
            partial_codes,
            by_margin,
            unjudged=unjudged,
            subgroups=subgroups,
            recovered_shares=tuple(level.recovered_share for level in levels),
        )

    @classmethod
    def without_evidence(cls, target: float, parts: int, features: int) -> "Reliability":
        """The reliability of a model that had no records to hold out. It accepts no answer."""
        first_only = np.arange(parts) == 0
        novelty = Novelty.without_evidence(features)
        return cls(target, {}, novelty, PartialCodes(first_only, first_only), by_margin=True)

    def has_evidence_at(self, depth: int) -> bool:
        """Whether the calibration sets hold the outcomes of the codes' first `depth` parts."""
        return all(depth <= held_out.level_score.shape[1] for held_out in self.calibration.values())

    def recovered_share_at(self, depth: int) -> float:
        """The recovered share at a level. Models of earlier formats have none."""
        return self.recovered_shares[depth - 1] if depth <= len(self.recovered_shares) else 0.0

    def at_depth(self, depth: int) -> "Reliability":
        """The reliability of the codes' first `depth` parts."""
        first_only = np.arange(depth) == 0
        return replace(
            self,
            calibration={
                name: held_out.at_depth(depth) for name, held_out in self.calibration.items()
            },
            partial_codes=PartialCodes(first_only, first_only),
        )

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

    def expectations(self, by_record: dict[str, Array] | None = None) -> dict[str, Any]:
        """The expected results of the largest stratum of unseen texts, and of all `strata`.

        `by_record` may give each stratum's records other thresholds, as (whole, partial) x records.
        """
        strata = {
            name: self.calibration[name].expectations(
                by_record[name] if by_record else thresholds, self.target
            )
            for name, thresholds in zip(STRATA, self.thresholds, strict=True)
            if name in self.calibration
        }
        unseen = [strata[name] for name in STRATA[NEW:] if name in strata]
        if not unseen:
            return {}
        return max(unseen, key=lambda stratum: stratum["records"]) | {"strata": strata}
