"""Learners over one or more views of a record, and the candidates that they put forward."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.chain import Chain
from genreconf.dense import LINE
from genreconf.errors import UserError
from genreconf.features.featuriser import Featuriser, Vectors
from genreconf.features.fields import Fields
from genreconf.features.spelling import CURRENT, Spelling
from genreconf.kernels import kernel
from genreconf.learners.base import Learner
from genreconf.learners.neighbours import Neighbours
from genreconf.model import meta_features
from genreconf.model.candidates import Candidates, MemberScores, Shortlist
from genreconf.model.exact_matches import ExactMatches
from genreconf.model.meta_features import Named, ScoreScale

DESCRIBED_AT_ONCE = 2048  # Records. Their meta-features take some kilobytes each.

_SCORES_AT_ONCE = 1 << 18  # Records x classes that are scored together, so as to stay in cache.
_FEWEST_AT_ONCE = 64  # Records.

L = TypeVar("L")
Scorer: TypeAlias = Iterator[tuple[Array, ...]]


class _Shortlisted(NamedTuple):
    """Some records, with all that their meta-features come from."""

    classes: Array  # (records, candidates)
    members: list[MemberScores]  # narrowed to these
    matches: Array  # (records, candidates) their weights among the exact matches
    vectors: list[Vectors]  # of each view
    is_filled: Array  # (records,) whether it has any term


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
        return tuple(dict(self._features(next(self._shortlisted(self.fields(empty))))))

    def candidates(self, fields: Fields, features: Sequence[str] = ()) -> Candidates:
        """Each record's candidates, with the named meta-features."""
        pieces = [self._candidates(some, features) for some in self._shortlisted(fields)]
        return Candidates.concatenate(pieces)

    def _shortlisted(self, fields: Fields) -> Iterator[_Shortlisted]:
        """Some records at a time. All classes' scores are held for fewer records still."""
        vectors = [view.featuriser.vectors(fields) for view in self.views]
        exact = self.exact.look_up(fields.exact_keys(), len(self.sizes)) if self.exact else None
        step = min(max(_SCORES_AT_ONCE // len(self.sizes), _FEWEST_AT_ONCE), DESCRIBED_AT_ONCE)
        pieces = [slice(at, at + step) for at in range(0, len(fields.batch) or 1, step)]
        scorers = [
            (own.known.sum(axis=1) > 0, _scores_in_pieces(learner, own, pieces))
            for view, own in zip(self.views, vectors, strict=True)
            for learner in view.learners
        ]
        is_filled = np.any([own.terms.any(axis=1) for own in vectors], axis=0)

        def shortlist(rows: slice) -> tuple[Array, list[MemberScores], Array]:
            members = []
            for informed, scorer in scorers:
                scores, *rest = next(scorer)
                members.append(MemberScores(scores, rest[0] if rest else None, informed[rows]))
            own = None if exact is None else exact[rows]
            classes = self.shortlist.classes(members, own)
            classes[~is_filled[rows]] = -1
            matches = np.zeros(classes.shape, np.float32)
            if own is not None and own.nnz:
                matches = np.take_along_axis(own.toarray(), classes, axis=1) * (classes >= 0)
            return classes, [member.narrowed(classes) for member in members], matches

        together = -(-DESCRIBED_AT_ONCE // step)
        for first in range(0, len(pieces), together):
            some = pieces[first : first + together]
            classes, members, matches = zip(*map(shortlist, some), strict=True)
            rows = slice(some[0].start, some[-1].stop)
            yield _Shortlisted(
                classes=np.concatenate(classes),
                members=[MemberScores.concatenate(own) for own in zip(*members, strict=True)],
                matches=np.concatenate(matches),
                vectors=[own.rows(rows) for own in vectors],
                is_filled=is_filled[rows],
            )

    def _candidates(self, shortlisted: _Shortlisted, names: Sequence[str]) -> Candidates:
        classes, members, matches, vectors, is_filled = shortlisted
        stacked = np.empty((*classes.shape, len(names)), np.float32, order="F")
        places = {name: place for place, name in enumerate(names)}
        for name, values in self._features(shortlisted) if names else ():
            if name in places:
                stacked[:, :, places.pop(name)] = values
        for name in places:
            raise UserError(f"The model needs the meta-feature {name!r}. Upgrade genreconf.")
        by_kind = self._scores_by_kind(members, classes)
        scores = np.zeros(classes.shape, np.float32)
        for gaps in reversed(by_kind):
            np.copyto(scores, gaps, where=np.isfinite(gaps))
        is_matched = matches > 0
        return Candidates(
            classes=classes,
            scores=scores,
            features=_by_record(stacked),
            settled=is_matched & (is_matched.sum(axis=1, keepdims=True) == 1)
            if self.exact
            else is_matched,
            known_share=np.where(is_filled, self._known_share(vectors), np.nan),
            by_kind=np.stack(by_kind, axis=2)
            if len(by_kind) > 1
            else np.empty((*classes.shape, 0), np.float32),
        )

    def _scores_by_kind(self, members: list[MemberScores], classes: Array) -> list[Array]:
        kinds = [view.kind for view in self.views for _ in view.learners]
        leaders = [members[kinds.index(kind)] for kind in dict.fromkeys(kinds)]
        return [np.where(one.informed[:, None], one.gaps(classes), np.nan) for one in leaders]

    def _known_share(self, vectors: list[Vectors]) -> Array:
        shares = [
            own.known.sum(axis=1) / own.terms.sum(axis=1).clip(1)
            for view, own in zip(self.views, vectors, strict=True)
            if view.kind != "style"  # Its words are few by design.
        ]
        return np.max(shares, axis=0) if shares else np.minimum(vectors[0].known.sum(axis=1), 1.0)

    def _features(self, shortlisted: _Shortlisted) -> Named:
        classes, members, matches, vectors, _ = shortlisted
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
        for number, own in enumerate(vectors):
            for name, values in meta_features.of_view(own):
                yield f"view{number}.{name}", values


def _scores_in_pieces(learner: Learner, vectors: Vectors, pieces: list[slice]) -> Scorer:
    if isinstance(learner, Chain):
        return starmap(learner.decode, _scores_in_pieces(learner.learner, vectors, pieces))
    if isinstance(learner, Neighbours):
        return learner.scores_in_pieces(vectors.matrix, pieces)
    return (learner.scores(vectors.rows(rows).matrix) for rows in pieces)


@kernel
def _by_record(features: Array) -> Array:
    """`np.ascontiguousarray` of an array stored by column, a cache line of records at a time."""
    copy = np.empty(features.shape, features.dtype)
    for first in range(0, len(features), LINE):
        for candidate in range(features.shape[1]):
            for feature in range(features.shape[2]):
                for row in range(np.uint64(first), np.uint64(min(first + LINE, len(features)))):
                    copy[row, candidate, feature] = features[row, candidate, feature]
    return copy
