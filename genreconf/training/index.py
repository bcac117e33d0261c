"""`--index`: records that are learned from, but never held out."""

import logging
from dataclasses import replace

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.collection import Collection, open_collection
from genreconf.records import Record, content_columns
from genreconf.settings import Settings
from genreconf.training.statistics import usable

log = logging.getLogger(__name__)

MAX_RECORDS = 1_000_000  # Every worker holds them all.


def read_index(settings: Settings, training: Collection) -> pa.RecordBatch | None:
    """The index's usable records. Of INPUT's columns it needs only the label and the first text."""
    if not settings.index:
        return None
    columns = training.columns
    roles = {Record.label.name, *content_columns(columns.names)}
    names = {role: name for role, name in columns.names.items() if role in roles}
    optional = tuple(names.keys() - {Record.label.name, Record.text.name})
    index_columns = replace(columns, names=names, optional=optional)
    batches, read_count = [], 0
    for location in settings.index:
        on_the_driver = replace(settings, inputs=(location,), engine=None, master=None)
        with open_collection(on_the_driver, index_columns, training.reading) as collection:
            for batch in collection.records.batches():
                batches.append(Record(usable(batch)).only([*names, Record.edition.name]).batch)
                if (read_count := read_count + len(batch)) > MAX_RECORDS:
                    raise UserError(
                        f"--index has over {MAX_RECORDS:,} records. Give a sample of it, or give "
                        "it as INPUT if it is like the records that you will code."
                    )
    index = pa.concat_batches(batches)
    if not len(index):
        raise UserError("No record of --index has a label. Check the file and --label.")
    if len(index) < read_count:
        log.warning(
            "Left out %d records of --index: unreadable, or no label", read_count - len(index)
        )
    return Record(index).with_columns({Record.id: "index"}).batch
