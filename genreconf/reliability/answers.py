"""A model's answers for a batch of records."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.strata import NEW

_DECIMALS: Final = 6


class Answers(NamedTuple):
    """Each record's candidate classes, best first and padded with -1, and how sure the model is."""

    classes: Array  # (records, candidates)
    probabilities: Array  # (records, candidates)
    confidence: Array  # (records,) the confidence that users see
    margin: Array  # (records,) from the gap between the learner's two best scores
    known_share: Array  # (records,) the share of its terms that training saw; NaN if it has none
    features: Array  # (records, meta-features) those of the best candidate
    stratum: Array  # (records,) its place in `STRATA`
    is_familiar: Array  # (records,) whether it is enough like the training records to be `auto`
    score: Array  # (records,) what is compared with the threshold; 0 if it is unfamiliar
    held_out_score: Array  # (records,) for a seen text, its score when it was held out

    @classmethod
    def of(
        cls,
        *,
        classes: Array,
        probabilities: Array,
        confidence: Array,
        margin: Array,
        known_share: Array,
        features: Array,
    ) -> "Answers":
        """Answers to new texts, familiar if they have a candidate, and scored by confidence."""
        given = classes, probabilities, confidence, margin, known_share, features
        stratum, held_out_score = np.full(len(classes), NEW), np.zeros(len(classes))
        return cls(
            *given, stratum, classes[:, 0] >= 0, score=confidence, held_out_score=held_out_score
        )

    @classmethod
    def concatenate(cls, pieces: Sequence["Answers"]) -> "Answers":
        """The records of all pieces."""
        return (
            pieces[0] if len(pieces) == 1 else cls(*map(np.concatenate, zip(*pieces, strict=True)))
        )

    @property
    def lead(self) -> Array:
        """How much likelier the answer is than the runner-up."""
        return rounded(self.probabilities[:, 0] - self.probabilities[:, 1:2].sum(axis=1))

    def take(self, rows: Array) -> "Answers":
        """Some of the records, by their numbers or by a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Answers(*(column.take(rows, axis=0) for column in self))

    def restricted_to(self, is_familiar: Array) -> "Answers":
        """The answers, with a score of zero for every record that is not familiar."""
        return self._replace(
            is_familiar=self.is_familiar & is_familiar, score=self.score * is_familiar
        )

    def score_of(self, classes: Array) -> Array:
        """Given a class for each record, the record's score if that is its answer, or else 0."""
        return np.where(self.classes[:, 0] == classes, self.score, 0)


def rounded(confidence: Array) -> Array:
    """Round confidences as they are published, so that thresholds apply to what users see."""
    return confidence.astype(np.float64).round(_DECIMALS).clip(0, 1) + 0.0  # Never -0.0.
