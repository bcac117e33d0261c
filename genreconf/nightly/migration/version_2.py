"""Where version 2 kept things, and how it knew a record."""

import pyarrow as pa

from genreconf.arrays import Array
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.home.folder import Home
from genreconf.locations import Location

KEY = "record_key"  # In the predictions.


def identity_keys(batch: pa.RecordBatch) -> Array:
    """The key of a record that had an id."""
    return combine_keys([verbatim_keys(batch["id"]), Fields(batch).exact_keys()])


def sheet_records(home: Home, run: str) -> tuple[Location, Location]:
    """The two tables that had a row for every record behind a run's sheets."""
    name = run.replace("/", "_")
    return home.place / f"sheets/{name}.parquet", home.place / f"sheets/{name}_review.parquet"
