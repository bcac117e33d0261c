"""The input of `featurise`, which parses only the documents that are new or have changed."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import with_columns
from genreconf.engines.choice import open_engine
from genreconf.inputs.collection import (
    Collection,
    columns_for,
    open_collection,
    read_tables_on,
    with_optional,
)
from genreconf.inputs.documents.folder import (
    CATALOGUE,
    FINDINGS,
    PREVIEWS,
    Document,
    Documents,
    document_columns,
)
from genreconf.inputs.documents.inventory import list_documents, with_checksums
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.files import find_inputs
from genreconf.inputs.records import ColumnMapping
from genreconf.inputs.tables.base import REJECTED, STAMP, ColumnRequest, Table
from genreconf.inputs.tables.formats import open_tables
from genreconf.locations import Location, table_named
from genreconf.records import Record
from genreconf.settings import Settings

log = logging.getLogger(__name__)

_VERSION = "version"  # A document's id and stamp.
_WORTH_RETRYING = ("timed_out", "parser_crashed", "unreadable_file")


def open_incrementally(
    settings: Settings, stored: Sequence[Location]
) -> AbstractContextManager[Collection]:
    """The input, with every column that is worth storing. `stored` is an earlier result."""
    columns = with_optional(columns_for(settings, labelled=True), PREVIEWS | CATALOGUE)
    if not settings.label:
        columns = with_optional(columns, {Record.label.name: "label"})
    if not table_named(settings.inputs[0]):
        files, documents = find_inputs(settings.inputs, columns.wanted(settings.encoding))
        if not files:
            columns = with_optional(columns, FINDINGS | {Record.stamp.name: STAMP})
            return _open_documents(settings, columns, documents, stored)
    return open_collection(settings, columns)


@contextmanager
def _open_documents(
    settings: Settings,
    columns: ColumnMapping,
    files: Sequence[Document],
    stored: Sequence[Location],
) -> Iterator[Collection]:
    """The stored rows of the documents that have not changed, and then the other documents."""
    wanted, reading = columns.wanted(settings.encoding), Reading(ocr=settings.ocr)
    document_columns(wanted)  # A missing column is reported before an engine starts.
    checksums = _stored_checksums(stored)
    with open_engine(settings) as engine:
        documents = [
            _with_checksum(document, checksums.get(_version_of(document, reading)))
            for document in list_documents(engine, files)
        ]
        unchanged, changed = {}, []
        for document in with_checksums(engine, documents):
            if (version := _version_of(document, reading)) in checksums:
                unchanged[version] = document
            else:
                changed.append(document)
        log.info("Parsing %d new or changed files; %d are unchanged", len(changed), len(unchanged))
        pieces: list[Table] = []
        if unchanged:
            current = _current_columns(unchanged)
            pieces += [_Unchanged(piece, current) for piece in open_tables(stored, wanted)]
        pieces += Documents.open(engine, changed, wanted, reading)
        yield read_tables_on(engine, pieces, columns)


def _version_of(document: Document, reading: Reading) -> str:
    return f"{document.id}\0{document.stamp_under(reading)}"


def _with_checksum(document: Document, checksum: tuple[str, int] | None) -> Document:
    if checksum is None:
        return document
    return document._replace(member=document.member._replace(checksum=checksum))


def _stored_checksums(stored: Sequence[Location]) -> dict[str, tuple[str, int] | None]:
    """The versions that need no parsing. A rejected row's checksum may be its container's."""
    names = Record.id.name, STAMP, CATALOGUE[Record.sha256.name], CATALOGUE[Record.bytes.name]
    checksums = {}
    for piece in open_tables(stored, ColumnRequest({}, names)):
        for batch in piece.batches() if set(names) <= set(piece.columns) else ():
            for row in batch.select([*names, REJECTED]).to_pylist():
                id, stamp, sha256, size, reason = row.values()
                if reason not in _WORTH_RETRYING:
                    checksums[f"{id}\0{stamp}"] = None if reason else (sha256, int(size))
    return checksums


def _current_columns(unchanged: dict[str, Document]) -> pa.RecordBatch:
    """The columns that can change while a file does not: a folder moves, or a duplicate arrives."""
    documents = unchanged.values()
    columns = {
        _VERSION: list(unchanged),
        PREVIEWS[Record.link.name]: [document.link for document in documents],
        CATALOGUE[Record.duplicate_of.name]: [document.duplicate_of for document in documents],
    }
    return pa.record_batch(
        {name: pa.array(values, pa.string()) for name, values in columns.items()}
    )


@dataclass(frozen=True)
class _Unchanged:
    """The rows of a stored table whose version is in `current`, updated with its other columns."""

    table: Table
    current: pa.RecordBatch

    cheap: ClassVar[bool] = True

    @property
    def size(self) -> int:
        return self.table.size

    @property
    def columns(self) -> Sequence[str]:
        return self.table.columns

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self.table.batches():
            versions = pc.binary_join_element_wise(Record(batch).id, batch[STAMP], "\0")
            matches = pc.index_in(versions, self.current[_VERSION])
            updates = self.current.drop_columns(_VERSION).take(matches)
            columns = dict(zip(updates.schema.names, updates.columns, strict=True))
            yield with_columns(batch, **columns).filter(matches.is_valid())
