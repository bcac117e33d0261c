"""Narrow the members' scores of all classes down to the candidates, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix
from genreconf.coding.chain import Chain
from genreconf.features.featuriser import Vectors
from genreconf.learners.base import Learner
from genreconf.learners.neighbours import Neighbours
from genreconf.model.candidates import MemberScores, Shortlist

DESCRIBED_AT_ONCE = 2048  # Records. Their meta-features take some kilobytes each.

_SCORES_AT_ONCE = 1 << 18  # Records x classes that are scored together, so as to stay in cache.
_FEWEST_AT_ONCE = 64  # Records.


class Shortlisted(NamedTuple):
    """The candidates of some consecutive records of a batch."""

    rows: slice
    classes: Array  # (records, candidates), and then -1
    members: list[MemberScores]  # narrowed to these
    matches: Array  # (records, candidates) their weights among the exact matches


def shortlisted(
    members: Sequence[tuple[Learner, Vectors]],
    exact: Matrix | None,
    shortlist: Shortlist,
    width: int,
) -> Iterator[Shortlisted]:
    """A batch's candidates among `width` classes, for about `DESCRIBED_AT_ONCE` records at once."""
    records = len(members[0][1].terms)
    step = min(max(_SCORES_AT_ONCE // width, _FEWEST_AT_ONCE), DESCRIBED_AT_ONCE)
    pieces = [slice(at, at + step) for at in range(0, records or 1, step)]
    together = math.ceil(DESCRIBED_AT_ONCE / step)
    scorers = [_scores(learner, values, pieces) for learner, values in members]
    for at in range(0, len(pieces), together):
        chunk = [
            _by_members(scorers, exact, rows, shortlist) for rows in pieces[at : at + together]
        ]
        by_member = zip(*(piece.members for piece in chunk), strict=True)
        yield Shortlisted(
            rows=slice(chunk[0].rows.start, chunk[-1].rows.stop),
            classes=np.concatenate([piece.classes for piece in chunk]),
            members=[MemberScores.concatenate(values) for values in by_member],
            matches=np.concatenate([piece.matches for piece in chunk]),
        )


def _by_members(
    scorers: list[Iterator[MemberScores]], exact: Matrix | None, rows: slice, shortlist: Shortlist
) -> Shortlisted:
    members, exact_rows = (
        [next(scorer) for scorer in scorers],
        None if exact is None else exact[rows],
    )
    classes = shortlist.classes(members, exact_rows)
    matches = np.zeros(classes.shape, np.float32)
    if exact_rows is not None and exact_rows.nnz:
        matches = np.take_along_axis(exact_rows.toarray(), classes, axis=1) * (classes >= 0)
    return Shortlisted(rows, classes, [member.narrowed(classes) for member in members], matches)


def _scores(learner: Learner, vectors: Vectors, pieces: list[slice]) -> Iterator[MemberScores]:
    informed, arrays = vectors.known.sum(axis=1) > 0, _arrays(learner, vectors, pieces)
    for rows in pieces:
        scores, *rest = next(arrays)
        yield MemberScores(scores, rest[0] if rest else None, informed[rows])


def _arrays(learner: Learner, vectors: Vectors, pieces: list[slice]) -> Iterator[tuple[Array, ...]]:
    if isinstance(learner, Chain):
        return starmap(learner.decode, _arrays(learner.learner, vectors, pieces))
    if isinstance(learner, Neighbours):
        return learner.scores_in_pieces(vectors.matrix, pieces)
    return (learner.scores(vectors.rows(rows).matrix) for rows in pieces)
