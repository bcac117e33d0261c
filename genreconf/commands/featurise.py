"""`featurise`: parse a collection once, into Parquet that the other commands read quickly."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import with_columns
from genreconf.commands.printing import describe_reading
from genreconf.engines.base import Records
from genreconf.engines.choice import open_engine
from genreconf.errors import UserError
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
from genreconf.inputs.read_stats import ReadStats
from genreconf.inputs.records import Columns
from genreconf.inputs.tables.base import REJECTED, STAMP, Table, Wanted
from genreconf.inputs.tables.formats import open_tables
from genreconf.locations import Location, table_named
from genreconf.outputs.destination import SparkTable, for_workers
from genreconf.outputs.rows import Rows, write_file
from genreconf.settings import Settings
from genreconf.storage.ledger import is_part
from genreconf.storage.publish import check_folder, new_folder

log = logging.getLogger(__name__)

RECORDS = "records.parquet"

_WORTH_RETRYING = ("timed_out", "parser_crashed", "unreadable_file")


def featurise(settings: Settings) -> ReadStats:
    """The command. Columns keep their names, so later commands take the same options."""
    settings.require("inputs", "out")
    out = for_workers(str(settings.out)) or _OneFile(Location.of(str(settings.out)))
    out.check(settings.inputs, ())
    stored = [] if isinstance(out, SparkTable) else _stored_files(out.place)
    with _open(settings, stored) as collection:
        out.check(settings.inputs, collection.files)
        columns = collection.columns
        if "evidence" not in columns.names:
            columns = columns.without("image")  # Or the stored table would pass for documents.
        rows = Rows(partial(ReadStats, collection.numbered), partial(_as_stored, columns))
        return out.write(collection.records, rows)


@dataclass(frozen=True)
class _OneFile:
    """A folder with all records in one file."""

    place: Location

    def check(self, inputs: Sequence[str], files: Sequence[Location]) -> None:
        if set(files).intersection(_stored_files(self.place)):
            raise UserError(f"{self.place} is also an input. Choose another --out.")
        check_folder(self.place, [RECORDS])

    def write(self, records: Records, rows: Rows[ReadStats]) -> ReadStats:
        with new_folder(self.place, last=RECORDS) as draft:
            return write_file(draft / RECORDS, records, rows)


def _stored_files(folder: Location) -> list[Location]:
    """What an earlier run left: one file, or parts."""
    return [one for one, _ in folder.listing() if one.name == RECORDS or is_part(one.name)]


def _open(settings: Settings, stored: Sequence[Location]) -> AbstractContextManager[Collection]:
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


def _as_stored(columns: Columns, batch: pa.RecordBatch) -> pa.RecordBatch:
    named: dict[str, pa.Array] = {}
    for role, name in columns.names.items():
        named.setdefault(name, batch[role])
    return pa.record_batch(named | {REJECTED: batch["reason"]})


def summary(read_stats: ReadStats, settings: Settings) -> Iterator[str]:
    """What was parsed."""
    yield from describe_reading(read_stats.report())
    yield f"Wrote {settings.out}"
