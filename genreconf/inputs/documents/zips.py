"""The members of ZIP archives, within limits of number, size and nesting."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any, NamedTuple

from genreconf.inputs.documents.base import KINDS, MAX_BYTES
from genreconf.locations import Location

MAX_MEMBERS = 100_000  # In an archive and all those inside it.
MAX_DEPTH = 3
MAX_RATIO = 200  # All members together may have MAX_BYTES, and this many times the archive's size.

_MAX_DIRECTORY = 32 << 20  # Bytes. An archive's list of members is read into memory whole.
_PACKAGE_MARKS = ("[Content_Types].xml", "mimetype")  # Of ZIPs that are one document.
_BOUNDED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # Python unpacks others without a limit.
_ENCRYPTED = 1  # A bit of a member's flags.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)


class Member(NamedTuple):
    """A file's name in each archive on the way to it, and why it cannot be read, if so."""

    names: tuple[str, ...] = ()
    fault: str | None = None


class _PastLimitsError(Exception):
    pass


def members_of(place: Location, size: int, version: str) -> list[Member]:
    """The files in an archive. Any other file, and a refused archive, is its own only member."""
    if extension(place.name) in KINDS:  # Opening every file to look would hold up the start.
        return [Member()]
    try:
        return list(_Walk(place, version, MAX_BYTES + MAX_RATIO * size).members(()))
    except _PastLimitsError:
        return [Member(fault="too_large")]
    except OSError:
        return [Member(fault="unreadable_file")]


def names_in(place: Location) -> list[str]:
    """What an archive lists, or nothing if it is damaged or past the limits."""
    try:
        return zipfile.ZipFile(_Guarded(_open(place))).namelist()
    except (*_DAMAGE, OSError, _PastLimitsError):
        return []


def copy_out(place: Location, version: str, names: tuple[str, ...], target: IO[bytes]) -> None:
    """Write a file or a member. Raises `zipfile.BadZipFile` if it cannot be unpacked."""
    try:
        if names:
            archive = _archive(place, version, names[:-1])
            if fault := _fault(archive, archive.getinfo(names[-1])):
                raise zipfile.BadZipFile(fault)
        with archive.open(names[-1]) if names else _open(place) as source:
            shutil.copyfileobj(source, target, 1 << 20)
    except (*_DAMAGE, KeyError) as error:
        raise zipfile.BadZipFile(str(error)) from None
    target.flush()


def extension(name: str) -> str:
    """In lower case, or nothing."""
    stem, _, ending = name.rpartition("/")[2].rpartition(".")
    return ending.lower() if stem else ""


class _Walk:
    """Goes through an archive and those inside it, counting down what it may still hold."""

    def __init__(self, place: Location, version: str, most_bytes: int) -> None:
        self._place, self._version = place, version
        self._bytes_left, self._members_left = most_bytes, MAX_MEMBERS

    def members(self, names: tuple[str, ...]) -> Iterator[Member]:
        is_named = extension(names[-1] if names else self._place.name) == "zip"
        try:
            archive = _archive(self._place, self._version, names)
        except _DAMAGE:
            yield Member(names, "damaged_file" if is_named else None)
            return
        if not is_named and any(mark in archive.namelist() for mark in _PACKAGE_MARKS):
            yield Member(names)
            return
        files = [info for info in archive.infolist() if not info.filename.endswith("/")]
        self._members_left -= len(files)
        self._bytes_left -= sum(min(info.file_size, MAX_BYTES) for info in files)
        if self._members_left < 0 or self._bytes_left < 0:
            raise _PastLimitsError
        if not files:
            yield Member(names, "empty_file")
        for info in files:
            inner, fault = (*names, info.filename), _fault(archive, info)
            if fault or extension(info.filename) != "zip":
                yield Member(inner, fault)
            elif len(inner) >= MAX_DEPTH:
                yield Member(inner, "too_deep")
            else:
                yield from self.members(inner)


def _fault(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> str | None:
    if info.flag_bits & _ENCRYPTED:
        return "locked_file"
    if info.file_size > MAX_BYTES:
        return "too_large"
    if info.compress_type not in _BOUNDED:
        return "unsupported_format"
    return None if archive.getinfo(info.filename) is info else "repeated_name"


@lru_cache(maxsize=2 * MAX_DEPTH)
def _archive(place: Location, version: str, names: tuple[str, ...]) -> zipfile.ZipFile:
    """Kept open, since its members are read one by one. `version` changes when the file does."""
    if not names:
        return zipfile.ZipFile(_Guarded(_open(place)))
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    guarded = _Guarded(copy)
    copy_out(place, version, names, copy)
    return zipfile.ZipFile(guarded)


def _open(place: Location) -> IO[bytes]:
    return place.open() if place.root else open(place.path, "rb")


class _Guarded:
    """A file that refuses one huge read, as of an endless list of members, and closes itself."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_DIRECTORY:
            raise _PastLimitsError
        return self._file.read(size) if size >= 0 else self._file.read()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __del__(self) -> None:
        self._file.close()
