"""`featurise`: parse a collection once, into Parquet that the other commands read quickly."""

import logging
from collections.abc import Iterable, Iterator

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.records import Columns
from genreconf.inputs.table import REJECTED
from genreconf.places import Place
from genreconf.settings import Settings
from genreconf.storage import tables
from genreconf.storage.publish import check_folder, new_folder
from genreconf.workflows.census import Intake
from genreconf.workflows.collection import columns_for, open_collection

log = logging.getLogger(__name__)

RECORDS = "records.parquet"


def featurise(settings: Settings) -> Intake:
    """The command. Columns keep their names, so later commands take the same options."""
    settings.require("inputs", "out")
    out = Place.of(str(settings.out))
    check_folder(out, [RECORDS])
    columns = columns_for(settings, labelled=True)
    if not settings.label:
        columns = Columns(columns.names, (*columns.optional, "label"))
    with open_collection(settings, columns) as collection:
        if out / RECORDS in collection.files:
            raise UserError(f"{out} is also an input. Choose another --out.")
        log.info("Parsing the records")
        intake = Intake(collection.numbered)
        with new_folder(out, last=RECORDS) as draft:
            tables.write(
                draft / RECORDS, _stored(collection.records.batches(), collection.columns, intake)
            )
    return intake


def _stored(
    batches: Iterable[pa.RecordBatch], columns: Columns, intake: Intake
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        intake.add(batch)
        named = {name: batch[role] for role, name in reversed(columns.names.items())}
        yield pa.record_batch(dict(reversed(named.items())) | {REJECTED: batch["reason"]})
