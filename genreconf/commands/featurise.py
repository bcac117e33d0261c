"""`featurise`: parse a collection once, into Parquet that the other commands read quickly."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from genreconf.commands.printing import describe_reading
from genreconf.inputs.incremental import open_incrementally
from genreconf.inputs.read_stats import ReadStats
from genreconf.inputs.records import ColumnMapping
from genreconf.inputs.tables.base import REJECTED
from genreconf.outputs.destination import Destination
from genreconf.outputs.rows import Rows
from genreconf.records import Record
from genreconf.settings import Settings

RECORDS = "records.parquet"


def featurise(settings: Settings) -> ReadStats:
    """Parse and store. Columns keep their names, so later commands take the same options."""
    settings.require("inputs", "out")
    out = Destination.of(str(settings.out), names=[RECORDS])
    with open_incrementally(settings, out.stored_files()) as collection:
        out.refuse_inputs(settings.inputs, collection.files)
        columns = collection.columns
        if not columns.are_documents:  # With an image column, the table would pass for documents.
            columns = columns.without(Record.image.name)
        rows = Rows(partial(ReadStats, collection.numbered), partial(_as_stored, columns))
        return out.write(collection.records, rows)


def _as_stored(columns: ColumnMapping, batch: pa.RecordBatch) -> pa.RecordBatch:
    named: dict[str, pa.Array] = {}
    for role, name in columns.names.items():
        named.setdefault(name, batch[role])
    return pa.record_batch(named | {REJECTED: Record(batch).reason})


def summary(read_stats: ReadStats, settings: Settings) -> Iterator[str]:
    """What was parsed."""
    yield from describe_reading(read_stats.report())
    yield f"Wrote {settings.out}"
