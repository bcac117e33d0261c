"""Find the document among the leaves of a scan: past blank ones and a cover, inside the border."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from PIL import Image

from genreconf.features import layout
from genreconf.inputs.documents import layers, ocr, scans
from genreconf.inputs.documents.base import File, Parsed, opening
from genreconf.inputs.documents.pages import Page, parse_directly, text_of, thumbnail
from genreconf.inputs.documents.sampled import Leaf

# A leaf is nearly blank with less print and less ink than this: a page number, dust, punched holes.
_BLANK_LETTERS, _BLANK_INK = 25, 0.01
_COVER_LETTERS = 600  # A leaf with less print than this may be a cover, if another follows.
_FEWEST_READ = 8  # Letters. Less than this from OCR is no text.


def parse(pages: Sequence[Page], file: File) -> tuple[int, Parsed]:
    """The index and the content of the first leaf that is neither blank nor a possible cover."""
    leaves = _filled_leaves(pages, file)
    first = next(leaves, None)
    if first is None:
        parsed = parse_directly(pages, file)
        return 0, parsed._replace(caution="nearly_blank" if parsed.image or parsed.text else None)
    may_be_cover = first.letters < _COVER_LETTERS or not first.is_scan
    second = next(leaves, None) if may_be_cover else None
    if second is None or not second.is_scan:
        return first.index, first.parse()
    front = first.parse(alone=True)
    cover = Leaf(front.text or "", front.image, front.evidence or "", first.index + 1)
    return second.index, second.parse()._replace(cover=json.dumps(cover.stored()))


def parse_alone(page: Page, file: File) -> Parsed | None:
    """The content of one page, unless it is blank."""
    leaf = _Leaf([page], 0, file._replace(with_thumbnail=False))
    return None if leaf.is_blank else leaf.parse()


def _filled_leaves(pages: Sequence[Page], file: File) -> Iterator["_Leaf"]:
    for number in range(len(pages)):
        leaf = _Leaf(pages, number, file)
        if not leaf.is_blank:
            yield leaf


class _Leaf:
    """A leaf is a scanned page without stamps and border."""

    def __init__(self, pages: Sequence[Page], index: int, file: File) -> None:
        self.index, self._pages, self._page, self._file = index, pages[index:], pages[index], file
        picture = self._page.render(scans.SIDE, bare=True)
        scale = min(max(*picture.size, layout.SIDE), scans.SIDE) / max(picture.size)
        width, height = (max(round(side * scale), layout.GRID) for side in picture.size)
        picture = picture.resize((width, height), Image.Resampling.HAMMING)
        self._paper = scans.without_border(np.asarray(picture))
        self._upright, self._lines = scans.find_lines(self._paper)
        self.letters = sum(line.letters for line in self._lines if line.is_words)

    @property
    def is_blank(self) -> bool:
        return self.letters < _BLANK_LETTERS and scans.inked_share(self._paper) < _BLANK_INK

    @property
    def is_scan(self) -> bool:
        """Whether it came from paper. Slides have pictures too, but with the text laid on top."""
        if self._page.is_picture:
            return not self._has_text or self.letters > len(self._page.text) / 2
        return not self._has_text

    @cached_property
    def _has_text(self) -> bool:
        """Whether the text layer accounts for the print on the page."""
        text = self._page.text.strip()
        if not text or layers.is_nonsense(text):
            return False
        return not self._page.is_picture or len(text) > max(layers.STAMP_LETTERS, self.letters / 2)

    def parse(self, alone: bool = False) -> Parsed:
        """Its layout, and its text with that of the pages behind it unless it is taken `alone`."""
        pages = self._pages[:1] if alone else self._pages
        if self._has_text and not self.is_scan:
            return parse_directly(pages, self._file)
        picture = Image.fromarray(self._paper)
        parsed = Parsed("", layout.describe(picture), "image")
        parsed = parsed._replace(thumbnail=thumbnail(picture, self._file))
        if self._has_text or layers.is_ample([page.text for page in pages]):
            return parsed._replace(text=text_of(pages, self._file.reading), evidence="text")
        if self._file.reading.ocr:
            text = opening(ocr.read(self._upright, self._lines), self._file.reading)
            if sum(map(str.isalpha, text)) >= _FEWEST_READ:
                return parsed._replace(text=text, evidence="ocr")
        return parsed
