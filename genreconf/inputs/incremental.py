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
from genreconf.inputs.documents.folder import FINDINGS, PREVIEWS, Document, Documents, unpacked
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.files import find_inputs
from genreconf.inputs.records import Columns
from genreconf.inputs.tables.base import REJECTED, STAMP, Table, Wanted
from genreconf.inputs.tables.formats import open_tables
from genreconf.locations import Location, table_named
from genreconf.settings import Settings

log = logging.getLogger(__name__)

_WORTH_RETRYING = ("timed_out", "parser_crashed", "unreadable_file")


def open_incrementally(
    settings: Settings, stored: Sequence[Location]
) -> AbstractContextManager[Collection]:
    """The input, with every column that is worth storing. `stored` is an earlier result."""
    columns = with_optional(columns_for(settings, labelled=True), PREVIEWS)
    if not settings.label:
        columns = with_optional(columns, {"label": "label"})
    if not table_named(settings.inputs[0]):
        files, documents = find_inputs(settings.inputs, columns.wanted(settings.encoding))
        if not files:
            columns = with_optional(columns, FINDINGS | {"stamp": STAMP})
            return _open_documents(settings, columns, unpacked(documents), stored)
    return open_collection(settings, columns)


@contextmanager
def _open_documents(
    settings: Settings, columns: Columns, documents: Sequence[Document], stored: Sequence[Location]
) -> Iterator[Collection]:
    """The stored rows of the files that have not changed, and then the other files."""
    wanted, reading = columns.wanted(settings.encoding), Reading(ocr=settings.ocr)
    known = _stored_versions(stored)
    links, fresh = {}, []
    for document in documents:
        version = _version(document.id, document.stamp_under(reading))
        if version in known:
            links[version] = document.link
        else:
            fresh.append(document)
    pieces: list[Table] = []
    if links:
        unchanged = pa.array(list(links)), pa.array(list(links.values()))
        pieces += [_Unchanged(piece, *unchanged) for piece in open_tables(stored, wanted)]
    pieces += Documents.open(fresh, wanted, reading)
    log.info("Parsing %d new or changed files; %d are unchanged", len(fresh), len(links))
    with open_engine(settings) as engine:
        yield read_tables_on(engine, pieces, columns)


def _version(id: str, stamp: str) -> str:
    return f"{id}\0{stamp}"


def _stored_versions(stored: Sequence[Location]) -> set[str]:
    pieces = open_tables(stored, Wanted({}, ("id", STAMP)))
    return {
        _version(row["id"], row[STAMP])
        for piece in pieces
        if {"id", STAMP} <= set(piece.columns)
        for batch in piece.batches()
        for row in batch.to_pylist()
        if row[REJECTED] not in _WORTH_RETRYING
    }


@dataclass(frozen=True)
class _Unchanged:
    """The rows of a stored table whose id and stamp are among `versions`, with today's `links`."""

    table: Table
    versions: pa.Array
    links: pa.Array

    cheap: ClassVar[bool] = True

    @property
    def size(self) -> int:
        return self.table.size

    @property
    def columns(self) -> Sequence[str]:
        return self.table.columns

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self.table.batches():
            versions = pc.binary_join_element_wise(batch["id"], batch[STAMP], "\0")
            places = pc.index_in(versions, self.versions)
            linked = with_columns(batch, **{PREVIEWS["link"]: self.links.take(places)})
            yield linked.filter(places.is_valid())
