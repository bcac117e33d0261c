"""Folders of documents, as tables with a row for each file and for each member of an archive."""

import os
import posixpath
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple
from urllib.parse import quote

import pyarrow as pa
from pyarrow.fs import FileInfo

from genreconf.inputs.documents import parser_pool, zips
from genreconf.inputs.documents.base import File, Parsed
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.tables.base import BINARY, IMAGE, REJECTED, STAMP, THUMBNAIL, Wanted, batch_of
from genreconf.locations import Location

FILES_PER_PIECE = 16
_BYTES_PER_DOCUMENT = 8 << 20
_FEWEST_PIECES = 32  # A few scans are much work, which large pieces would share out unevenly.

# The columns that only documents have, by role. Models use the first kind, and people the second.
FINDINGS = {"evidence": "_evidence", "caution": "_caution", "cover": "_cover"}
PREVIEWS = {"link": "_link", "thumbnail": THUMBNAIL}

_PARSED = ("text", IMAGE, *FINDINGS.values(), THUMBNAIL, REJECTED)  # In the order of `Parsed`.
_COLUMNS = ("id", "label", STAMP, PREVIEWS["link"], *_PARSED)

# A name's bytes that are no UTF-8 come as surrogates. Nearly always they are Latin-1.
_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}

# What macOS, Windows, Office, version control and genreconf leave beside the user's files.
_LITTER = re.compile(
    r"(^|/)(\.DS_Store|\._[^/]*|Icon\r|Thumbs\.db|ehthumbs\.db|desktop\.ini|~\$[^/]*"
    r"|\.~lock\.[^/]*#|\.directory|\.localized|\.([^/]*\.)?(genreconf|crc)|_SUCCESS)$"
    r"|(^|/)(__MACOSX|\.AppleDouble|\.Spotlight-V100|\.fseventsd|\.Trash[^/]*|\$RECYCLE\.BIN"
    r"|System Volume Information|\.git|\.svn)/",
    re.IGNORECASE,
)


def is_litter(path: str) -> bool:
    """Whether a path below a folder of documents is a program's leaving, and no document."""
    return bool(_LITTER.search(path))


class Document(NamedTuple):
    """A file or a member of one, with a stamp that changes whenever the file does."""

    place: Location
    id: str
    label: str | None
    size: int
    stamp: str
    member: zips.Member = zips.Member()

    @classmethod
    def of(cls, place: Location, info: FileInfo, root: Location, encoding: str) -> "Document":
        """A file in or below `root`. Its path from there is its id."""
        id = _readable(place.path.removeprefix(root.path).lstrip("/"))
        stamp = f"{encoding}:{info.size}:{info.mtime_ns}"
        return cls(place, id, _first_folder(id), info.size or 0, stamp)

    def stamp_under(self, reading: Reading) -> str:
        """What changes whenever its row could."""
        return f"{reading}:{self.stamp}"

    @property
    def link(self) -> str:
        """The file's URI. A member's names follow, each after a `#`."""
        uri = str(self.place) if self.place.root else f"file://{self.place.path}"
        names = (quote(name, errors="surrogateescape") for name in self.member.names)
        return "#".join([quote(uri, safe=":/", errors="surrogateescape"), *names])


def unpacked(files: Sequence[Document]) -> list[Document]:
    """The files with each archive replaced by its members, and with ids that all differ."""
    if len({file.id for file in files}) < len(files):  # They come from several folders.
        common = posixpath.commonpath([file.place.path.lstrip("/") for file in files])
        paths = (file.place.path.lstrip("/").removeprefix(common).lstrip("/") for file in files)
        files = [
            file._replace(id=_readable(path) or file.id)
            for file, path in zip(files, paths, strict=True)
        ]
    documents, seen = [], Counter[str]()
    for file in files:
        members = zips.members_of(file.place, file.size, file.stamp)
        wanted = [member for member in members if not is_litter("/".join(member.names))]
        for member in wanted or [zips.Member(fault="empty_file")]:
            id = "/".join([file.id, *member.names])
            seen[id] += 1
            if seen[id] > 1:
                stem, ending = os.path.splitext(id)
                id = f"{stem} ({seen[id]}){ending}"
            label = file.label or next(filter(None, map(_first_folder, member.names)), None)
            documents.append(file._replace(id=id, label=label, member=member))
    return documents


def _readable(path: str) -> str:
    """The same text for a name, whatever the locale."""
    stored = path.encode(errors="surrogateescape")
    return stored.decode(errors="surrogateescape").translate(_LATIN_1)


def _first_folder(path: str) -> str | None:
    return path.partition("/")[0] if "/" in path else None


@dataclass(frozen=True)
class Documents:
    """Some documents as rows. `places` gives each wanted column's place in `_COLUMNS`."""

    documents: tuple[Document, ...]
    places: dict[str, int]
    encoding: str
    reading: Reading

    cheap: ClassVar[bool] = False

    @classmethod
    def open(
        cls, documents: Sequence[Document], wanted: Wanted, reading: Reading
    ) -> list["Documents"]:
        """Divide documents into pieces."""
        places = wanted.find(_COLUMNS, "A folder of documents")
        size = min(len(documents) // _FEWEST_PIECES + 1, FILES_PER_PIECE)
        return [
            cls(tuple(documents[at : at + size]), places, wanted.encoding, reading)
            for at in range(0, len(documents), size)
        ]

    @property
    def size(self) -> int:
        """The bytes of a table that would be about as much work."""
        return len(self.documents) * _BYTES_PER_DOCUMENT

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that documents have."""
        return list(self.places)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """One row for each document."""
        rows = [
            (one.id, one.label, one.stamp_under(self.reading), one.link, *self._parse(one))
            for one in self.documents
        ]
        columns = {
            name: pa.array(
                [row[at] for row in rows], pa.binary() if name in BINARY else pa.string()
            )
            for name, at in self.places.items()
        }
        yield batch_of(columns, len(rows))

    def _parse(self, document: Document) -> Parsed:
        place, (names, fault) = document.place, document.member
        if fault:
            return Parsed(reason=fault)
        extension = zips.extension(names[-1] if names else place.name)
        with_thumbnail = THUMBNAIL in self.places
        file = File(place.path, extension, self.encoding, self.reading, with_thumbnail)
        if not place.root and not names:
            return parser_pool.parse(file)
        with tempfile.NamedTemporaryFile() as copy:
            try:
                zips.copy_out(place, document.stamp, names, copy)
            except zipfile.BadZipFile:
                return Parsed(reason="damaged_file")
            except OSError:
                return Parsed(reason="unreadable_file")
            return parser_pool.parse(file._replace(path=copy.name))
