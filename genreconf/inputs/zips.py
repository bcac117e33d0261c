"""ZIP archives, of tables or of documents."""

import datetime
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from genreconf.errors import UserError
from genreconf.inputs.file_names import made_distinct, readable
from genreconf.locations import Location

_MAX_DIRECTORY = 32 << 20  # Bytes. An archive's list of members is read into memory whole.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # Python unpacks others at once.
_ENCRYPTED, _UTF_8 = 0x1, 0x800  # Bits of a member's flags.
_UNIX = 3  # The system that made a member.
_UNIX_TIME, _UNICODE_NAME = 0x5455, 0x7075  # Info-ZIP's extra fields, as in APPNOTE.TXT, 4.6.
_FAULTS = {"locked_file": "it needs a password", "unsupported_format": "it uses an unusual method"}


class TooLargeError(zipfile.BadZipFile):
    """An archive is past a limit."""


DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)
"""What reading a damaged archive raises."""


class Zip:
    """An open archive. `members` has its files, under the names that their authors gave them."""

    def __init__(self, file: IO[bytes]) -> None:
        guarded = _LimitedReads(file)
        self._archive = zipfile.ZipFile(guarded)
        guarded.is_limited = False
        files = [info for info in self._archive.infolist() if not info.filename.endswith("/")]
        self.members = dict(zip(made_distinct(map(_name_of, files)), files, strict=True))

    def fault(self, name: str) -> str | None:
        """The reason why a member cannot be unpacked, if there is one."""
        info = self.members[name]
        if info.flag_bits & _ENCRYPTED:
            return "locked_file"
        return None if info.compress_type in _BOUNDED_METHODS else "unsupported_format"

    def open(self, name: str) -> IO[bytes]:
        """A member, for reading from start to end."""
        if fault := self.fault(name):
            raise zipfile.BadZipFile(_FAULTS[fault])
        return self._archive.open(self.members[name])

    def modified(self, name: str) -> float | None:
        """When a member was last changed, in seconds since 1970. ZIP's usual time is local."""
        info = self.members[name]
        exact = _extra_field(info, _UNIX_TIME)
        if len(exact) >= 5 and exact[0] & 1:
            return int.from_bytes(exact[1:5], "little", signed=True)
        try:
            return datetime.datetime(*info.date_time).timestamp()
        except ValueError:
            return None


@contextmanager
def open_zip(place: Location) -> Iterator[Zip]:
    """An archive of tables. Damage that shows while it is open stops the command."""
    try:
        with place.open() as file:
            yield Zip(file)
    except UnicodeError:  # The reader of the table has a better message for this.
        raise
    except DAMAGE as error:
        raise UserError(f"Cannot unpack {place}: {error}. Unpack it yourself.") from None


def names_in(place: Location) -> list[str]:
    """The files that an archive lists, or nothing if it cannot be read."""
    with suppress(*DAMAGE, OSError), place.open() as file:
        return list(Zip(file).members)
    return []


def _name_of(info: zipfile.ZipInfo) -> str:
    """Many programs write names in UTF-8 and do not say so, and Python then takes them as cp437."""
    if info.flag_bits & _UTF_8:
        return info.filename
    stored = info.orig_filename.encode("cp437")
    stated = _extra_field(info, _UNICODE_NAME)
    if stated[1:5] == struct.pack("<I", zlib.crc32(stored)):
        stored = stated[5:]
    try:
        return stored.decode()
    except UnicodeError:
        is_unix = info.create_system == _UNIX
        return readable(stored.decode(errors="surrogateescape")) if is_unix else info.filename


def _extra_field(info: zipfile.ZipInfo, wanted_tag: int) -> bytes:
    start = 0
    while start + 4 <= len(info.extra):
        tag, size = struct.unpack_from("<HH", info.extra, start)
        if tag == wanted_tag:
            return info.extra[start + 4 : start + 4 + size]
        start += 4 + size
    return b""


class _LimitedReads:
    """A file that refuses one huge read, such as that of an endless list of members."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.is_limited = file, True

    def read(self, size: int = -1) -> bytes:
        if self.is_limited and size > _MAX_DIRECTORY:
            raise TooLargeError("it lists too many files")
        return self._file.read(size) if size >= 0 else self._file.read()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
