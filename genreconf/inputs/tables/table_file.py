"""Table files, which may be compressed or inside a ZIP file."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, ClassVar

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.litter import is_hidden
from genreconf.inputs.tables.base import BATCH_BYTES, ColumnRequest
from genreconf.inputs.zips import open_zip
from genreconf.locations import Location

MAX_UNPACKED = 4 << 30  # For formats that cannot be read as a stream.
CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4", "br": "brotli"}

_USUAL_COMPRESSION = 4
_SPARK_PART = re.compile(r"part-\d+-")


@dataclass(frozen=True)
class TableFile:
    """The bytes of one table: a file, which may be compressed, or a `member` of a ZIP file."""

    place: Location
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.place} ({self.member})" if self.member else str(self.place)

    @property
    def name(self) -> str:
        """The file's name once it is unpacked."""
        name = self.member or self.place.name
        return name.rpartition(".")[0] if self._codec else name

    @property
    def is_packed(self) -> bool:
        """Whether the file is compressed or in a ZIP file."""
        return bool(self.member or self._codec)

    @property
    def size(self) -> int:
        """The approximate unpacked size in bytes."""
        return (self.place.info().size or 0) * (_USUAL_COMPRESSION if self.is_packed else 1)

    @property
    def is_spark_part(self) -> bool:
        """Whether the file is named as Spark names the files of a folder that it writes."""
        return bool(_SPARK_PART.match(self.name))

    @property
    def _codec(self) -> str | None:
        return CODECS.get(suffix(self.place.name))

    @contextmanager
    def streamed(self) -> Iterator[IO[bytes]]:
        """Open the file for sequential reading."""
        if self.member:
            with open_zip(self.place) as archive, archive.open(self.member) as stream:
                yield stream
        else:
            with pa.input_stream(self.place.open(), self._codec) as stream:
                yield stream

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Open the file for random access. A packed file is unpacked to a temporary file."""
        if not self.is_packed:
            with self.place.open() as file:
                yield file
            return
        with self.streamed() as stream, tempfile.TemporaryFile() as copy:
            while block := stream.read(BATCH_BYTES):
                copy.write(block)
                require_unpackable(self, copy.tell())
            copy.seek(0)
            yield copy


@dataclass(frozen=True)
class FileTable:
    """The base of tables that are read from a whole file.

    `positions` gives the index of each wanted column among the file's columns.
    """

    file: TableFile
    wanted: ColumnRequest
    positions: dict[str, int]

    cheap: ClassVar[bool] = False

    @property
    def size(self) -> int:
        """The approximate size of the rows in bytes."""
        return self.file.size

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the file has."""
        return list(self.positions)


def suffix(name: str) -> str:
    """What follows a name's last dot, in lower case."""
    return name.lower().rpartition(".")[2] if "." in name else ""


def zip_members(place: Location) -> list[str]:
    """The names of the files in a ZIP file."""
    with open_zip(place) as archive:
        return [name for name in archive.members if not is_hidden(name)]


def require_unpackable(file: TableFile, size: int) -> None:
    """Refuse a file that unpacks to more than the limit."""
    if size > MAX_UNPACKED:
        raise UserError(f"{file} unpacks to over {MAX_UNPACKED >> 30} GB. Save it as CSV.")
