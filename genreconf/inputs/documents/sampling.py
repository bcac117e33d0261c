"""Sample leaves through a file, so that a model can tell whether it is all of one genre.

The pages that were not read for the document's opening are divided into stretches of equal length,
and a leaf from the middle of each stands for it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from genreconf.inputs.documents import layers
from genreconf.inputs.documents.base import File, Parsed, opening
from genreconf.inputs.documents.pages import Page, text_layers
from genreconf.inputs.documents.sampled import STRETCHES, Leaf

_SHORTEST_TEXT_STRETCH = 2  # Pages.
_FEWEST_CHARACTERS, _MOST_CHARACTERS = 50, 1500  # Of a leaf's text layer.
_CHECKED_CHARACTERS = 200  # This much shows whether a text layer is nonsense.

# What PDFium and Pillow raise for a broken page. A file is not rejected for a page so far in.
_BROKEN_PAGE = RuntimeError, OSError, ValueError, SyntaxError, EOFError


class _Stretch(NamedTuple):
    """The indices of the pages to try in turn, and the share of the file that they stand for."""

    indices: range
    share: float


def sample(pages: Sequence[Page], first: int, parsed: Parsed, file: File) -> list[Leaf]:
    """The leaves of a document that was `parsed` from the page at the index `first` onwards."""
    if parsed.evidence == "text":
        leaves = _from_text_layers(pages, first, file)
    else:
        stretches = _stretches(first + 1, len(pages), shortest=1)
        leaves = [_leaf(parsed, first, 1 / len(pages)), *_from_pictures(pages, stretches, file)]
    return [leaf._replace(file_pages=len(pages)) for leaf in leaves]


def _from_text_layers(pages: Sequence[Page], first: int, file: File) -> list[Leaf]:
    """Leaves that have text but no layout, which would take ten times as long to compute."""
    end = first + len(text_layers(pages[first : file.reading.pages], file.reading))
    stretches = [_Stretch(range(index, index + 1), 1 / len(pages)) for index in range(first, end)]
    leaves, pictures = [], []
    for stretch in stretches + _stretches(end, len(pages), _SHORTEST_TEXT_STRETCH):
        with suppress(*_BROKEN_PAGE):
            index = next((index for index in stretch.indices if _has_text(pages[index])), None)
            if index is not None:
                text = opening(pages[index].text[:_MOST_CHARACTERS], file.reading)
                aspect = pages[index].aspect
                leaves.append(Leaf(text, None, "text", index + 1, stretch.share, aspect=aspect))
            elif any(pages[index].is_picture for index in stretch.indices):
                pictures.append(stretch)
    # A few pictures, such as the plates of a book, are not worth the time that OCR takes.
    if sum(stretch.share for stretch in pictures) * STRETCHES >= 1:
        leaves += _from_pictures(pages, pictures, file)
    return sorted(leaves, key=lambda leaf: leaf.page)


def _has_text(page: Page) -> bool:
    text = page.text.strip()
    return len(text) >= _FEWEST_CHARACTERS and not layers.is_nonsense(text[:_CHECKED_CHARACTERS])


def _from_pictures(
    pages: Sequence[Page], stretches: Sequence[_Stretch], file: File
) -> Iterator[Leaf]:
    from genreconf.inputs.documents import leaves  # OpenCV is slow to import.

    for stretch in stretches:
        for index in stretch.indices:
            with suppress(*_BROKEN_PAGE):
                if parsed := leaves.parse_alone(pages[index], file):
                    yield _leaf(parsed, index, stretch.share)
                    break


def _leaf(parsed: Parsed, index: int, share: float) -> Leaf:
    text = (parsed.text or "")[:_MOST_CHARACTERS]
    return Leaf(text, parsed.image, parsed.evidence or "", index + 1, share)


def _stretches(start: int, end: int, shortest: int) -> list[_Stretch]:
    """Divide pages into stretches, each with its middle page and the next in case that is blank."""
    length, stretches = end - start, []
    count = min(STRETCHES, math.ceil(length / shortest))
    for step in range(count):
        indices = range(start, end)[length * step // count : length * (step + 1) // count]
        stretches.append(_Stretch(indices[(len(indices) - 1) // 2 :][:2], length / count / end))
    return stretches
