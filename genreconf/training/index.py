"""`--index`: records that are learned from, but never held out."""

import logging
from dataclasses import replace

import pyarrow as pa

from genreconf.coding.crosswalk import EDITION
from genreconf.errors import UserError
from genreconf.inputs.collection import Collection, open_collection
from genreconf.settings import Settings
from genreconf.training.statistics import usable

log = logging.getLogger(__name__)

MAX_RECORDS = 1_000_000  # Every worker holds them all.


def read_index(settings: Settings, training: Collection) -> pa.RecordBatch | None:
    """The index's usable records. Of INPUT's columns it needs only the label and the first text."""
    if not settings.index:
        return None
    columns = training.columns
    names = {
        role: name
        for role, name in columns.names.items()
        if role.startswith(("label", "text", "category", "image"))
    }
    own = replace(columns, names=names, optional=tuple(names.keys() - {"label", "text0"}))
    batches, read = [], 0
    for location in settings.index:
        on_the_driver = replace(settings, inputs=(location,), engine=None, master=None)
        with open_collection(on_the_driver, own, training.reading) as collection:
            for batch in collection.records.batches():
                kept = [name for name in (*names, EDITION) if name in batch.schema.names]
                batches.append(usable(batch).select(kept))
                if (read := read + len(batch)) > MAX_RECORDS:
                    raise UserError(
                        f"--index has over {MAX_RECORDS:,} records. Give a sample of it, or give "
                        "it as INPUT if it is like the records that you will code."
                    )
    index = pa.concat_batches(batches)
    if not len(index):
        raise UserError("No record of --index has a label. Check the file and --label.")
    if len(index) < read:
        log.warning("Left out %d records of --index: unreadable, or no label", read - len(index))
    return index.append_column("id", pa.repeat("index", len(index)))
