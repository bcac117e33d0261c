"""How batches and results travel through Spark: as rows of a key and some bytes.

The JVM shuffles and caches these cells without looking at the records inside them.
"""

import pickle
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeAlias

import pyarrow as pa

from genreconf.errors import UserError

Cell: TypeAlias = tuple[int, Any]
Partition: TypeAlias = Iterable[pa.RecordBatch]
Work: TypeAlias = Callable[[Partition], Iterator[Cell]]
Stage: TypeAlias = Callable[[Partition], Iterator[pa.RecordBatch]]
"""Some `Work` as Spark runs it, with a row for each cell."""

SCHEMA = "key long, data binary"
FAILED = -1  # The key of a cell that holds the message of a `UserError`.
LOST_RESULT = "Spark lost an executor while it delivered a result. Run the job again."

_PIECE_BYTES = 8 << 20
_PIECES = 1 << 16  # The most that a value has.
KEYS_PER_VALUE = _PIECES**2


def as_row(key: int, data: Any) -> pa.RecordBatch:
    """A cell as Spark takes it, without a copy."""
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    column = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pa.record_batch({"key": pa.array([key], pa.int64()), "data": column})


def cells_in(partition: Partition) -> Iterator[Cell]:
    """The cells of some rows, unless one holds an earlier stage's `UserError`."""
    for rows in partition:
        for key, data in zip(rows["key"].to_pylist(), rows["data"], strict=True):
            if key == FAILED:
                raise UserError(data.as_py().decode())
            yield key, data.as_buffer()


def pack(number: int, value: object) -> Iterator[Cell]:
    """A numbered value of any size, as small cells. A key is (number, pieces, piece)."""
    pickled = pa.py_buffer(pickle.dumps(value, protocol=5))
    pieces = [pickled[at : at + _PIECE_BYTES] for at in range(0, len(pickled), _PIECE_BYTES)]
    pieces.append(zlib.crc32(pickled).to_bytes(4))
    return enumerate(pieces, start=number * KEYS_PER_VALUE + len(pieces) * _PIECES)


def unpack(cells: Iterable[Cell]) -> Iterator[Any]:
    """The values that were packed, each as soon as it is whole. Cells may come in any order."""
    files: dict[int, IO[bytes]] = defaultdict(partial(SpooledTemporaryFile, _PIECE_BYTES))
    checksums: dict[int, int] = {}
    arrived: Counter[int] = Counter()
    for key, data in cells:
        number, place = divmod(key, KEYS_PER_VALUE)
        pieces, piece = divmod(place, _PIECES)
        if piece == pieces - 1:
            checksums[number] = int.from_bytes(data)
        else:
            files[number].seek(piece * _PIECE_BYTES)
            files[number].write(data)
        arrived[number] += 1
        if arrived[number] == pieces:
            with files.pop(number) as file:  # So that a large value is never in memory twice.
                yield _load(file, checksums[number])


def _load(file: IO[bytes], checksum: int) -> Any:
    """Check and load a value. After a lost executor, its pieces may be from two attempts."""
    file.seek(0)
    actual = 0
    while block := file.read(_PIECE_BYTES):
        actual = zlib.crc32(block, actual)
    if actual != checksum:
        raise OSError(LOST_RESULT)
    file.seek(0)
    return pickle.load(file)
