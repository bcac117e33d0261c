"""Learners over one or more views of a record, and the candidates that they put forward."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import TypeAlias, TypeVar

import numpy as np

from genreconf.arrays import Array, Matrix
from genreconf.coding.chain import Chain
from genreconf.features.featuriser import Featuriser, Vectors
from genreconf.features.fields import Fields
from genreconf.learners.base import Learner
from genreconf.learners.neighbours import Neighbours
from genreconf.model.candidates import (
    Candidates,
    ExactMatches,
    MemberScores,
    describe,
    scores_of,
    shortlist,
)

_SCORES_AT_ONCE = 1 << 19  # Records x classes that are scored together.

L = TypeVar("L")
Scorer: TypeAlias = Iterator[tuple[Array, ...]]


@dataclass(frozen=True)
class View:
    """One way to featurise a record, and the learners that were fitted to it."""

    featuriser: Featuriser
    learners: tuple[Learner, ...]

    @property
    def kind(self) -> str:
        """The paper's type of feature: `words`, `style` or `image`."""
        channel = self.featuriser.channels[0]
        return channel.kind if channel.is_measured else "words"


@dataclass(frozen=True)
class Ensemble:
    """Everything that is fitted to the training records themselves.

    Attributes:
        views: The learners, the most trusted first.
        sizes: Each class's number of training records.
        groupings: Ways in which classes share subclasses, each with a number for every class.
        exact: The codes of known texts, for `auto` and the nightly run.
        steps: For a chain, each step's accuracy by part, the part that it took first.
    """

    views: tuple[View, ...]
    sizes: Array
    groupings: tuple[Array, ...] = ()
    exact: ExactMatches | None = None
    steps: tuple[dict[int, float], ...] = ()

    def learners(self, kind: type[L]) -> Iterator[tuple[Featuriser, L]]:
        """The learners of one kind, also those inside chains, each with its featuriser."""
        for view in self.views:
            for outer in view.learners:
                learner = outer.learner if isinstance(outer, Chain) else outer
                if isinstance(learner, kind):
                    yield view.featuriser, learner

    def candidates(self, fields: Fields, with_clues: bool) -> Candidates:
        """Each record's candidates. Only the meta-classifier needs the clues."""
        vectors = [view.featuriser.vectors(fields) for view in self.views]
        exact = self.exact.look_up(fields.exact_keys(), len(self.sizes)) if self.exact else None
        step = max(_SCORES_AT_ONCE // len(self.sizes), 64)
        pieces = [slice(at, at + step) for at in range(0, len(fields.batch) or 1, step)]
        scorers = [
            [_scores_in_pieces(learner, own, pieces) for learner in view.learners]
            for view, own in zip(self.views, vectors, strict=True)
        ]
        found = []
        for rows in pieces:
            some = [one.rows(rows) for one in vectors]
            matches = None if exact is None else exact[rows]
            found.append(self._candidates(some, scorers, matches, with_clues))
        return Candidates.concatenate(found)

    def _candidates(
        self,
        vectors: list[Vectors],
        scorers: list[list[Scorer]],
        exact: Matrix | None,
        with_clues: bool,
    ) -> Candidates:
        opinions: list[MemberScores] = []
        leaders: dict[str, MemberScores] = {}
        for view, own, own_scorers in zip(self.views, vectors, scorers, strict=True):
            for scores, *extras in map(next, own_scorers):
                opinions.append(MemberScores(scores, extras, own.known.sum(axis=1) > 0))
                leaders.setdefault(view.kind, opinions[-1])
        filled = np.any([one.terms.any(axis=1) for one in vectors], axis=0)
        classes = np.where(filled[:, None], shortlist(opinions, exact), -1)
        by_kind = np.stack(
            [
                np.where(one.informed[:, None], scores_of(one, classes), np.nan)
                for one in leaders.values()
            ],
            axis=2,
        )
        first_informed = np.isfinite(by_kind[:, :1]).argmax(axis=2, keepdims=True)
        scores = np.nan_to_num(np.take_along_axis(by_kind, first_informed, axis=2)[:, :, 0])
        matches = np.zeros(classes.shape, np.float32)
        if exact is not None and exact.nnz:
            matches = np.take_along_axis(exact.toarray(), classes, axis=1) * (classes >= 0)
        clues = list(self._clues(classes, opinions, matches, vectors)) if with_clues else []
        stacked = np.empty((len(clues), *classes.shape), np.float32)
        for place, clue in enumerate(clues):
            stacked[place] = clue
        shares = [
            own.known.sum(axis=1) / own.terms.sum(axis=1).clip(1)
            for view, own in zip(self.views, vectors, strict=True)
            if view.kind != "style"  # Its words are few by design.
        ]
        familiar = np.max(shares, axis=0) if shares else 1.0 * vectors[0].known.any(axis=1)
        return Candidates(
            classes,
            scores,
            np.ascontiguousarray(stacked.transpose(1, 2, 0)),
            settled=(matches > 0) & (np.count_nonzero(matches, axis=1) == 1)[:, None],
            known_share=np.where(filled, familiar, np.nan),
            by_kind=by_kind if len(leaders) > 1 else by_kind[:, :, :0],
        )

    def _clues(
        self, classes: Array, opinions: list[MemberScores], matches: Array, vectors: list[Vectors]
    ) -> Iterator[Array]:
        """Arrays by record and candidate, or by record alone. Stored models rely on their order."""
        yield np.log1p(self.sizes[classes])
        for opinion in opinions:
            yield from describe(opinion, classes, self.groupings)
        if self.exact:
            yield np.log1p(matches)
            yield matches / np.maximum(matches.sum(axis=1, keepdims=True), 1e-6)
            yield matches.max(axis=1, keepdims=True) > 0
        for own in vectors:
            yield np.log1p(own.terms.sum(axis=1, keepdims=True))
            yield from (own.known / own.terms.clip(1)).T[:, :, None]


def _scores_in_pieces(learner: Learner, vectors: Vectors, pieces: list[slice]) -> Scorer:
    if isinstance(learner, Chain):
        return starmap(learner.decode, _scores_in_pieces(learner.learner, vectors, pieces))
    if isinstance(learner, Neighbours):
        return learner.scores_in_pieces(vectors.matrix, pieces)
    return (learner.scores(vectors.rows(rows).matrix) for rows in pieces)
