"""Find the records that were delivered more than once. Workers each take a share of the keys."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, run_starts
from genreconf.columns import Numbers
from genreconf.engines.base import Records, Task
from genreconf.features.keys import verbatim_keys
from genreconf.home.identity import folded
from genreconf.home.layout import StoredRecord

_KEYS_PER_TASK = 20_000_000


class Delivery(StoredRecord):
    """A stored record, with its place among all of the job's."""

    position = Numbers(pa.int64())


class Repeats(NamedTuple):
    """The keys that occur more than once.

    Attributes:
        first_days: The day on which each first came.
        positions: The position of its first delivery on a counted day, or -1.
        later_deliveries: How many deliveries on counted days are not the first there.
        reused_ids: How many different records have the id of another, if ids were read.
    """

    keys: Array
    first_days: Array
    positions: Array
    later_deliveries: int
    reused_ids: int

    @classmethod
    def among(cls, deliveries: Records, size: int, counted: Collection[int]) -> "Repeats":
        """Search about `size` deliveries. Those without an id, or rejected, never repeat."""
        shares = size // _KEYS_PER_TASK + 1
        search = partial(_search, sorted(counted))
        tasks = [Task(search, partial(_share, number, shares)) for number in range(shares)]
        *arrays, counts, reused = zip(*deliveries.run_tasks(tasks), strict=True)
        keys, first_days, positions = map(np.concatenate, arrays)
        return cls(keys, first_days, positions, sum(counts), sum(reused))

    def look_up(self, records: Delivery) -> tuple[Array, Array]:
        """The day on which each record first came, and the position of the delivery that counts."""
        places = pc.index_in(pa.array(records.key), pa.array(self.keys))
        is_listed = np.asarray(pc.and_(places.is_valid(), records.reason.is_null()))
        places = np.asarray(places.filter(is_listed))
        first_days, counted = records.day.copy(), records.position.copy()
        first_days[is_listed] = self.first_days[places]
        counted[is_listed] = self.positions[places]
        return first_days, counted


class _Key(Delivery):
    id_key = Numbers(pa.uint64())


def _share(number: int, shares: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    """One task's share of the deliveries, divided by id, or by key if ids were not read."""
    records = _Key(batch)
    has_ids = Delivery.id.name in batch.schema.names
    records = records.with_columns(
        {_Key.id_key: verbatim_keys(folded(records.id)) if has_ids else records.key}
    )
    is_mine = records.id_key % np.uint64(shares) == number
    records = records.take(is_mine & records.has_id & np.asarray(records.reason.is_null()))
    return records.only(
        column.name for column in (_Key.key, _Key.id_key, _Key.day, _Key.position)
    ).batch


def _search(counted: list[int], table: pa.Table) -> Repeats:
    records = _Key(table)
    is_counted = np.isin(records.day, counted)
    distinct_keys, distinct_ids = (
        len(pc.unique(keys[is_counted])) for keys in (records.key, records.id_key)
    )
    in_order = np.sort(records.key)
    repeated = records.take(np.isin(records.key, in_order[1:][in_order[1:] == in_order[:-1]]))
    is_outside = ~np.isin(repeated.day, counted)
    order = np.lexsort((repeated.position, is_outside, repeated.key))
    starts = run_starts(repeated.key[order])
    firsts = order[starts]
    return Repeats(
        keys=repeated.key[firsts],
        first_days=np.minimum.reduceat(repeated.day[order], starts),
        positions=np.where(is_outside[firsts], -1, repeated.position[firsts]),
        later_deliveries=int(is_counted.sum()) - distinct_keys,
        reused_ids=distinct_keys - distinct_ids,
    )
