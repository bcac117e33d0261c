"""Open a command's INPUT on the right engine."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import pyarrow as pa

from genreconf.engines.base import Engine, Records
from genreconf.engines.local import LocalEngine
from genreconf.errors import UserError
from genreconf.inputs.documents.featurised import as_read, reading_for
from genreconf.inputs.documents.folder import FINDINGS, PREVIEWS, Documents, unpacked
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.files import find_inputs
from genreconf.inputs.records import Columns, Source
from genreconf.inputs.rules import with_conditions
from genreconf.inputs.tables.base import IMAGE, STAMP, Table
from genreconf.inputs.tables.formats import open_tables
from genreconf.locations import Location
from genreconf.settings import Settings

log = logging.getLogger(__name__)

SPARK_TABLE = "table:"

_FIRST_ROWS = 512


@dataclass(frozen=True)
class Collection:
    """Records, the columns they came from, and whether their ids are just their numbers."""

    records: Records
    columns: Columns
    numbered: bool
    files: tuple[Location, ...] = ()
    reading: dict[str, str] = field(default_factory=Reading().recorded)


def columns_for(
    settings: Settings, labelled: bool, trained: dict[str, str] | None = None
) -> Columns:
    """The columns that the settings name. Others default to those a model was `trained` on."""
    defaults = {"id": "id", "label": "label", "text0": "text", "image": IMAGE}
    names = defaults if trained is None else {"id": "id"} | trained
    for role, given in ("text", settings.text), ("category", settings.category):
        expected = [name for name in names if name.startswith(role)]
        if given and trained is not None and len(given) != len(expected):
            raise UserError(
                f"The model has {len(expected)} --{role} columns, but {len(given)} are given. "
                f"It was trained on: {', '.join(names[name] for name in expected) or 'none'}."
            )
        names = names | {f"{role}{place}": name for place, name in enumerate(given)}
    single = {"id": settings.id, "label": settings.label}
    if labelled:
        single |= {"weight": settings.weight, "group": settings.group}
    names = names | {role: name for role, name in single.items() if name}
    names |= {f"keep{place}": name for place, name in enumerate(settings.keep)}
    optional = ("image", *FINDINGS) if settings.id else ("image", *FINDINGS, "id")
    columns = Columns(with_conditions(names, settings), optional)
    return columns if labelled else columns.without("label")


@contextmanager
def open_collection(
    settings: Settings, columns: Columns, reading: dict[str, str] | None = None
) -> Iterator[Collection]:
    """Check the inputs' headers, and only then start an engine.

    Give a model's `reading`, and documents are read as those that it learned from were.
    """
    settings.require("inputs")
    names = _spark_tables(settings)
    if names and len(names) < len(settings.inputs):
        raise UserError("Spark tables cannot be mixed with files. Give one kind of INPUT.")
    if names:
        from genreconf.inputs.spark_tables import open_spark_tables

        with closing(start_engine(settings)) as engine:
            yield open_spark_tables(engine, names, columns.without(*PREVIEWS))
        return
    if "image" in columns.names:
        columns = with_optional(columns, FINDINGS)
    wanted = with_optional(columns, {"stamp": STAMP}).wanted(settings.encoding)
    files, documents = find_inputs(settings.inputs, wanted)
    tables = open_tables(files, wanted)
    chosen = reading_for(tables, None if reading is None else Reading.of(reading), settings.ocr)
    if documents:
        tables += Documents.open(unpacked(documents), wanted, chosen)
    has_documents = "image" in columns.names and any(IMAGE in table.columns for table in tables)
    if not has_documents:
        columns = columns.without(*FINDINGS, *PREVIEWS)
    with closing(start_engine(settings)) as engine:
        opened = read_tables_on(engine, tables, columns, files + [one.place for one in documents])
        records = opened.records.map(partial(as_read, chosen)) if has_documents else opened.records
        yield replace(opened, records=records, reading=chosen.recorded())


def with_optional(columns: Columns, roles: dict[str, str]) -> Columns:
    """The columns and some more, which a table may lack."""
    return replace(columns, names=columns.names | roles, optional=(*columns.optional, *roles))


def start_engine(settings: Settings) -> Engine:
    """The engine that the settings ask for."""
    with_tables = bool(_spark_tables(settings))
    if with_tables and settings.engine == "local":
        raise UserError("Only Spark can read a Spark table. Leave out --engine local.")
    if with_tables or settings.engine == "spark" or settings.master:
        from genreconf.engines.session import start  # PySpark is slow to import.

        return start(settings.master, with_tables)
    return LocalEngine()


def _spark_tables(settings: Settings) -> list[str]:
    return [one.removeprefix(SPARK_TABLE) for one in settings.inputs if one.startswith(SPARK_TABLE)]


def read_tables_on(
    engine: Engine, tables: Sequence[Table], columns: Columns, files: Sequence[Location] = ()
) -> Collection:
    """The records of some tables, numbered through them all if they have no ids."""
    has_id = [columns.names["id"] in table.columns for table in tables if "id" in columns.names]
    firsts: Sequence[int | None] = [None] * len(tables)
    if any(has_id) and not all(has_id):
        raise UserError(
            f"Only some of the files have a column {columns.names['id']!r}. Add it to the others, "
            "or name another with --id."
        )
    numbered = bool(has_id) and not any(has_id)
    if numbered:
        log.info("There is no column %r, so records are numbered from 1", columns.names["id"])
        counted = (
            engine.read([_Size(table) for table in tables[:-1]]).batches() if tables[1:] else ()
        )
        firsts = list(accumulate((batch[0][0].as_py() for batch in counted), initial=1))
    sources = [
        Source(table, columns, first, _FIRST_ROWS if len(tables) < 8 else 1 << 16)
        for table, first in zip(tables, firsts, strict=True)
    ]
    return Collection(columns.with_numbers(engine.read(sources)), columns, numbered, tuple(files))


@dataclass(frozen=True)
class _Size:
    """A split whose one row is the number of rows of a table."""

    table: Table
    cheap: bool = False

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"rows": [sum(map(len, self.table.batches()))]})
