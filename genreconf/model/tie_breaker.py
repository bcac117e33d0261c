"""Decide a close call between two classes on the kinds of feature that confuse them least.

This is what Kim and Ross propose to do with their lowest-confusion table.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from genreconf.analysis.confusion import TIE, add_up, confusion_tables
from genreconf.arrays import Array
from genreconf.model.candidates import Candidates

CLOSE_CALL = 0.8  # The runner-up is at least this likely, relative to the leader.


@dataclass(frozen=True)
class TieBreaker:
    """For each rising pair of classes, as `a << 32 | b`, the kinds that are recommended."""

    pairs: Array
    recommended: Array
    close_call: float = CLOSE_CALL

    @classmethod
    def fit(cls, candidates: Candidates, truth: Array) -> "TieBreaker":
        """Fit to the out-of-fold answers that each kind of feature gives alone."""
        kinds = candidates.by_kind.shape[2]
        answers = np.take_along_axis(candidates.classes, candidates.by_kind.argmax(axis=1), axis=1)
        rows, kind = np.nonzero(np.isfinite(candidates.by_kind[:, 0]))
        if not len(rows):
            return cls(np.zeros(0, np.int64), np.zeros((0, kinds), bool))
        counts = {
            "classifier": kind.astype(str),
            "true": truth[rows],
            "predicted": answers[rows, kind],
        }
        summed = add_up(pa.table(counts | {"count": np.ones_like(rows)}))
        table = confusion_tables(summed)["lowest_confusion"]
        winners_by_pair = [
            set(map(int, names.split(TIE))) for names in table["recommended"].to_pylist()
        ]
        recommended = np.array(
            [[kind in winners for kind in range(kinds)] for winners in winners_by_pair], bool
        )
        pairs = table["class_a"].to_numpy() << 32 | table["class_b"].to_numpy()
        return cls(pairs, recommended.reshape(len(pairs), kinds))

    def decide(self, candidates: Candidates, probabilities: Array) -> Array:
        """Swap the two best probabilities of a close call if the recommended kinds disagree."""
        if not len(self.pairs) or probabilities.shape[1] < 2:
            return probabilities
        rows = np.arange(len(probabilities))
        first, second = np.argsort(-probabilities, axis=1, kind="stable").T[:2]
        leader, runner_up = candidates.classes[rows, first], candidates.classes[rows, second]
        pairs = np.minimum(leader, runner_up) << 32 | np.maximum(leader, runner_up)
        places = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
        leads = np.nan_to_num(candidates.by_kind[rows, first] - candidates.by_kind[rows, second])
        against = (np.sign(leads) * self.recommended[places]).sum(axis=1) < 0
        close = probabilities[rows, second] >= self.close_call * probabilities[rows, first]
        rows = np.flatnonzero(close & against & (self.pairs[places] == pairs))
        decided = probabilities.copy()
        decided[rows, first[rows]] = probabilities[rows, second[rows]]
        decided[rows, second[rows]] = probabilities[rows, first[rows]]
        return decided
