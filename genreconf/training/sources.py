"""Name what a model is trained from, by checksum."""

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from genreconf.engines.base import Records
from genreconf.inputs.checksums import Checksum, RowsChecksum, file_checksums
from genreconf.inputs.collection import Collection
from genreconf.inputs.files import expand, visible_files
from genreconf.inputs.tables.memory import text_columns
from genreconf.locations import table_named
from genreconf.model.sources import TrainingSource
from genreconf.records import Record, content_columns
from genreconf.settings import TABLE_OPTIONS, Settings


def training_sources(
    collection: Collection, cached: Records, index: pa.RecordBatch | None, settings: Settings
) -> tuple[TrainingSource, ...]:
    """INPUT, the index, the code book, the rules and the crosswalk.

    `cached` holds the collection's records, so that a Spark query need not run a second time.
    """
    sources = list(input_sources(collection, cached, settings))
    for role in TABLE_OPTIONS:
        given = getattr(settings, role) or ()
        for name in [given] if isinstance(given, str) else given:
            if name in settings.frames:
                sources.append(_of_rows(role, name, text_columns(settings.frames[name])))
            elif table_named(name) and index is not None:
                sources.append(_of_rows(role, name, index.columns))
            else:
                files = [file for match in expand(name) for file, _ in visible_files(match)]
                sources += _of_files(role, file_checksums(files))
    return tuple(sources)


def input_sources(
    collection: Collection, cached: Records, settings: Settings
) -> Iterator[TrainingSource]:
    """The collection's files and documents, or if it has none, its labelled records."""
    if collection.files:
        yield from _of_files("input", collection.checksums())
        return
    columns = [Record.label.name, *content_columns(collection.columns.names)]
    checksum = cached.reduce(partial(RowsChecksum, columns))
    if int(str(checksum), 16):  # Otherwise there are no records, as with an index alone.
        name = ", ".join(settings.inputs) or "records in memory"
        yield TrainingSource("input", name, f"rows:{checksum}")


def _of_files(role: str, checksums: Iterable[Checksum]) -> list[TrainingSource]:
    return [TrainingSource(role, name, f"sha256:{sha256}") for name, sha256 in checksums]


def _of_rows(role: str, name: str, columns: list[pa.Array]) -> TrainingSource:
    batch = pa.record_batch(columns, [str(position) for position in range(len(columns))])
    checksum = RowsChecksum(batch.schema.names)
    checksum.add(batch)
    return TrainingSource(role, name, f"rows:{checksum}")
