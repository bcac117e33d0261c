"""Checksums of files, and of rows that are in no file."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from genreconf.engines.base import Engine
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.inputs.documents.workers import map_on
from genreconf.locations import Location
from genreconf.threads import ordered_map

_BLOCK_BYTES = 4 << 20
_READERS = 8  # Threads. An object store is slow to start on each file.
_MAX_DRIVER_BYTES = 64 << 20  # For less than this, a Spark job costs more than it saves.
_MAX_DRIVER_FILES = 64


class Checksum(NamedTuple):
    """The name of a file or document, and the SHA-256 of its bytes."""

    name: str
    sha256: str


def sha256_of(files: Sequence[Location]) -> list[str]:
    """Each file's SHA-256, read by this process."""
    return list(ordered_map(_sha256, files, _READERS))


def file_checksums(files: Sequence[Location], engine: Engine | None = None) -> list[Checksum]:
    """Each file's checksum. The workers of any engine read the files, unless these are small."""
    if engine and not _are_small(files):
        hashes = list(map_on(engine, _sha256, files))
    else:
        hashes = sha256_of(files)
    return list(map(Checksum, map(str, files), hashes))


class RowsChecksum:
    """A 64-bit checksum of some columns. The order of the rows plays no part."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns, self._total = columns, 0

    def add(self, batch: pa.RecordBatch) -> None:
        """Add more rows."""
        cells = (batch[name] for name in self._columns)
        texts = (cell if cell.type == pa.binary() else cell.cast(pa.string()) for cell in cells)
        self._total += int(combine_keys(map(verbatim_keys, texts)).sum(dtype=np.uint64))

    def merge(self, other: Self) -> Self:
        """Add the checksum of other rows."""
        self._total += other._total
        return self

    def __str__(self) -> str:
        return f"{self._total % 2**64:016x}"


def _are_small(files: Sequence[Location]) -> bool:
    sizes = (file.info().size for file in files)
    return len(files) <= _MAX_DRIVER_FILES and sum(sizes) <= _MAX_DRIVER_BYTES


def _sha256(file: Location) -> str:
    sha256 = hashlib.sha256()
    with file.open() as stream:
        while block := stream.read(_BLOCK_BYTES):
            sha256.update(block)
    return sha256.hexdigest()
