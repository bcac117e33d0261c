"""The parts of an answer that can be published when the whole of it cannot.

Most parts mean something only below the part before them, as a level of a tree does. A facet, such
as a skill level, means the same everywhere. A partial code shows the top of a tree, and any facets.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.kernels import kernel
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
    """Which parts of a code can be published without the others."""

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
            is_top_wrong = ~agree[:, top]
            errors_by_guessing = (
                is_top_wrong.sum() - np.bincount(true_parts[is_top_wrong, part], minlength=1).max()
            )
            errors = (~agree[is_top_wrong, part]).sum()
            if errors_by_guessing >= _FEWEST_ERRORS and errors < _FACET_ERRORS * errors_by_guessing:
                standalone[part], top = True, part
            elif len(np.unique(true_parts[:, part])) > 1:
                leading[top] = True
        return cls(standalone, leading)

    def depths(self, answers: Answers, part_numbers: Array) -> Depths:
        """Reveal the answer's parts one by one, always the part that keeps the code likeliest."""
        probabilities = (answers.probabilities * answers.is_familiar[:, None]).astype(
            np.float32, copy=False
        )
        classes = answers.classes.astype(np.int32, copy=False)  # So that one type is compiled.
        shape = len(classes), max(part_numbers.shape[1] - 1, 0)
        depths = Depths(np.zeros(shape, np.int64), np.zeros(shape, np.float32))
        if shape[1]:
            _fill_depths(
                classes, probabilities, part_numbers, self.standalone, self.leading, depths
            )
        return depths


@kernel
def _fill_depths(
    classes: Array,
    probabilities: Array,
    part_numbers: Array,
    standalone: Array,
    leading: Array,
    depths: Depths,
) -> None:
    """Sets of parts are bit masks. A candidate counts while it agrees on all the shown parts."""
    parts, (order, confidence) = part_numbers.shape[1], depths
    agreeing = np.empty(classes.shape[1], np.int64)
    for row in range(len(classes)):
        for place in range(len(agreeing)):
            candidate, answer, bits = classes[row, place], classes[row, 0], 0
            for part in range(parts):
                bits |= (part_numbers[candidate, part] == part_numbers[answer, part]) << part
            agreeing[place] = bits
        shown = 0
        for depth in range(order.shape[1]):
            best = np.float32(-1)
            for part in range(parts):
                follows = standalone[part] or shown & (1 << part) >> 1 != 0
                if (follows and not shown & 1 << part) if depth else leading[part]:
                    wanted, likelihood = shown | 1 << part, np.float32(0)
                    for place in range(len(agreeing)):
                        agrees = agreeing[place] & wanted == wanted
                        likelihood += probabilities[row, place] * np.float32(agrees)
                    if likelihood > best:
                        best, order[row, depth] = likelihood, part
            confidence[row, depth] = best
            shown |= 1 << order[row, depth]


def choose_depths(confidence: Array, target: float) -> Array:
    """Each record's greatest depth whose confidence reaches the target, or else its first."""
    return np.maximum((confidence >= target).sum(axis=1) - 1, 0)
