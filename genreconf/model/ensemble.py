"""Learners over one or more views of a record, and the candidates that they put forward."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.chain import Chain
from genreconf.features.featuriser import Featuriser, Vectors
from genreconf.features.fields import Fields
from genreconf.features.spelling import CURRENT, Spelling
from genreconf.learners.base import Learner
from genreconf.model import meta_features
from genreconf.model.candidates import Candidates, MemberScores, Shortlist
from genreconf.model.exact_matches import ExactMatches
from genreconf.model.meta_features import Named, ScoreScale, stacked
from genreconf.model.shortlisting import Shortlisted, shortlisted

L = TypeVar("L")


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
            for member in view.learners:
                learner = member.learner if isinstance(member, Chain) else member
                if isinstance(learner, kind):
                    yield view.featuriser, learner

    def feature_names(self, empty: pa.RecordBatch) -> tuple[str, ...]:
        """The names of all its meta-features. `empty` is a batch without records."""
        return tuple(dict(self._features(*next(self._shortlisted(self.fields(empty))))))

    def candidates(
        self, fields: Fields, features: Sequence[str] = (), order: Literal["C", "F"] = "C"
    ) -> Candidates:
        """Each record's candidates, with the named meta-features in NumPy's C or Fortran order.

        Fortran order needs no copy, and suits prediction. Fitting reads them record by record.
        """
        pieces = (self._candidates(*piece, features) for piece in self._shortlisted(fields))
        return Candidates.concatenate(
            [piece._replace(features=np.asarray(piece.features, order=order)) for piece in pieces]
        )

    def _shortlisted(self, fields: Fields) -> Iterator[tuple[Shortlisted, list[Vectors]]]:
        """For some records at a time: their candidates, and each view's vectors."""
        vectors = [view.featuriser.vectors(fields) for view in self.views]
        exact = self.exact.look_up(fields.exact_keys(), len(self.sizes)) if self.exact else None
        members = [
            (learner, view_vectors)
            for view, view_vectors in zip(self.views, vectors, strict=True)
            for learner in view.learners
        ]
        for piece in shortlisted(members, exact, self.shortlist, len(self.sizes)):
            yield piece, [view_vectors.rows(piece.rows) for view_vectors in vectors]

    def _candidates(
        self, piece: Shortlisted, vectors: list[Vectors], names: Sequence[str]
    ) -> Candidates:
        _, classes, members, matches = piece
        is_filled = np.any([view_vectors.terms.any(axis=1) for view_vectors in vectors], axis=0)
        classes[~is_filled], matches[~is_filled] = -1, 0
        by_kind = self._scores_by_kind(members, classes)
        scores = np.zeros(classes.shape, np.float32)
        for gaps in reversed(by_kind):
            np.copyto(scores, gaps, where=np.isfinite(gaps))
        settled, nothing = matches > 0, np.empty((*classes.shape, 0), np.float32)
        if self.exact:
            settled &= settled.sum(axis=1, keepdims=True) == 1
        return Candidates(
            classes=classes,
            scores=scores,
            features=stacked(self._features(piece, vectors), names, classes.shape)
            if names
            else nothing,
            settled=settled,
            known_share=np.where(is_filled, self._known_share(vectors), np.nan),
            by_kind=np.stack(by_kind, axis=2) if len(by_kind) > 1 else nothing,
        )

    def _scores_by_kind(self, members: list[MemberScores], classes: Array) -> list[Array]:
        kinds = [view.kind for view in self.views for _ in view.learners]
        leaders = [members[kinds.index(kind)] for kind in dict.fromkeys(kinds)]
        return [
            np.where(member.informed[:, None], member.gaps(classes), np.nan) for member in leaders
        ]

    def _known_share(self, vectors: list[Vectors]) -> Array:
        shares = [
            view_vectors.known.sum(axis=1) / view_vectors.terms.sum(axis=1).clip(1)
            for view, view_vectors in zip(self.views, vectors, strict=True)
            if view.kind != "style"  # Its words are few by design.
        ]
        return np.max(shares, axis=0) if shares else np.minimum(vectors[0].known.sum(axis=1), 1.0)

    def _features(self, piece: Shortlisted, vectors: list[Vectors]) -> Named:
        _, classes, members, matches = piece
        classes = np.asfortranarray(classes)
        groupings = [groups.astype(np.int32).take(classes.T).T for groups in self.groupings]
        yield "class_size", np.log1p(self.sizes).take(classes.T).T
        for number, member in enumerate(members):
            informed = member.informed[:, None].astype(np.float32)
            for name, values in meta_features.of_member(member, classes, groupings, self.scale):
                yield f"member{number}.{name}", values * informed
        if self.exact:
            for name, values in meta_features.of_exact_matches(matches):
                yield f"exact.{name}", values
        for number, view_vectors in enumerate(vectors):
            for name, values in meta_features.of_view(view_vectors):
                yield f"view{number}.{name}", values
