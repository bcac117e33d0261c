"""Whether a file's sampled leaves show several documents, or one with a few unusual pages."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from genreconf.inputs.documents.sampled import STRETCHES, Leaf

# A part is surely of its genre if one of its leaves has enough confidence. That takes less on other
# paper than the document's, and more between two parts of the document's genre.
_SURE, _SURE_ON_OTHER_PAPER, _SURE_WITHIN = 0.85, 0.6, 0.99
# A few leaves have few chances to look like another genre by accident, so they need less too.
_FEW_LEAVES, _SURE_AMONG_FEW = 4, 0.7
_SAME_PAPER = 0.05  # The aspects of A4 and US Letter differ by 9%.
_LONG = 20  # Pages. A shorter file has no appendix.


class AnsweredLeaf(NamedTuple):
    """A leaf, and the model's answer to it."""

    leaf: Leaf
    genre: str
    confidence: float


class _Part(NamedTuple):
    """Consecutive leaves with one answer, and their highest confidence."""

    leaves: Sequence[Leaf]
    genre: str
    confidence: float


def mixed_genres(answered: Sequence[AnsweredLeaf], genre: str, confidence: float) -> str | None:
    """The pages of each part, if they are surely of different genres.

    `genre` and `confidence` are the answer to the document as a whole.
    """
    parts = []
    for answer, run in groupby(answered, lambda answer: answer.genre):
        leaves, _, confidences = zip(*run, strict=True)
        parts.append(_Part(leaves, answer, max(confidences)))
    threshold = _SURE if len(answered) > _FEW_LEAVES else _SURE_AMONG_FEW
    sure = _sure_parts(parts, genre, threshold)
    genres = {part.genre for part in sure} | ({genre} if confidence >= threshold else set())
    if len(genres) < 2 or _is_appendix(parts, sure, genre):
        return None
    spans = []
    for answer, (*joined,) in groupby(sure, lambda part: part.genre):
        first, last = joined[0].leaves[0].page, joined[-1].leaves[-1].page
        spans.append(f"{answer}: {first}" if first == last else f"{answer}: {first}-{last}")
    return " | ".join(spans)


def _sure_parts(parts: Sequence[_Part], genre: str, threshold: float) -> list[_Part]:
    main = [part for part in parts if part.genre == genre]
    aspects = {leaf.aspect for part in main for leaf in part.leaves if leaf.aspect}
    sure_pages = [part.leaves[0].page for part in main if part.confidence >= threshold]

    def needed(part: _Part) -> float:
        if part.genre == genre:
            return threshold
        if aspects and any(_is_on_other_paper(leaf, aspects) for leaf in part.leaves):
            return _SURE_ON_OTHER_PAPER
        is_within = sure_pages and sure_pages[0] < part.leaves[0].page < sure_pages[-1]
        return _SURE_WITHIN if is_within else threshold

    return [part for part in parts if part.confidence >= needed(part)]


def _is_on_other_paper(leaf: Leaf, aspects: set[float]) -> bool:
    return leaf.aspect is not None and not any(
        math.isclose(leaf.aspect, aspect, rel_tol=_SAME_PAPER) for aspect in aspects
    )


def _is_appendix(parts: Sequence[_Part], sure: Sequence[_Part], genre: str) -> bool:
    """Whether one other genre fills a little of a long file, and does not open it."""
    others = {part.genre for part in sure} - {genre}
    share = sum(leaf.share for part in parts if part.genre in others for leaf in part.leaves)
    return (
        len(others) == 1
        and parts[0].leaves[0].file_pages >= _LONG
        and round(share * STRETCHES, 6) < 1
        and not (sure[0] is parts[0] and parts[0].genre != genre)
    )
