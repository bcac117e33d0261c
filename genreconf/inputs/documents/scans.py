"""What is on a scanned page: the paper without the scanner's border, and its lines of print."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE = 1400  # The most pixels on a page's longer side: 120 to the inch on A4.

_DARK = 0.55  # A border is darker than this share of the paper's shade.
_WIDEST_BORDER = 0.3  # Of the page's width or height.
_CONTRAST = 40  # Ink differs from the paper around it by this much, of 255.
_LOWEST_LETTER = 4  # Pixels. Smaller marks are dust, or too small to read.
_REACH = 0.7  # A letter is joined to those within this share of its height, on either side.
_ROOM = 1.1  # A line is taken this much higher than its letters, and a few pixels more.
_MARGIN_NOTE = 25  # Letters. This many may run down the margin of an upright page.

Pixels = NDArray[Any]


class Line(NamedTuple):
    """A line of print: its middle and size in pixels, and its slope in degrees."""

    x: float
    y: float
    width: float
    height: float
    slope: float

    @property
    def letters(self) -> float:
        """About how many letters it holds."""
        return 2.5 * self.width / self.height

    @property
    def is_words(self) -> bool:
        """Whether it is too long to be a speck, a punched hole or a page number."""
        return self.letters > 7


def without_border(page: Pixels) -> Pixels:
    """Cut off the dark frame that a scanner's lid leaves, and blank what a crooked one leaves."""
    height, width = page.shape
    paper = int(np.median(page[height // 4 : -height // 4 : 4, width // 4 : -width // 4 : 4]))
    if paper < 128:  # A dark page, which cannot be told from its border.
        return page
    dark = page < _DARK * paper
    page = page[_inside(dark.mean(axis=1)), _inside(dark.mean(axis=0))]
    # Wedges and slivers are the dark shapes that touch an edge and keep out of the middle.
    shapes: Pixels = cv2.connectedComponents((page < _DARK * paper).view(np.uint8))[1]
    down, across = (max(size // 8, 1) for size in page.shape)
    is_border = np.zeros(shapes.max() + 1, bool)
    for edge in shapes[:2], shapes[-2:], shapes[:, :2], shapes[:, -2:]:
        is_border[edge] = True
    is_border[shapes[down:-down, across:-across]] = is_border[0] = False
    fringed = cv2.dilate(is_border[shapes].view(np.uint8), np.ones((3, 3), np.uint8))
    return np.where(fringed, np.uint8(paper), page)


def _inside(dark_shares: Pixels) -> slice:
    """The rows or columns between the runs of dark ones at either end."""
    light = np.flatnonzero(dark_shares < 0.9)
    size = len(dark_shares)
    if len(light) < size * (1 - 2 * _WIDEST_BORDER):
        return slice(size)
    return slice(light[0], light[-1] + 1)


def inked_share(page: Pixels) -> float:
    """The share of a page that stands out from its paper."""
    sample = page[::2, ::2].astype(np.int16)
    return float((abs(sample - np.median(sample)) > _CONTRAST).mean())


def find_lines(page: Pixels) -> tuple[Pixels, list[Line]]:
    """The page, turned so that its lines run across, and the lines. It may be upside down."""
    small = cv2.resize(page, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_NEAREST)
    paper = cv2.resize(cv2.medianBlur(small, 21), page.shape[::-1])
    ink = (cv2.absdiff(page, paper) > _CONTRAST).view(np.uint8)  # Dark on light, or light on dark.
    left, top, width, height, _ = cv2.connectedComponentsWithStats(ink)[2][1:].T
    across = _join(left, top, width, height, page.shape)
    down = _join(top, page.shape[1] - left - width, height, width, page.shape[::-1])
    if _long_print(down) > _long_print(across) + _MARGIN_NOTE:
        return np.ascontiguousarray(np.rot90(page)), down
    return page, across


def _long_print(lines: list[Line]) -> float:
    """Letters also line up down the page, in tables and typescript, but seldom for long."""
    return sum(line.letters for line in lines if line.letters > 15)


def _join(
    left: Pixels, top: Pixels, width: Pixels, height: Pixels, shape: tuple[int, ...]
) -> list[Line]:
    """Join marks into lines, by smearing the middle third of each to the left and right."""
    # Letters may have run together into a word, but rules and pictures are no letters.
    is_letter = (height >= _LOWEST_LETTER) & (height < shape[0] / 10)
    is_letter &= (width < 12 * height) & (height < 8 * width + 8)
    boxes = np.column_stack([left, top, width, height])[is_letter]
    smeared = np.zeros(shape, np.uint8)
    for x, y, wide, high in boxes.tolist():
        reach = round(high * _REACH)
        smeared[y + high // 3 : y + high - high // 3, max(x - reach, 0) : x + wide + reach] = 1
    shapes: Pixels = cv2.connectedComponents(smeared)[1]
    corners: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    areas: Counter[int] = Counter()
    for x, y, wide, high in boxes.tolist():
        joined = shapes[y + high // 2, x]
        corners[joined] += (x, y), (x + wide, y), (x, y + high), (x + wide, y + high)
        areas[joined] += wide * high
    lines = []
    for joined, points in corners.items():
        (x, y), (long, short), slope = cv2.minAreaRect(np.array(points, np.int32))
        if long < short:
            long, short, slope = short, long, slope + 90
        slope = (slope + 90) % 180 - 90
        # A line is long, level and well filled. Specks and screened pictures make ragged shapes.
        if long > 1.8 * short and abs(slope) < 10 and areas[joined] > 0.25 * long * short:
            lines.append(Line(x, y, long + short / 2, _ROOM * short + 3, slope))
    return lines
