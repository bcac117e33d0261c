"""What a model makes of some records."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from genreconf.arrays import Array
from genreconf.reliability.strata import NEW

_DECIMALS: Final = 6


class Answers(NamedTuple):
    """Each record's candidates with the answer first and -1 last, and how sure it is."""

    classes: Array  # (records, candidates)
    probabilities: Array  # (records, candidates)
    confidence: Array  # (records,) as it is published
    margin: Array  # (records,) the learner's own confidence, from the gap below its best score
    known_share: Array  # (records,) of its terms that training saw; NaN if it has none
    features: Array  # (records, meta-features) of the answer
    stratum: Array  # (records,) its place in `STRATA`
    trusted: Array  # (records,) whether it is enough like the training records to be judged
    standing: Array  # (records,) what its stratum's threshold is applied to; 0 unless trusted
    as_new: Array  # (records,) for a seen text, its standing when it was held out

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
        """Answers that are all taken at face value, as those to new texts."""
        given = classes, probabilities, confidence, margin, known_share, features
        stratum, as_new = np.full(len(classes), NEW), np.zeros(len(classes))
        return cls(*given, stratum, classes[:, 0] >= 0, standing=confidence, as_new=as_new)

    @classmethod
    def concatenate(cls, pieces: Sequence["Answers"]) -> "Answers":
        """The records of all pieces."""
        return (
            pieces[0] if len(pieces) == 1 else cls(*map(np.concatenate, zip(*pieces, strict=True)))
        )

    def take(self, rows: Array) -> "Answers":
        """Some of the records, by their numbers or by a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Answers(*(column.take(rows, axis=0) for column in self))

    def trusting(self, trusted: Array) -> "Answers":
        """The answers, of which only the `trusted` ones keep their standing."""
        return self._replace(trusted=self.trusted & trusted, standing=self.standing * trusted)

    def belief_in(self, classes: Array) -> Array:
        """For one class of each record: its standing if it is the answer, and otherwise 0."""
        return np.where(self.classes[:, 0] == classes, self.standing, 0)


def rounded(confidence: Array) -> Array:
    """Confidence as it is published, so that thresholds apply to what users see."""
    return confidence.astype(np.float64).round(_DECIMALS).clip(0, 1)
