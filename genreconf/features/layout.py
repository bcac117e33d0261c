"""The layout of a page, as a fixed number of bytes. It needs no text, and no fitting.

The page is first brought to one size, contrast and orientation, so that a scan and the PDF that
was printed for it look alike. Stored models and collections depend on every detail here.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

SIDE = 744  # Pixels on the longer side of the page: about 65 to the inch.
GRID = 62  # The grid of inked cells is GRID x GRID, and comes first.

_GRAIN = 0.08  # Shades this near the paper's are its grain, or the scanner's noise.
_INKED = 48  # A pixel with more ink than this, out of 255, counts as inked.
_SKEWS = np.array(sorted(np.arange(-5, 5.25, 0.5), key=abs))  # Degrees.
_STRIP = 32  # Pixels.
_RUN_BINS = 10

Pixels = NDArray[Any]


def describe(page: Image.Image) -> bytes | None:
    """A page's descriptors, or None if it is blank."""
    ink = _ink(page)
    if (ink > _INKED).sum() < 10:
        return None
    ink = _upright(ink)
    grid = _pool((ink > _INKED) * np.uint8(255), GRID, GRID) > 0.02
    measures = np.concatenate([np.ravel(measure) for measure in _measures(ink)])
    # Most measures are small shares, and the root spreads those over the byte.
    levels = (255 * np.sqrt(measures.clip(0, 1))).round().astype(np.uint8)
    return (grid * np.uint8(255)).tobytes() + levels.tobytes()


def _ink(page: Image.Image) -> Pixels:
    """How far each pixel is from the paper's shade, whether the paper is light or dark."""
    scale = SIDE / max(page.size)
    size = max(round(page.width * scale), GRID), max(round(page.height * scale), GRID)
    grey = page.resize(size, Image.Resampling.BOX if scale < 1 else Image.Resampling.BILINEAR)
    shares = np.cumsum(grey.histogram()) / (size[0] * size[1])
    darkest, paper, lightest = np.searchsorted(shares, [0.002, 0.5, 0.998])
    contrast = max(paper - darkest, lightest - paper, 64)
    levels = (abs(np.arange(256) - paper) / contrast - _GRAIN) / (1 - _GRAIN)
    return np.asarray(grey.point((255 * levels.clip(0, 1)).astype(int).tolist()))


def _upright(ink: Pixels) -> Pixels:
    """Turn and straighten a page so that its lines run across and start at the left."""
    # Strips along the lines are blank more often than strips across them, which cut every line.
    if (_strips(ink.T) > 4).mean() < (_strips(ink) > 4).mean():
        ink = np.rot90(ink)
    if skew := _skew(ink):
        ink = np.asarray(Image.fromarray(ink).rotate(skew, Image.Resampling.BILINEAR))
    return np.ascontiguousarray(ink if _right_way_up(ink) >= 0 else ink[::-1, ::-1])


def _strips(ink: Pixels) -> Pixels:
    """The mean ink of each row of pixels, in columns about half an inch wide."""
    leftover = ink.shape[1] % _STRIP
    strips = ink[:, leftover // 2 :][:, : ink.shape[1] - leftover].reshape(len(ink), -1, _STRIP)
    return np.einsum("rsp->rs", strips, dtype=np.uint16) / np.float32(_STRIP)


def _skew(ink: Pixels) -> float:
    """The angle at which the edges of the lines agree best across the page."""
    edges = np.diff(np.sqrt(_strips(ink).T), axis=1)
    strips = np.arange(len(edges))
    offsets = (strips - strips.mean()) * ink.shape[1] / len(strips)
    shifts = np.round(np.tan(np.radians(_SKEWS))[:, None] * offsets).astype(int)
    max_shift = abs(shifts).max()
    padded = np.pad(edges, ((0, 0), (2 * max_shift, 2 * max_shift)))
    windows = sliding_window_view(padded, edges.shape[1] + 2 * max_shift, axis=1)
    sharpness = (windows[strips, max_shift + shifts].sum(axis=1) ** 2).sum(axis=1)
    return float(_SKEWS[sharpness.argmax()])


def _right_way_up(ink: Pixels) -> float:
    """Positive if the page is upright: a sum of three cues that change sign when it is inverted.

    Lines start flush and end ragged, a line's ink fades in at its top but stops at its baseline,
    and pages fill from the top.
    """
    filled = ink.max(axis=1) > _INKED
    rows = ink[filled] > _INKED
    starts, ends = (np.bincount(side.argmax(axis=1) // 2) for side in (rows, rows[:, ::-1]))
    flush = ((starts**2).sum() - (ends**2).sum()) / max(len(rows), 1) ** 2
    strips = _strips(ink)
    roots = np.sqrt(strips)
    fade = (strips[1:] * roots[:-1] - strips[:-1] * roots[1:]).sum() / ((strips * roots).sum() + 1)
    top_heaviness = filled @ np.linspace(1, -1, len(filled)) / max(len(rows), 1)
    cues = 2.3 * np.tanh(30 * flush) + 3.6 * np.tanh(115 * fade) + 0.5 * np.tanh(20 * top_heaviness)
    return float(cues)


def _measures(ink: Pixels) -> Iterator[Any]:
    """Measures of a page's ink, edges, margins, lines and texture, each from 0 to 1."""
    height, width = ink.shape
    inked = ink > _INKED
    yield width / (width + height)
    signed = ink.astype(np.int16)
    edges = [abs(np.diff(signed, axis=axis)).astype(np.uint8) for axis in (0, 1)]
    for layer in ink, *edges:
        fine = _pool(layer, 120, 24)
        for cell_rows, cell_columns in (1, 1), (3, 3), (10, 8), (40, 1), (1, 24):
            cells = fine.reshape(cell_rows, 120 // cell_rows, cell_columns, 24 // cell_columns)
            yield cells.mean(axis=(1, 3))
    profiles = [inked.view(np.uint8).sum(axis, np.uint16) / inked.shape[axis] for axis in (1, 0)]
    rows, columns = (np.flatnonzero(profile > 0.005) for profile in profiles)
    for used, size in (rows, height), (columns, width):
        yield np.percentile(used if len(used) else [0], [0, 25, 50, 75, 100]) / size
        yield len(used) / size
    for profile in profiles:
        yield np.percentile(profile, [10, 25, 50, 75, 90, 97, 100])
        yield _runs((profile > 0.005)[None])
    yield from _line_ends(inked)
    for band in np.array_split(ink, 3):
        yield np.bincount(band[::2, ::2].ravel() >> 5, minlength=8)[1:] / band[::2, ::2].size
        yield _runs(band[::2] > _INKED)
        yield _runs(band[:, ::2].T > _INKED)
    for scale in 1, 2, 4:
        yield _patterns(np.asarray(Image.fromarray(ink).reduce(scale)) > _INKED // scale)


def _pool(layer: Pixels, rows: int, columns: int) -> Pixels:
    """The mean of each cell of a grid, from 0 to 1."""
    floats = Image.fromarray(layer.astype(np.float32))
    return np.asarray(floats.resize((columns, rows), Image.Resampling.BOX)) / 255


def _line_ends(inked: Pixels) -> Iterator[Pixels]:
    """Where rows of ink start and end, and how wide they are."""
    rows, width = inked[inked.any(axis=1)], inked.shape[1]
    starts, ends = rows.argmax(axis=1), width - 1 - rows[:, ::-1].argmax(axis=1)
    for positions in starts, ends, ends - starts, (starts + ends) // 2:
        yield np.bincount(positions * 10 // width, minlength=10) / max(len(rows), 1)


def _runs(inked: Pixels) -> Pixels:
    """The share of runs of paper and of ink along the rows, by the logarithm of their length."""
    starts = np.ones(inked.shape, bool)
    starts[:, 1:] = inked[:, 1:] != inked[:, :-1]
    positions = np.flatnonzero(starts)
    sizes = np.minimum(np.ceil(np.log2(np.diff(positions, append=inked.size))), _RUN_BINS - 1)
    bins = sizes.astype(int) + _RUN_BINS * inked.ravel()[positions]
    return np.bincount(bins, minlength=2 * _RUN_BINS) / len(positions)


def _patterns(inked: Pixels) -> Pixels:
    """The share of each 2 x 3 and 3 x 2 pattern that has ink: print, pen and photo differ."""
    shares = []
    for pixels in inked.view(np.uint8), inked.view(np.uint8).T:
        pairs = pixels[:-1] + pixels[1:] * 2
        codes = (pairs[:, :-2] + pairs[:, 1:-1] * 4 + pairs[:, 2:] * 16).ravel(order="K")
        counts = np.array(Image.fromarray(codes[None]).histogram()[1:64])
        shares.append(counts / max(counts.sum(), 1))
    return np.concatenate(shares)
