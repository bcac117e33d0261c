"""The parts of an answer that can be published when the whole of it cannot.

Most parts mean something only below the part before them, as a level of a tree does. A facet, such
as a skill level, means the same everywhere. A partial code shows the top of a tree, and any facets.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.answers import Answers

_FACET_ERRORS = 0.6  # A facet has at most this share of the errors that guessing would make.
_FEWEST_ERRORS = 10  # Guessing must make this many, or it is too early to tell.


class Depths(NamedTuple):
    """Ever more complete partial codes: depth d shows the parts `parts[:, : d + 1]`."""

    parts: Array  # (records, depths)
    confidence: Array  # (records, depths)

    def right(self, agree: Array) -> Array:
        """Records x depths, from records x parts: whether all the shown parts are right."""
        return np.logical_and.accumulate(np.take_along_axis(agree, self.parts, axis=1), axis=1)


@dataclass(frozen=True)
class PartialCodes:
    """Which parts can be shown."""

    standalone: Array  # (parts,) the first part and the facets: these need no other
    leading: Array  # (parts,) those of them that top a tree: one of these is always shown

    @classmethod
    def fit(cls, agree: Array, true_parts: Array) -> "PartialCodes":
        """A facet is well predicted even where the top of the tree before it is wrong.

        Both arguments are held-out records x parts.
        """
        count, top = agree.shape[1], 0
        standalone, leading = np.arange(count) == 0, np.arange(count) == 0
        for part in range(1, count):
            lost = ~agree[:, top]
            errors_by_guessing = lost.sum() - np.bincount(true_parts[lost, part], minlength=1).max()
            errors = (~agree[lost, part]).sum()
            if errors_by_guessing >= _FEWEST_ERRORS and errors < _FACET_ERRORS * errors_by_guessing:
                standalone[part], top = True, part
            elif len(np.unique(true_parts[:, part])) > 1:
                leading[top] = True
        return cls(standalone, leading)

    def depths(self, answers: Answers, numbers: Array) -> Depths:
        """Add the answer's parts one by one, each time the one that keeps it likeliest.

        `numbers` is classes x parts.
        """
        records, parts = len(answers.classes), numbers.shape[1]
        count = max(parts - 1, 0)
        depths = Depths(np.zeros((records, count), np.int64), np.zeros((records, count), "f4"))
        same = numbers[answers.classes] == numbers[answers.classes[:, :1]]
        odds, rows = answers.probabilities * answers.trusted[:, None], np.arange(records)
        shown, allowed = np.zeros((records, parts), bool), self.leading
        for depth in range(count):
            likelihood = (same * odds[:, :, None]).sum(axis=1)
            part = np.where(allowed, likelihood, -1).argmax(axis=1)
            depths.parts[:, depth], depths.confidence[:, depth] = part, likelihood[rows, part]
            shown[rows, part] = True
            allowed = ~shown & (self.standalone | np.roll(shown, 1, axis=1))
            odds = odds * same[rows, :, part]
        return depths


def choose_depths(confidence: Array, target: float) -> Array:
    """Each record's greatest depth that is likely enough by itself, or else its first."""
    return np.maximum((confidence >= target).sum(axis=1) - 1, 0)
