"""Join repeated records, so that the cost and the size limits of `auto` depend on distinct ones.

The members are there to answer new texts, which resemble the rare training texts. So a text's
commonest code counts once, however often it was given, and its other codes count in proportion.
The table of seen texts keeps the true frequencies, since it is counted from all the records.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import sliced
from genreconf.engines.base import Records
from genreconf.features.fields import Fields
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.records import Record
from genreconf.training.examples import ROW_KEYS, distinct_rows, join_equal
from genreconf.training.plan import Plan
from genreconf.training.rows import OutOfFoldRow
from genreconf.training.statistics import DatasetStats

# Joining costs a shuffle, which pays once it saves this many records and this share of them.
FEWEST_REPEATS, _LEAST_SHARE = 10_000, 0.2


def join_repeats(records: Records, plan: Plan) -> tuple[Records, Plan]:
    """The distinct records, with weights, and their plan. Few repeats are left as they are."""
    stats = plan.stats
    repeats = stats.records - stats.repeats.distinct
    if plan.settings.learner != "auto" or repeats < max(
        FEWEST_REPEATS, _LEAST_SHARE * stats.records
    ):
        return records, plan
    route = partial(_part_numbers, plan.worker_count)
    joined = records.map(partial(_join_batch, plan)).regroup(route, partial(_join_part, plan))
    joined = joined.gather()
    learned = joined.reduce(partial(DatasetStats, stats.numbered, stats.seed))
    return joined, plan.learning_from(learned)


def _join_batch(plan: Plan, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Join the repeats within a batch, so that a very common text cannot fill one worker."""
    rows = distinct_rows(batch, plan)
    return rows.with_columns({OutOfFoldRow.text_key: Fields(rows.batch).dedup_keys()}).batch


def _part_numbers(count: int, batch: pa.RecordBatch) -> Array:
    return OutOfFoldRow(batch).text_key % np.uint64(count)


def _join_part(plan: Plan, table: pa.Table) -> Iterator[pa.RecordBatch]:
    rows = join_equal(OutOfFoldRow(table), ROW_KEYS)
    texts, text_numbers = np.unique(rows.text_key, return_inverse=True)
    commonest = np.zeros(len(texts), np.int64)
    np.maximum.at(commonest, text_numbers, rows.copies)
    weights = rows.total_weight / (WEIGHT_UNIT * commonest[text_numbers]) * plan.stats.mean_weight
    records = Record(rows.batch).only(plan.index.schema.names)
    return sliced([records.with_columns({Record.weight: weights}).batch])
