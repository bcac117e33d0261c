"""`featurise`: parse a collection once, into Parquet that the other commands read quickly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from genreconf.commands.printing import describe_reading
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.inputs.incremental import open_incrementally
from genreconf.inputs.read_stats import ReadStats
from genreconf.inputs.records import Columns
from genreconf.inputs.tables.base import REJECTED
from genreconf.locations import Location
from genreconf.outputs.destination import SparkTable, for_workers
from genreconf.outputs.rows import Rows, write_file
from genreconf.settings import Settings
from genreconf.storage.ledger import is_part
from genreconf.storage.publish import check_folder, new_folder

RECORDS = "records.parquet"


def featurise(settings: Settings) -> ReadStats:
    """The command. Columns keep their names, so later commands take the same options."""
    settings.require("inputs", "out")
    out = for_workers(str(settings.out)) or _OneFile(Location.of(str(settings.out)))
    out.check(settings.inputs, ())
    stored = [] if isinstance(out, SparkTable) else _stored_files(out.place)
    with open_incrementally(settings, stored) as collection:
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


def _as_stored(columns: Columns, batch: pa.RecordBatch) -> pa.RecordBatch:
    named: dict[str, pa.Array] = {}
    for role, name in columns.names.items():
        named.setdefault(name, batch[role])
    return pa.record_batch(named | {REJECTED: batch["reason"]})


def summary(read_stats: ReadStats, settings: Settings) -> Iterator[str]:
    """What was parsed."""
    yield from describe_reading(read_stats.report())
    yield f"Wrote {settings.out}"
