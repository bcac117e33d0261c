"""Run a job that needs no shuffle on an RDD, if the session is a classic one.

Spark SQL takes longer to start than many jobs take to run, and it plans each query anew.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
from pyspark import StorageLevel

from genreconf.engines import cells
from genreconf.engines.cells import Cell, Stage
from genreconf.engines.jobs import Jobs


class _Listed(NamedTuple):
    """A cell that an executor has stored. If it is small, its `data` comes along at once."""

    key: int
    partition: int
    size: int
    data: bytes | None


def compute(jobs: Jobs, stage: Stage, count: int, label: str, fetch_bytes: int) -> Iterator[Cell]:
    """The cells that a stage makes of `count` numbered partitions, in order of key.

    The driver's JVM holds about `fetch_bytes` at a time, so a smaller result takes a single job.
    """
    assert jobs.context is not None
    numbers = jobs.context.parallelize(range(count), count)
    stored = numbers.mapPartitions(partial(_run, stage)).persist(StorageLevel.DISK_ONLY)
    try:
        with jobs.running(label):
            listed = stored.mapPartitionsWithIndex(partial(_list, fetch_bytes // count)).collect()
        for run in _runs(sorted(listed, key=itemgetter(0)), fetch_bytes):
            fetched = {cell.key: cell.data for cell in run if cell.data is not None}
            if missing := [cell for cell in run if cell.data is None]:
                select = partial(_with_keys, {cell.key for cell in missing})
                partitions = sorted({cell.partition for cell in missing})
                with jobs.running(f"{label}: fetch the result"):
                    fetched.update(jobs.context.runJob(stored, select, partitions))
            if len(fetched) < len(run):  # A second attempt at a task made other cells.
                raise OSError(cells.LOST_RESULT)
            yield from ((cell.key, fetched.pop(cell.key)) for cell in run)
    finally:
        stored.unpersist()


def _run(stage: Stage, numbers: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    for row in stage([pa.record_batch({"id": list(numbers)})]):
        yield row["key"][0].as_py(), row["data"][0].as_py()


def _list(room: int, partition: int, stored: Iterable[tuple[int, bytes]]) -> Iterator[_Listed]:
    for key, data in stored:
        room -= len(data)
        yield _Listed(key, partition, len(data), data if room >= 0 else None)


def _runs(listed: Iterable[_Listed], run_bytes: int) -> Iterable[list[_Listed]]:
    """The cells, divided into runs of about `run_bytes` each."""
    runs, size = defaultdict(list), 0
    for cell in listed:
        size += cell.size
        runs[size // run_bytes].append(cell)
    return runs.values()


def _with_keys(keys: set[int], stored: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    return (cell for cell in stored if cell[0] in keys)
