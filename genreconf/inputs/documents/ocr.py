"""Read enough of a scanned page to tell its genre: the starts of its lines, from the top.

The network is PaddleOCR's, as the RapidOCR package ships it. It is run directly, because RapidOCR's
search for lines would take most of the time that a page gets, and so that nothing is downloaded.
"""

import os
from functools import cache
from importlib.resources import files
from typing import Any

import cv2
import numpy as np

from genreconf.inputs.documents.scans import Line, Pixels

_NETWORK = "PP-OCRv6_rec_small.onnx"

# The network takes a line as a strip of this height, and its time goes by its width.
_HEIGHT = 48
_PAGE_WIDTH = 3600  # Of all strips of a page: about 250 letters.
_LINE_WIDTH = 640  # Of one strip: about 45 letters.
# The starts of some lines are read both ways up, until one way leads by some letters.
_TRIALS, _TRIAL_WIDTH, _LEAD = 4, 224, 7
_SQUEEZE = 0.7  # Print can be made this much narrower before letters are lost.
# Below this mean probability of its letters, a line is noise or an unknown script.
_LEAST_CERTAINTY = 0.7
_CLEAR = 0.25  # The gap beside a line is less busy than this share of the line itself.


def read(page: Pixels, lines: list[Line]) -> str:
    """The text at the top of a page whose lines run across, whichever way up it is."""
    lines = [line for line in lines if _stands_clear(_strip(page, line))]
    if not any(line.is_words for line in lines):
        return ""
    if _is_upside_down(page, lines):
        height, width = page.shape
        page = cv2.rotate(page, cv2.ROTATE_180)
        lines = [line._replace(x=width - line.x, y=height - line.y) for line in lines]
    texts, width_left = [], _PAGE_WIDTH
    for row in _rows(lines):
        pieces = []
        for line in row:
            if width_left > _HEIGHT:
                strip = _strip(page, line)[:, :width_left]
                width_left -= strip.shape[1]
                text, certainty = _recognise(strip)
                if certainty > _LEAST_CERTAINTY:
                    pieces.append(text)
        texts.append(" ".join(pieces))
    return "\n".join(filter(None, texts))


def _rows(lines: list[Line]) -> list[list[Line]]:
    """Lines from the top down, and side by side from the left. Stray marks are left out."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.y):
        if rows and line.y - rows[-1][0].y < line.height / 3:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row) for row in rows if any(line.is_words for line in row)]


def _strip(page: Pixels, line: Line) -> Pixels:
    """The start of a line, levelled and brought to the network's height."""
    step = line.height / _HEIGHT  # Pixels of the page to one of the strip.
    cos, sin = np.cos(np.radians(line.slope)), np.sin(np.radians(line.slope))
    along, down = np.array([cos, sin]), np.array([-sin, cos])
    corner = (line.x - 0.5, line.y - 0.5) - along * line.width / 2 - down * line.height / 2
    to_page = np.column_stack([along * step / _SQUEEZE, down * step, corner])
    width = min(max(round(line.width / step * _SQUEEZE), _HEIGHT // 2), _LINE_WIDTH)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(page, to_page, (width, _HEIGHT), None, flags, cv2.BORDER_REPLICATE)


def _stands_clear(strip: Pixels) -> bool:
    """Whether there is plain paper above and below, as there is not in the grain of a picture."""
    busy = abs(np.diff(strip.astype(np.int16), axis=1)).mean(axis=1)
    third = _HEIGHT // 3
    return bool(max(busy[:third].min(), busy[-third:].min()) < _CLEAR * busy[third:-third].mean())


def _is_upside_down(page: Pixels, lines: list[Line]) -> bool:
    """Whether the widest lines are read better when they are turned over."""
    widest = sorted((line for line in lines if line.is_words), key=lambda line: -line.width)
    upright = turned = 0.0
    for line in widest[:_TRIALS]:
        trial = _strip(page, line)[:, :_TRIAL_WIDTH]
        upright += _certain_letters(trial)
        if upright > turned + _LEAD:
            break
        turned += _certain_letters(cv2.rotate(trial, cv2.ROTATE_180))
        if turned > upright + _LEAD:
            break
    return turned > upright


def _certain_letters(strip: Pixels) -> float:
    """Count letters, weighted by confidence, since upside-down print gives doubtful ones."""
    text, certainty = _recognise(strip)
    return sum(map(str.isalpha, text)) * certainty**4


def _recognise(strip: Pixels) -> tuple[str, float]:
    """A strip's text, and the mean probability of its letters."""
    shades = np.tile(strip.astype(np.float32) / 127.5 - 1, (1, 3, 1, 1))
    probabilities = _network().run(None, {"x": shades})[0][0]  # (steps, letters)
    # At each step the network names a letter, or 0 for none. A repeat is the same letter still.
    best = probabilities.argmax(axis=1)
    is_new = (best > 0) & (np.diff(best, prepend=0) != 0)
    text = "".join(_letters()[number] for number in best[is_new]).strip()
    return text, float(probabilities[is_new, best[is_new]].mean()) if text else 0.0


@cache
def _letters() -> list[str]:
    listed = _network().get_modelmeta().custom_metadata_map["character"]
    return ["", *listed.removesuffix("\n").split("\n"), " "]


@cache
def _network() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or ONNX Runtime reports to its maker.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # There is a parser for each core.
    stored = (files("rapidocr") / "models" / _NETWORK).read_bytes()
    return onnxruntime.InferenceSession(stored, options, providers=["CPUExecutionProvider"])
