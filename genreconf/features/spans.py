"""Find the few stretches of a batch's bytes that need Python, and rewrite just those."""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers
from genreconf.kernels import kernel

_BLOCK: Final = 128  # Bytes.


class Utf8(NamedTuple):
    """Text i is `data[offsets[i]:offsets[i + 1]]`."""

    data: Array
    offsets: Array

    def array(self) -> pa.Array:
        """As a column, without a copy."""
        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.data)
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *buffers)


def rewritten(texts: Utf8, spans: Array, rewrite: Callable[[str], str]) -> Utf8:
    """The texts with some spans rewritten, each distinct one once.

    `spans` has a start and an end in each row. They rise, and each lies within one text.
    """
    if not len(spans):
        return texts
    cuts = np.concatenate([[0], spans.ravel(), [len(texts.data)]])
    pieces = Utf8(texts.data, cuts).array()
    is_span = pa.array(np.arange(len(pieces)) % 2 == 1)
    old = pieces.filter(is_span).dictionary_encode()
    new = pa.array(map(rewrite, old.dictionary.to_pylist()), pieces.type)
    if new.equals(old.dictionary):
        return texts
    data, new_cuts = utf8_buffers(pc.replace_with_mask(pieces, is_span, new.take(old.indices)))
    growth = (new_cuts - cuts)[::2]  # Of all that comes before the end of each span.
    spans_before = np.searchsorted(spans[:, 1], texts.offsets, side="right")
    return Utf8(data, texts.offsets + growth[spans_before])


@kernel
def places_of(data: Array, lowest: int, highest: int) -> Array:
    """Where the bytes of a range are. Vector instructions pass over the blocks that have none."""
    base, most = np.uint8(lowest), np.uint8(highest - lowest)
    counts = np.zeros(len(data) // _BLOCK + 1, np.uint8)
    for block in range(len(counts) - 1):
        count = np.uint8(0)
        for at in range(_BLOCK):
            count = np.uint8(count + (np.uint8(data[block * _BLOCK + at] - base) <= most))
        counts[block] = count
    counts[-1] = _BLOCK  # At most.
    places, found = np.empty(counts.sum() + 1, np.int64), np.int64(0)
    for start in np.flatnonzero(counts) * _BLOCK:
        for at in range(start, min(start + _BLOCK, len(data))):
            places[np.uint64(found)] = at
            found += np.uint8(data[np.uint64(at)] - base) <= most
    return places[:found]
