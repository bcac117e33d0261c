"""Find the few stretches of a batch's bytes that need Python, and rewrite just those."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, utf8_buffers
from genreconf.kernels import helper, kernel


class Utf8(NamedTuple):
    """Text i is `data[offsets[i]:offsets[i + 1]]`."""

    data: Array
    offsets: Array

    def array(self) -> pa.Array:
        """The texts as an Arrow column, without a copy."""
        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.data)
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *buffers)


def rewritten(texts: Utf8, spans: Array, rewrite: Callable[[str], str]) -> Utf8:
    """The texts with some spans rewritten. `rewrite` is called once for each distinct span.

    `spans` has the shape (spans, 2): a start and an end in bytes. The spans are in ascending order,
    and each lies within one text.
    """
    if not len(spans):
        return texts
    old_starts = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0]))
    old = Utf8(_gathered(texts.data, spans, old_starts[-1]), old_starts).array().dictionary_encode()
    originals = old.dictionary.to_pylist()
    replacements = [rewrite(original) for original in originals]
    if replacements == originals:
        return texts
    new, new_starts = utf8_buffers(pa.array(replacements, pa.large_string()).take(old.indices))
    data = _spliced(texts.data, spans, new, new_starts)
    data.flags.writeable = False  # As Arrow's are, so that kernels are compiled for one type.
    spans_before = np.searchsorted(spans[:, 1], texts.offsets, side="right")
    return Utf8(data, texts.offsets + (new_starts - old_starts)[spans_before])


@kernel
def _gathered(data: Array, spans: Array, length: int) -> Array:
    """The bytes of the spans, which are `length` in all."""
    gathered, end = np.empty(length, np.uint8), 0
    for span in range(len(spans)):
        end = _copy(data, spans[span, 0], spans[span, 1], gathered, end)
    return gathered


@kernel
def _spliced(data: Array, spans: Array, new: Array, new_starts: Array) -> Array:
    """The bytes with a piece of `new` in place of each span."""
    spliced, end, copied_to = np.empty(len(data) + len(new), np.uint8), 0, 0
    for span in range(len(spans)):
        end = _copy(data, copied_to, spans[span, 0], spliced, end)
        end = _copy(new, new_starts[span], new_starts[span + 1], spliced, end)
        copied_to = spans[span, 1]
    return spliced[: _copy(data, copied_to, len(data), spliced, end)]


@helper
def _copy(source: Array, start: int, stop: int, target: Array, end: int) -> int:
    """Copy `source[start:stop]` to `target[end:]`, and return the new end."""
    for step in range(np.uint64(stop - start)):
        target[np.uint64(end) + step] = source[np.uint64(start) + step]
    return end + stop - start
