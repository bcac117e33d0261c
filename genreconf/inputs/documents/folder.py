"""Documents as tables, with a row for each file and for each member of a container."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeAlias
from urllib.parse import quote

import pyarrow as pa
from pyarrow.fs import FileInfo

from genreconf.engines.base import Engine
from genreconf.inputs.documents import parser_pool
from genreconf.inputs.documents.base import File, Parsed
from genreconf.inputs.documents.containers import DAMAGE, Address, Member
from genreconf.inputs.documents.headings import genre_of
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.documents.workers import BYTES_PER_DOCUMENT, in_pieces, map_on
from genreconf.inputs.file_names import readable
from genreconf.inputs.tables.base import (
    BINARY,
    IMAGE,
    REJECTED,
    STAMP,
    THUMBNAIL,
    ColumnRequest,
    batch_of,
)
from genreconf.locations import Location
from genreconf.records import FILE_FACTS, Record

# The columns that only documents have, by role. Models use the findings, review sheets show the
# previews, and the catalogue says which file a row is about.
FINDINGS = {
    c.name: f"_{c.name}" for c in (Record.evidence, Record.caution, Record.cover, Record.leaves)
}
PREVIEWS = {Record.link.name: "_link", Record.thumbnail.name: THUMBNAIL}
CATALOGUE = {c.name: f"_{c.name}" for c in (*FILE_FACTS, Record.filing_name)}

_OTHER_COLUMNS = {"id": "id", "label": "label", "stamp": STAMP, "text": "text", "image": IMAGE}
_COLUMNS = _OTHER_COLUMNS | FINDINGS | PREVIEWS | CATALOGUE | {"reason": REJECTED}

# The parsed content of duplicates waits in memory. Past this many bytes, copies are parsed again.
_MAX_SHARED_BYTES = 256 << 20
_NOT_OF_THAT_FORMAT = ("wrong_format", "empty_file", "unreadable_file")

_ContentKey: TypeAlias = tuple[str, str, str | None]


class Document(NamedTuple):
    """A file, or a member of one.

    Attributes:
        folder: The first folder in its path, which names its genre.
        file_size: The size of the file at `place`.
        stamp: Text that changes whenever that file does.
        duplicate_of: The id of another document with the same bytes.
    """

    place: Location
    id: str
    folder: str | None
    file_size: int
    stamp: str
    member: Member = Member()
    duplicate_of: str | None = None

    @classmethod
    def of(cls, place: Location, info: FileInfo, root: Location, encoding: str) -> "Document":
        """A file in or below `root`. Its path from there is its id."""
        id = readable(place.path.removeprefix(root.path).lstrip("/"))
        stamp = f"{encoding}:{info.size}:{info.mtime_ns}"
        return cls(place, id, first_folder(id), info.size or 0, stamp)

    @property
    def label(self) -> str | None:
        """Its genre. The folder of a mail says nothing about the genre of an attachment."""
        return genre_of(self.folder) if self.folder and not self.member.is_attached else None

    @property
    def address(self) -> Address:
        """Where its bytes are. A member that cannot be unpacked has its container's address."""
        return Address(self.place, self.stamp, self.member.keys)

    @property
    def is_unpacked(self) -> bool:
        """Whether its address leads to the document itself, and not to its container."""
        return len(self.member.keys) == len(self.member.names)

    @property
    def filing_name(self) -> str:
        """The document's id, or its container's if the document cannot be unpacked."""
        if self.is_unpacked:
            return self.id
        return self.id.rsplit("/", self.member.names[-1].count("/") + 1)[0]

    @property
    def link(self) -> str:
        """The file's URI. A member's keys follow, each after a `#`."""
        uri = str(self.place) if self.place.root else f"file://{self.place.path}"
        keys = (quote(key, errors="surrogateescape") for key in self.member.keys)
        return "#".join([quote(uri, safe=":/", errors="surrogateescape"), *keys])

    @property
    def content_key(self) -> _ContentKey | None:
        """Documents with equal keys are parsed alike. One that is rejected unread has no key."""
        if self.member.fault or not self.member.checksum:
            return None
        return self.member.checksum[0], self.address.extension, self.member.encoding

    def stamp_under(self, reading: Reading) -> str:
        """Text that changes whenever its parsed content could."""
        return f"{reading}:{self.stamp}"


def first_folder(path: str) -> str | None:
    """The first part of a path, unless that is the file's own name."""
    return path.partition("/")[0] if "/" in path else None


def document_columns(wanted: ColumnRequest) -> dict[str, str]:
    """The role of each wanted column. A required column that documents lack is an error."""
    places, roles = wanted.find(list(_COLUMNS.values()), "A folder of documents"), list(_COLUMNS)
    return {name: roles[place] for name, place in places.items()}


@dataclass(frozen=True)
class Documents:
    """Some documents as a table.

    Attributes:
        roles: The role of each wanted column.
        options: How to read a file, whatever its path and extension.
        shared: The parsed content of those documents that have duplicates.
    """

    documents: tuple[Document, ...]
    roles: dict[str, str]
    options: File
    shared: dict[_ContentKey | None, Parsed]

    cheap: ClassVar[bool] = False

    @classmethod
    def open(
        cls,
        engine: Engine,
        documents: Sequence[Document],
        wanted: ColumnRequest,
        reading: Reading,
        with_leaves: bool = True,
    ) -> list["Documents"]:
        """Divide documents into pieces. Content that occurs more than once is parsed here, once."""
        roles = document_columns(wanted)
        options = File("", "", wanted.encoding, reading, THUMBNAIL in roles, with_leaves)
        shared = _parse_repeated(engine, documents, options)
        tables = []
        for piece in in_pieces(documents):
            keys = shared.keys() & {document.content_key for document in piece}
            tables.append(cls(piece, roles, options, {key: shared[key] for key in keys}))
        return tables

    @property
    def size(self) -> int:
        """The bytes of a table that would be about as much work."""
        return len(self.documents) * BYTES_PER_DOCUMENT

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that documents have."""
        return list(self.roles)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """One row for each document."""
        rows = [self._row(document) for document in self.documents]
        columns = {
            name: pa.array([row[role] for row in rows], pa.binary() if name in BINARY else None)
            for name, role in self.roles.items()
        }
        yield batch_of(columns, len(rows))

    def _row(self, document: Document) -> dict[str, Any]:
        parsed = self.shared.get(document.content_key) or _parse(self.options, document)
        sha256, size = document.member.checksum or (None, None)
        if not parsed.format and parsed.reason not in _NOT_OF_THAT_FORMAT:
            parsed = parsed._replace(format=document.address.extension or None)
        return parsed._asdict() | {
            Record.id.name: document.id,
            Record.label.name: document.label,
            Record.stamp.name: document.stamp_under(self.options.reading),
            Record.link.name: document.link,
            Record.sha256.name: sha256,
            Record.bytes.name: size,
            Record.duplicate_of.name: document.duplicate_of,
            Record.filing_name.name: document.filing_name,
        }


def _parse_repeated(
    engine: Engine, documents: Sequence[Document], options: File
) -> dict[_ContentKey | None, Parsed]:
    seen, repeated = set(), {}
    for document in documents:
        if (key := document.content_key) and key in seen:
            repeated[key] = document
        seen.add(key)
    shared: dict[_ContentKey | None, Parsed] = {}
    bytes_left = _MAX_SHARED_BYTES
    contents = map_on(engine, partial(_parse, options), list(repeated.values()))
    for key, parsed in zip(repeated, contents, strict=True):
        shared[key] = parsed
        bytes_left -= sum(len(value) for value in parsed if isinstance(value, str | bytes))
        if bytes_left < 0:
            break
    return shared


def _parse(options: File, document: Document) -> Parsed:
    address, member = document.address, document.member
    if member.fault:
        return Parsed(reason=member.fault)
    file = options._replace(
        extension=address.extension, encoding=member.encoding or options.encoding
    )
    if not address.place.root and not address.keys:
        return parser_pool.parse(file._replace(path=address.place.path))
    with tempfile.NamedTemporaryFile() as copy:
        try:
            copy.writelines(address.blocks())
            copy.flush()
        except DAMAGE:
            return Parsed(reason="damaged_file")
        except OSError:
            return Parsed(reason="unreadable_file")
        return parser_pool.parse(file._replace(path=copy.name))
