"""Put each record's candidates in order, and say how likely each one is."""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array, softmax
from genreconf.model.candidates import Candidates
from genreconf.model.meta_classifier import MetaClassifier
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability.answers import Answers, rounded


@dataclass(frozen=True)
class Ranker:
    """Turns candidates into answers.

    Attributes:
        meta: Without it, or with `by_margin`, confidence is the learner's margin.
        tie_breaker: Decides close calls, if several kinds of feature are combined.
        picks: Whether the meta-classifier chooses the answer, or only scores the learner's.
    """

    meta: MetaClassifier | None = None
    tie_breaker: TieBreaker | None = None
    picks: bool = False
    by_margin: bool = False

    @property
    def features(self) -> tuple[str, ...]:
        """The meta-features that it needs."""
        return self.meta.features if self.meta else ()

    @property
    def gives_probabilities(self) -> bool:
        """Whether confidence is the probability of being right."""
        return self.meta is not None and not self.by_margin

    def answers(self, candidates: Candidates) -> Answers:
        """Rank the candidates of new records."""
        if self.meta is None:
            return self.ranked(candidates, None)
        probabilities = self.meta.probabilities(candidates.features, candidates.classes >= 0)
        if self.tie_breaker:
            probabilities = self.tie_breaker.decide(candidates, probabilities)
        return self.ranked(candidates, probabilities)

    def ranked(self, candidates: Candidates, probabilities: Array | None) -> Answers:
        """The answers, given the meta-classifier's probabilities if there is one."""
        classes, scores = candidates.classes, candidates.scores
        present, first = classes >= 0, np.zeros(len(classes), np.int64)
        gap = -np.sort(scores, axis=1)[:, -2] if scores.shape[1] > 1 else np.ones(len(scores))
        margin = rounded(gap / (1 + gap) * present[:, 0])
        if probabilities is None:
            probabilities = softmax(scores) * present
        if self.picks:
            order = np.lexsort((-probabilities, ~candidates.settled, ~present), axis=1)
            first = order[:, 0]
            classes, probabilities, scores = (
                np.take_along_axis(column, order, 1) for column in (classes, probabilities, scores)
            )
        margin *= (
            scores[:, 0] == 0
        )  # The margin is 0 unless the learner ranks the answer first too.
        return Answers.of(
            classes=classes,
            probabilities=probabilities,
            confidence=rounded(probabilities[:, 0]) if self.gives_probabilities else margin,
            margin=margin,
            known_share=candidates.known_share,
            features=candidates.features[np.arange(len(first)), first],
        )
