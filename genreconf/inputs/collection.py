"""Open a command's INPUT on the right engine."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, groupby

import pyarrow as pa

from genreconf.engines.base import Engine, Records
from genreconf.engines.choice import open_engine
from genreconf.engines.local import LocalEngine
from genreconf.errors import UserError
from genreconf.inputs.checksums import Checksum, file_checksums
from genreconf.inputs.documents.featurised import as_read, reading_for
from genreconf.inputs.documents.folder import (
    CATALOGUE,
    FINDINGS,
    PREVIEWS,
    Document,
    Documents,
    document_columns,
)
from genreconf.inputs.documents.inventory import list_documents, to_learn_from, with_checksums
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.editions import EDITION_COLUMNS, TABLE_EDITION, Statements
from genreconf.inputs.files import find_inputs
from genreconf.inputs.records import ColumnMapping, Source
from genreconf.inputs.rules import with_conditions
from genreconf.inputs.tables.base import IMAGE, STAMP, Table
from genreconf.inputs.tables.formats import WithConstants, open_tables
from genreconf.inputs.tables.memory import InMemory
from genreconf.locations import Location, table_named
from genreconf.records import Record
from genreconf.reliability.subgroups import MAX_COLUMNS
from genreconf.settings import Settings

log = logging.getLogger(__name__)

_FIRST_ROWS = 512  # The first batches are small, so that a small input is spread over workers too.


@dataclass(frozen=True)
class Collection:
    """Records, the columns they came from, and whether their ids are just their numbers.

    `checksums` gives those of its table files and documents, as long as the collection is open.
    """

    records: Records
    columns: ColumnMapping
    numbered: bool
    files: tuple[Location, ...] = ()
    reading: dict[str, str] = field(default_factory=Reading().recorded)
    checksums: Callable[[], list[Checksum]] = list


def columns_for(
    settings: Settings, labelled: bool, trained: dict[str, str] | None = None
) -> ColumnMapping:
    """The columns that the settings name. Others default to those a model was `trained` on."""
    id, label, image = Record.id.name, Record.label.name, Record.image.name
    defaults = {id: "id", label: "label", Record.text.name: "text", image: IMAGE}
    names = defaults if trained is None else {id: "id"} | trained
    for numbered, given in (Record.texts, settings.text), (Record.categories, settings.category):
        expected = [names[role] for role in numbered.among(names)]
        if given and trained is not None and len(given) != len(expected):
            raise UserError(
                f"The model has {len(expected)} --{numbered.role} columns, but {len(given)} are "
                f"given. It was trained on: {', '.join(expected) or 'none'}."
            )
        names = names | numbered.numbered(given)
    single = {id: settings.id, label: settings.label}
    if labelled:
        single |= {Record.weight.name: settings.weight, Record.group.name: settings.group}
        names = names | Record.subgroups.numbered(_all_by(settings, trained or {}))
    names = names | {role: name for role, name in single.items() if name}
    names |= Record.kept.numbered(settings.keep)
    optional = (image, *FINDINGS) if settings.id else (image, *FINDINGS, id)
    if settings.nightly and settings.inputs == settings.nightly.training:
        # A job's subgroups and weights may be known only for the inbox. Audits allow for them.
        optional = (*optional, *Record.subgroups.among(names), Record.weight.name)
    columns = ColumnMapping(with_conditions(names, settings), optional)
    return columns if labelled else columns.without(label)


def _all_by(settings: Settings, trained: dict[str, str]) -> list[str]:
    """A model's columns of `--by`, in its order, and then any further ones of the settings."""
    stored = (trained[role] for role in Record.subgroups.among(trained))
    names = list(dict.fromkeys([*stored, *settings.by]))
    if len(names) > MAX_COLUMNS:
        raise UserError(f"--by names {len(names)} columns, and the limit is {MAX_COLUMNS}.")
    return names


def subgroup_columns(columns: ColumnMapping) -> tuple[str, ...]:
    """The user's names of the columns of `--by`."""
    return tuple(columns.names[role] for role in Record.subgroups.among(columns.names))


@contextmanager
def open_collection(
    settings: Settings,
    columns: ColumnMapping,
    reading: dict[str, str] | None = None,
    *,
    with_leaves: bool = True,
) -> Iterator[Collection]:
    """Check the inputs' headers, and only then start an engine.

    With a model's `reading`, documents are parsed in the same way as its training documents.
    Sampling leaves through a long document may need OCR, and only predictions use them.
    """
    settings.require("inputs")
    names = [name for given in settings.inputs if (name := table_named(given))]
    if names and len(names) < len(settings.inputs):
        raise UserError("Spark tables cannot be mixed with files. Give one kind of INPUT.")
    if columns.has(Record.image):
        columns = with_optional(columns, FINDINGS)
        if not columns.has(Record.label):
            columns = with_optional(columns, CATALOGUE)
    columns = with_edition_columns(columns, settings)
    statements = Statements(settings) if TABLE_EDITION in columns.names else None
    if (name := settings.inputs[0]) in settings.frames:  # An index, which is opened by itself.
        in_memory = InMemory.of(settings.frames[name], columns.wanted(), name)
        marked = WithConstants.of(in_memory, _constant_columns(statements, name))
        yield with_editions(read_tables_on(LocalEngine(), [marked], columns), settings)
        return
    trained = None if reading is None else Reading.of(reading)
    if names:
        from genreconf.inputs import spark_tables  # PySpark is slow to import.

        with open_engine(settings) as engine:
            stamped = with_optional(columns, {Record.stamp.name: STAMP})
            constants = [_constant_columns(statements, name) for name in settings.inputs]
            frame = spark_tables.union_of(engine, names, stamped, constants)
            chosen = reading_for([spark_tables.first_stamp(frame)], trained, settings.ocr)
            columns = _without_unused(columns, [frame.columns])
            records, numbered = spark_tables.read_frame(engine, frame, columns)
            opened = Collection(records, columns, numbered)
            yield _read_as(chosen, with_editions(opened, settings))
        return
    wanted = with_optional(columns, {Record.stamp.name: STAMP}).wanted(settings.encoding)
    files, documents = find_inputs(settings.inputs, wanted)
    tables = [
        WithConstants.of(table, constant_columns)
        for constant_columns, run in groupby(files, partial(_constant_columns, statements))
        for table in open_tables(list(run), wanted)
        if table.size or not isinstance(table, InMemory)  # The stand-in for empty files.
    ] or open_tables(files, wanted)
    chosen = reading_for(tables, trained, settings.ocr)
    if documents:
        document_columns(wanted)  # A missing column is reported before an engine starts.
    places = files + [document.place for document in documents]
    with open_engine(settings) as engine:
        documents = _inventory(engine, documents, columns) if documents else []
        for constant_columns, run in groupby(
            documents, lambda document: _constant_columns(statements, document.place)
        ):
            pieces = Documents.open(engine, list(run), wanted, chosen, with_leaves)
            tables += [WithConstants.of(piece, constant_columns) for piece in pieces]
        columns = _without_unused(columns, [table.columns for table in tables])
        opened = read_tables_on(engine, tables, columns, places)
        opened = replace(opened, checksums=partial(_checksums, engine, files, documents))
        yield _read_as(chosen, with_editions(opened, settings))


def with_edition_columns(columns: ColumnMapping, settings: Settings) -> ColumnMapping:
    """The columns to read. With a crosswalk, labels come with their edition."""
    is_needed = settings.crosswalk and columns.has(Record.label)
    return with_optional(columns, EDITION_COLUMNS) if is_needed else columns


def with_editions(opened: Collection, settings: Settings) -> Collection:
    """A collection that was read `with_edition_columns`, ready for its crosswalk."""
    if TABLE_EDITION not in opened.columns.names:
        return opened
    records = Statements(settings).marked(opened.records)
    return replace(opened, records=records, columns=opened.columns.without(*EDITION_COLUMNS))


def _inventory(engine: Engine, files: Sequence[Document], columns: ColumnMapping) -> list[Document]:
    documents = list_documents(engine, files)
    needs_labels = columns.has(Record.label) and Record.label.name not in columns.optional
    return with_checksums(engine, to_learn_from(documents) if needs_labels else documents)


def _checksums(
    engine: Engine, tables: Sequence[Location], documents: Sequence[Document]
) -> list[Checksum]:
    """The checksums of tables and documents. Those of the documents are known already."""
    return file_checksums(tables, engine) + [
        Checksum(document.id, document.member.checksum[0])
        for document in documents
        if document.member.checksum
    ]


def _constant_columns(
    statements: Statements | None, source: Location | str
) -> dict[str, str | None]:
    """The constant columns that are added to a file or a Spark table."""
    return {TABLE_EDITION: statements.mark_of(source)} if statements else {}


def _without_unused(columns: ColumnMapping, headers: Sequence[Sequence[str]]) -> ColumnMapping:
    """Leave out the optional roles that tables with these headers have no use for."""
    if columns.has(Record.weight) and Record.weight.name in columns.optional:
        name = columns.names[Record.weight.name]
        if not any(name in header for header in headers):
            log.info("The training set has no column %r, so its records count alike", name)
            columns = columns.without(Record.weight.name)
        elif not all(name in header for header in headers):
            raise UserError(f"Only some of the files have a column {name!r}. Add it to the others.")
    has_documents = any(IMAGE in header for header in headers) and columns.has(Record.image)
    return columns if has_documents else columns.without(*FINDINGS, *PREVIEWS, *CATALOGUE)


def _read_as(reading: Reading, opened: Collection) -> Collection:
    if opened.columns.are_documents:
        opened = replace(opened, records=opened.records.map(partial(as_read, reading)))
    return replace(opened, reading=reading.recorded())


def with_optional(columns: ColumnMapping, roles: dict[str, str]) -> ColumnMapping:
    """The columns with further roles, which a table may lack."""
    return replace(columns, names=columns.names | roles, optional=(*columns.optional, *roles))


def read_tables_on(
    engine: Engine, tables: Sequence[Table], columns: ColumnMapping, files: Sequence[Location] = ()
) -> Collection:
    """The records of some tables, numbered consecutively if they have no ids."""
    id_name = columns.names.get(Record.id.name)
    has_id = [id_name in table.columns for table in tables if id_name is not None]
    first_ids: Sequence[int | None] = [None] * len(tables)
    if any(has_id) and not all(has_id):
        raise UserError(
            f"Only some of the files have a column {id_name!r}. Add it to the others, "
            "or name another with --id."
        )
    numbered = bool(has_id) and not any(has_id)
    if numbered:
        log.info("There is no column %r, so records are numbered from 1", id_name)
        counted = (
            engine.read([_RowCount(table) for table in tables[:-1]]).batches() if tables[1:] else ()
        )
        first_ids = list(accumulate((batch[0][0].as_py() for batch in counted), initial=1))
    sources = [
        Source(table, columns, first, _FIRST_ROWS if len(tables) < 8 else 1 << 16)
        for table, first in zip(tables, first_ids, strict=True)
    ]
    return Collection(columns.with_numbers(engine.read(sources)), columns, numbered, tuple(files))


@dataclass(frozen=True)
class _RowCount:
    """A split whose one row is the number of rows of a table."""

    table: Table
    cheap: bool = False

    @property
    def size(self) -> int:
        return self.table.size

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"rows": [sum(map(len, self.table.batches()))]})
