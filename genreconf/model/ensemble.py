"""Learners over one or more views of a record, and the candidates that they put forward."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, Matrix
from genreconf.coding.chain import Chain
from genreconf.errors import UserError
from genreconf.features.featuriser import Featuriser, Vectors
from genreconf.features.fields import Fields
from genreconf.features.spelling import CURRENT, Spelling
from genreconf.learners.base import Learner
from genreconf.learners.neighbours import Neighbours
from genreconf.model import meta_features
from genreconf.model.candidates import Candidates, MemberScores, Shortlist
from genreconf.model.exact_matches import ExactMatches
from genreconf.model.meta_features import Named, ScoreScale

_SCORES_AT_ONCE = 1 << 19  # Records x classes that are scored together, so as to stay in cache.
_FEWEST_AT_ONCE = 64  # Records.

L = TypeVar("L")
Scorer: TypeAlias = Iterator[tuple[Array, ...]]


@dataclass(frozen=True)
class View:
    """One way to featurise a record, and the members that were fitted to it."""

    featuriser: Featuriser
    learners: tuple[Learner, ...]

    @property
    def kind(self) -> str:
        """The paper's type of feature: `words`, `style` or `image`."""
        channel = self.featuriser.channels[0]
        return channel.kind if channel.is_dense else "words"


@dataclass(frozen=True)
class Ensemble:
    """Everything that is fitted to the training records themselves.

    Attributes:
        views: The members, the most trusted first.
        sizes: Each class's number of training records.
        groupings: Ways in which classes share subclasses, each with a number for every class.
        exact: The codes of the texts in an index or a code book.
        steps: For a chain, each step's accuracy by part, the part that it took first.
    """

    views: tuple[View, ...]
    sizes: Array
    groupings: tuple[Array, ...] = ()
    exact: ExactMatches | None = None
    steps: tuple[dict[int, float], ...] = ()
    spelling: Spelling = CURRENT
    shortlist: Shortlist = field(default_factory=Shortlist)
    scale: ScoreScale = field(default_factory=ScoreScale)

    def fields(self, batch: pa.RecordBatch) -> Fields:
        """A batch, read with this ensemble's spelling."""
        return Fields(batch, self.spelling)

    def learners(self, kind: type[L]) -> Iterator[tuple[Featuriser, L]]:
        """The learners of one kind, also those inside chains, each with its featuriser."""
        for view in self.views:
            for outer in view.learners:
                learner = outer.learner if isinstance(outer, Chain) else outer
                if isinstance(learner, kind):
                    yield view.featuriser, learner

    def feature_names(self, empty: pa.RecordBatch) -> tuple[str, ...]:
        """The names of all its meta-features. `empty` is a batch without records."""
        vectors, members, exact = next(self._scored(self.fields(empty)))
        classes = self.shortlist.classes(members, exact)
        return tuple(dict(self._features(classes, vectors, members, np.zeros(classes.shape))))

    def candidates(self, fields: Fields, features: Sequence[str] = ()) -> Candidates:
        """Each record's candidates, with the named meta-features."""
        pieces = [self._candidates(*scored, features) for scored in self._scored(fields)]
        return Candidates.concatenate(pieces)

    def _scored(
        self, fields: Fields
    ) -> Iterator[tuple[list[Vectors], list[MemberScores], Matrix | None]]:
        """For some records at a time: each view's vectors, each member's scores, exact matches."""
        vectors = [view.featuriser.vectors(fields) for view in self.views]
        exact = self.exact.look_up(fields.exact_keys(), len(self.sizes)) if self.exact else None
        step = max(_SCORES_AT_ONCE // len(self.sizes), _FEWEST_AT_ONCE)
        pieces = [slice(at, at + step) for at in range(0, len(fields.batch) or 1, step)]
        scorers = [
            (own.known.sum(axis=1) > 0, _scores_in_pieces(learner, own, pieces))
            for view, own in zip(self.views, vectors, strict=True)
            for learner in view.learners
        ]
        for rows in pieces:
            members = []
            for informed, scorer in scorers:
                scores, *rest = next(scorer)
                members.append(MemberScores(scores, rest[0] if rest else None, informed[rows]))
            yield (
                [own.rows(rows) for own in vectors],
                members,
                None if exact is None else exact[rows],
            )

    def _candidates(
        self,
        vectors: list[Vectors],
        members: list[MemberScores],
        exact: Matrix | None,
        names: Sequence[str],
    ) -> Candidates:
        filled = np.any([one.terms.any(axis=1) for one in vectors], axis=0)
        classes = np.where(filled[:, None], self.shortlist.classes(members, exact), -1)
        matches = np.zeros(classes.shape, np.float32)
        if exact is not None and exact.nnz:
            matches = np.take_along_axis(exact.toarray(), classes, axis=1) * (classes >= 0)
        features = dict(self._features(classes, vectors, members, matches)) if names else {}
        stacked = np.empty((len(names), *classes.shape), np.float32)
        for place, name in enumerate(names):
            if name not in features:
                raise UserError(f"The model needs the meta-feature {name!r}. Upgrade genreconf.")
            stacked[place] = features[name]
        by_kind = self._scores_by_kind(members, classes)
        first_informed = np.isfinite(by_kind[:, :1]).argmax(axis=2, keepdims=True)
        return Candidates(
            classes=classes,
            scores=np.nan_to_num(np.take_along_axis(by_kind, first_informed, axis=2)[:, :, 0]),
            features=np.ascontiguousarray(stacked.transpose(1, 2, 0)),
            settled=(matches > 0) & (np.count_nonzero(matches, axis=1) == 1)[:, None],
            known_share=np.where(filled, self._known_share(vectors), np.nan),
            by_kind=by_kind if by_kind.shape[2] > 1 else by_kind[:, :, :0],
        )

    def _scores_by_kind(self, members: list[MemberScores], classes: Array) -> Array:
        kinds = [view.kind for view in self.views for _ in view.learners]
        leaders = [members[kinds.index(kind)] for kind in dict.fromkeys(kinds)]
        gaps = [np.where(one.informed[:, None], one.gaps(classes), np.nan) for one in leaders]
        return np.stack(gaps, axis=2)

    def _known_share(self, vectors: list[Vectors]) -> Array:
        shares = [
            own.known.sum(axis=1) / own.terms.sum(axis=1).clip(1)
            for view, own in zip(self.views, vectors, strict=True)
            if view.kind != "style"  # Its words are few by design.
        ]
        return np.max(shares, axis=0) if shares else np.minimum(vectors[0].known.sum(axis=1), 1.0)

    def _features(
        self, classes: Array, vectors: list[Vectors], members: list[MemberScores], matches: Array
    ) -> Named:
        yield "class_size", np.log1p(self.sizes[classes])
        for number, member in enumerate(members):
            for name, values in meta_features.of_member(
                member, classes, self.groupings, self.scale
            ):
                yield f"member{number}.{name}", values * member.informed[:, None]
        if self.exact:
            for name, values in meta_features.of_exact_matches(matches):
                yield f"exact.{name}", values
        for number, own in enumerate(vectors):
            for name, values in meta_features.of_view(own):
                yield f"view{number}.{name}", values


def _scores_in_pieces(learner: Learner, vectors: Vectors, pieces: list[slice]) -> Scorer:
    if isinstance(learner, Chain):
        return starmap(learner.decode, _scores_in_pieces(learner.learner, vectors, pieces))
    if isinstance(learner, Neighbours):
        return learner.scores_in_pieces(vectors.matrix, pieces)
    return (learner.scores(vectors.rows(rows).matrix) for rows in pieces)
