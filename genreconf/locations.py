"""Files and folders by path or URI, on any file system that Arrow reaches."""

import os
import posixpath
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import pyarrow as pa
from pyarrow import fs

from genreconf.errors import UserError

_URI = re.compile(r"(?P<root>[a-z][a-z0-9]+://[^/?]*)(?P<path>[^?]*)(?P<query>\?.*)?")


@dataclass(frozen=True, order=True)
class Location:
    """A path within a file system. `root` is a URI of that system, or empty for the local one."""

    path: str
    root: str = ""

    @classmethod
    def of(cls, location: str) -> Self:
        """From a path, or from a URI such as s3://bucket/key or hdfs://host/path."""
        uri = _URI.fullmatch(location)
        if not uri or uri["root"] == "file://":
            return cls(os.path.abspath(os.path.expanduser(uri["path"] if uri else location)))
        root = re.sub("^s3[an]:", "s3:", uri["root"]) + (uri["query"] or "")
        return cls((_connect(root)[1] + uri["path"]).rstrip("/"), root)

    def __str__(self) -> str:
        if not self.root:
            return self.path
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

    def info(self) -> fs.FileInfo:
        """Type, size and time."""
        return self.files.get_file_info(self.path)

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
        found = self.files.get_file_info(fs.FileSelector(self.path, recursive=recursive))
        found.sort(key=lambda info: info.path)
        return [(replace(self, path=info.path), info) for info in found]

    def open(self) -> pa.NativeFile:
        """For reading at any position."""
        return self.files.open_input_file(self.path)

    def read(self) -> bytes:
        """The whole file."""
        with self.open() as file:
            return bytes(file.read())


@cache
def _connect(root: str) -> tuple[fs.FileSystem, str]:
    """A file system, and the prefix that its paths have, such as the bucket."""
    if not root:
        return fs.LocalFileSystem(), ""
    try:
        files, prefix = fs.FileSystem.from_uri(root)
    except (OSError, pa.ArrowException) as error:
        scheme = root.partition(":")[0]
        raise UserError(f"Cannot reach the {scheme} file system: {error}") from None
    return files, prefix.rstrip("/")
