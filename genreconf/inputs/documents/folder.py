"""Folders of PDFs, page images and text files, as tables."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import pyarrow as pa
from pyarrow.fs import FileInfo

from genreconf.inputs.documents import parser_pool
from genreconf.inputs.tables.base import IMAGE, REJECTED, STAMP, Wanted, batch_of
from genreconf.locations import Location

KINDS = {
    "pdf": "pdf",
    **dict.fromkeys(("png", "jpg", "jpeg", "tif", "tiff"), "image"),
    "txt": "text",
    **dict.fromkeys(("doc", "docx", "odt", "rtf", "ppt", "pptx", "odp", "epub", "djvu"), ""),
}
"""By extension. Those without a kind are documents, but are rejected as `unsupported_format`."""

FILES_PER_PIECE = 16
PARSER_VERSION = 1  # Raise it when parsing changes, so that `featurise` parses again.

_COLUMNS = ("id", "label", "text", IMAGE, STAMP, REJECTED)

# What macOS, Windows, Office, version control and genreconf leave beside the user's files.
_LITTER = re.compile(
    r"(^|/)(\.DS_Store|\._[^/]*|Icon\r|Thumbs\.db|ehthumbs\.db|desktop\.ini|~\$[^/]*"
    r"|\.~lock\.[^/]*#|\.directory|\.localized|\.genreconf|\.[^/]*\.crc|_SUCCESS)$"
    r"|(^|/)(__MACOSX|\.AppleDouble|\.Spotlight-V100|\.fseventsd|\.Trash[^/]*|\$RECYCLE\.BIN"
    r"|System Volume Information|\.git|\.svn)/",
    re.IGNORECASE,
)


def is_litter(path: str) -> bool:
    """Whether a path below a folder of documents is a program's leaving, and no document."""
    return bool(_LITTER.search(path))


class Document(NamedTuple):
    """A file, its path below INPUT, and a stamp that changes whenever the file does."""

    place: Location
    id: str
    stamp: str

    @classmethod
    def of(cls, place: Location, info: FileInfo, root: Location, encoding: str) -> "Document":
        """A file in or below `root`."""
        stamp = f"{PARSER_VERSION}:{encoding}:{info.size}:{info.mtime_ns}"
        return cls(place, place.path.removeprefix(root.path).lstrip("/"), stamp)


@dataclass(frozen=True)
class Documents:
    """Some files as rows. `places` gives each wanted column's place in `_COLUMNS`."""

    files: tuple[Document, ...]
    places: dict[str, int]
    encoding: str

    cheap: ClassVar[bool] = False

    @classmethod
    def open(cls, files: Sequence[Document], wanted: Wanted) -> list["Documents"]:
        """Divide files into pieces."""
        places = wanted.find(_COLUMNS, "A folder of documents")
        starts = range(0, len(files), FILES_PER_PIECE)
        return [
            cls(tuple(files[at : at + FILES_PER_PIECE]), places, wanted.encoding) for at in starts
        ]

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that documents have."""
        return list(self.places)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """One row for each file. Its first folder is its label."""
        rows = []
        for file in self.files:
            text, image, reason = self._parse(file.place)
            label = re.match("([^/]*)/|", file.id)[1]  # type: ignore[index]
            rows.append((file.id, label, text, image, file.stamp, reason))
        columns = {
            name: pa.array([row[at] for row in rows], pa.binary() if name == IMAGE else pa.string())
            for name, at in self.places.items()
        }
        yield batch_of(columns, len(rows))

    def _parse(self, place: Location) -> parser_pool.Parsed:
        kind = KINDS.get(place.name.lower().rpartition(".")[2])
        if not kind:
            return None, None, "unsupported_format"
        if not place.root:
            return parser_pool.parse(place.path, kind, self.encoding)
        with tempfile.NamedTemporaryFile() as copy, place.open() as source:
            shutil.copyfileobj(source, copy, 4 << 20)
            copy.flush()
            return parser_pool.parse(copy.name, kind, self.encoding)
