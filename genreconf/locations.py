"""Files and folders by path or URI, on a disk, on HDFS or in a store that Arrow reaches."""

import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Self
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from genreconf.errors import UserError

_TABLE = "table:"
_HADOOP = ("hdfs:", "viewfs:")
_URI = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]+):(//(?P<host>[^/?]*)|(?=/))(?P<path>[^?]*)(?P<query>\?.*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, order=True)
class Location:
    """A path within a file system. `root` is a URI of that system, or empty for the local one.

    Local files are reached through `os`, because Arrow takes only names that are UTF-8.
    """

    path: str
    root: str = ""

    @classmethod
    def of(cls, location: str) -> Self:
        """From a path, or from a URI such as s3://bucket/key or hdfs://host/path."""
        if location.startswith(_TABLE):
            raise UserError(f"A Spark table will not do here. Give a path or a URI for {location}.")
        uri = _URI.fullmatch(location)
        if not uri:
            return cls(os.path.abspath(os.path.expanduser(location)))
        scheme = re.sub("^s3[an]$", "s3", uri["scheme"].lower())
        if scheme == "file" and uri["host"] in (None, "", "localhost"):
            path = uri["path"] if os.path.exists(uri["path"]) else unquote(uri["path"])
            return cls(os.path.abspath(path))
        if scheme == "file" or (not uri["host"] and scheme not in ("hdfs", "viewfs")):
            raise UserError(
                f"Cannot reach {location.partition('?')[0]}. Give a local path, or a URI such as "
                "file:///path, s3://bucket/key or hdfs://host/path."
            )
        root = f"{scheme}://{uri['host'] or ''}{uri['query'] or ''}"
        return cls((_connect(root)[1] + uri["path"]).rstrip("/"), root)

    def __str__(self) -> str:
        if not self.root:
            return _printable(self.path)
        # The query is left out: it can hold credentials, as can the part before an @.
        root = re.sub("//.*@", "//", self.root.partition("?")[0])
        return root + self.path.removeprefix(_connect(self.root)[1])

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.normpath(posixpath.join(self.path, name)))

    @property
    def files(self) -> fs.FileSystem:
        """The file system."""
        return _connect(self.root)[0]

    @property
    def name(self) -> str:
        """The last part of the path."""
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        """The folder that holds this place."""
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def can_rename(self) -> bool:
        """Whether files show while they are written, and move in one step: not in object stores."""
        return not self.root or self.root.startswith(_HADOOP)

    def info(self) -> fs.FileInfo:
        """Type, size and time."""
        if not self.root:
            return _local_info(self.path)
        try:
            return self.files.get_file_info(self.path)
        except OSError:  # A role for `team/*` may list `team/`, but not ask for an object `team`.
            inside = fs.FileSelector(self.path, allow_not_found=True)
            if self.can_rename or not self.files.get_file_info(inside):
                raise
            return fs.FileInfo(self.path, fs.FileType.Directory)

    def exists(self) -> bool:
        """Whether a file or folder is here."""
        return bool(self.info().type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        """Whether a folder is here."""
        return bool(self.info().type == fs.FileType.Directory)

    def listing(self, recursive: bool = False) -> list[tuple[Self, fs.FileInfo]]:
        """What a folder holds, in order of path. Nothing if there is no folder."""
        if not self.is_folder():
            return []
        if self.root:
            infos = self.files.get_file_info(fs.FileSelector(self.path, recursive=recursive))
            by_path = {info.path: info for info in infos}
        else:
            by_path = dict(_local_listing(self.path, recursive))
        return [(replace(self, path=path), by_path[path]) for path in sorted(by_path)]

    def names(self) -> list[str]:
        """The names in a folder, in order. Locally it is quicker than `listing`."""
        if self.root:
            return [place.name for place, _ in self.listing()]
        return sorted(os.listdir(self.path)) if os.path.isdir(self.path) else []

    def resolved(self) -> Self:
        """What a local symbolic link leads to, or else this place."""
        is_link = not self.root and os.path.islink(self.path)
        return replace(self, path=os.path.realpath(self.path)) if is_link else self

    def open(self) -> pa.NativeFile:
        """For reading at any position."""
        if self.root:
            return self.files.open_input_file(self.path)
        return pa.OSFile(os.fsencode(self.path))

    def read(self) -> bytes:
        """The whole file."""
        with self.open() as file:
            return bytes(file.read())

    def create(self) -> pa.NativeFile:
        """For writing, in a folder that exists."""
        if self.root:
            return self.files.open_output_stream(self.path, compression=None)
        return pa.OSFile(os.fsencode(self.path), "wb")

    def sync(self) -> None:
        """Wait until a local file is on its disk."""
        if not self.root:
            with open(self.path, "rb") as file:
                os.fsync(file.fileno())

    def make_folder(self) -> None:
        """Make this folder and those above it, unless they are there.

        An object store needs no folders, and Arrow would ask for rights on the whole bucket.
        """
        if not self.root:
            os.makedirs(self.path, exist_ok=True)
        elif self.can_rename:
            self.files.create_dir(self.path)

    def move(self, target: "Location") -> None:
        """Move within one file system, in place of any file that is there."""
        target.parent.make_folder()
        if self.root:
            self.files.move(self.path, target.path)
        else:
            os.replace(self.path, target.path)

    def delete(self) -> None:
        """Delete a file, or a folder with all that it holds, if it is there."""
        with suppress(FileNotFoundError):
            if not self.root:
                (shutil.rmtree if self.is_folder() else os.remove)(self.path)
            elif self.exists():
                (self.files.delete_dir if self.is_folder() else self.files.delete_file)(self.path)


def table_named(place: str | None) -> str | None:
    """The Spark table that an INPUT or `--out` names, if it does."""
    return place.removeprefix(_TABLE) if place and place.startswith(_TABLE) else None


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _local_info(path: str) -> fs.FileInfo:
    """A link that leads nowhere counts as a file, so that it is not passed over in silence."""
    name = _printable(path)
    if not os.path.lexists(path):
        return fs.FileInfo(name, fs.FileType.NotFound)
    try:
        status = os.stat(path, follow_symlinks=os.path.exists(path))
    except FileNotFoundError:  # Another run has just removed it.
        return fs.FileInfo(name, fs.FileType.NotFound)
    if stat.S_ISDIR(status.st_mode):
        return fs.FileInfo(name, fs.FileType.Directory, mtime_ns=status.st_mtime_ns)
    is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    kind = fs.FileType.File if is_file else fs.FileType.Unknown
    return fs.FileInfo(name, kind, mtime_ns=status.st_mtime_ns, size=status.st_size)


def _local_listing(
    folder: str, recursive: bool, above: tuple[str, ...] = ()
) -> Iterator[tuple[str, fs.FileInfo]]:
    """Links are followed, unless they lead back to a folder `above`."""
    real = os.path.realpath(folder)
    if real in above:
        return
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        info = _local_info(path)
        yield path, info
        if recursive and info.type == fs.FileType.Directory:
            yield from _local_listing(path, recursive, (*above, real))


@cache
def _connect(root: str) -> tuple[fs.FileSystem, str]:
    """A file system, and the prefix that its paths have, such as the bucket."""
    if not root:
        return fs.LocalFileSystem(), ""
    if root.startswith(_HADOOP):
        from genreconf import hdfs

        return hdfs.connect(root), ""
    try:
        files, prefix = fs.FileSystem.from_uri(root)
    except (OSError, ValueError, pa.ArrowException) as error:
        scheme = root.partition(":")[0]
        raise UserError(f"Cannot reach the {scheme} file system: {error}") from None
    return files, prefix.rstrip("/")
