"""The in-process engine: a streaming loop and a pool of threads."""

import functools
import itertools
import logging
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from genreconf.engines.base import R, S, Split, Step, Task, apply, from_bytes, to_bytes
from genreconf.threads import ordered_map

log = logging.getLogger(__name__)

KEPT_IN_MEMORY = 128 << 20  # Kept records past this many bytes go to a temporary file.

_PROGRESS_SECONDS = 10


class LocalEngine:
    """Uses as many threads as Arrow does: the cores, or `OMP_NUM_THREADS`."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads or pa.cpu_count()

    def read(self, splits: Sequence[Split]) -> "LocalRecords":
        """The records of the splits, in order."""
        source = functools.partial(_read, splits, self._threads)
        return LocalRecords(source, self._threads, cheap=all(split.cheap for split in splits))

    def close(self) -> None:
        """Nothing outlives its collection."""


@dataclass(frozen=True)
class LocalRecords:
    """The batches of `source`, after `steps`."""

    source: Callable[[], Iterable[pa.RecordBatch]]
    threads: int = 1
    cheap: bool = True
    steps: tuple[Step, ...] = ()

    def map(self, step: Step) -> "LocalRecords":
        """The records after one more step."""
        return replace(self, steps=(*self.steps, step))

    def kept(self) -> "LocalRecords":
        """The same records, read once."""
        return self if self.cheap else replace(self, source=_Spool(self.source()), cheap=True)

    def reduce(self, start: Callable[[], S]) -> S:
        """Each thread keeps a summary of its own."""
        summaries: dict[int, S] = {}

        def add(batch: pa.RecordBatch) -> None:
            thread = threading.get_ident()
            if thread not in summaries:
                summaries[thread] = start()
            summaries[thread].add(apply(self.steps, batch))

        deque(ordered_map(add, _counted(self.source()), self.threads), maxlen=0)
        return functools.reduce(lambda total, part: total.merge(part), summaries.values())

    def gather(self, tasks: Sequence[Task[R]]) -> list[R]:
        """Each task makes its own pass, so only the running ones hold records."""

        def run(task: Task[R]) -> R:
            batches = (task.select(apply(self.steps, batch)) for batch in self.source())
            return task.run(pa.Table.from_batches(batches))

        results, due = [], time.monotonic() + _PROGRESS_SECONDS
        for result in ordered_map(run, tasks, self.threads):
            results.append(result)
            if self.threads > 1 and time.monotonic() > due:
                log.info("  %d of %d tasks done", len(results), len(tasks))
                due = time.monotonic() + _PROGRESS_SECONDS
        return results

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The batches in order, with the steps run a few batches ahead."""
        work = functools.partial(apply, self.steps)
        return ordered_map(work, _counted(self.source()), self.threads if self.steps else 1)


class _Spool:
    """Batches that can be gone through again and again, by several threads at once."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._held: list[pa.RecordBatch] = []
        self._spans: list[tuple[int, int]] = []
        self._lock = threading.Lock()
        size = 0
        for batch in _counted(batches):
            size += batch.nbytes
            if size <= KEPT_IN_MEMORY:
                self._held.append(batch)
            else:
                self._spans.append((self._file.tell(), self._file.write(to_bytes(batch))))

    @functools.cached_property
    def _file(self) -> tempfile.SpooledTemporaryFile[bytes]:
        return tempfile.SpooledTemporaryFile(max_size=1)

    def __call__(self) -> Iterator[pa.RecordBatch]:
        yield from self._held
        for start, length in self._spans:
            with self._lock:
                self._file.seek(start)
                data = self._file.read(length)
            yield from_bytes(data)

    def __del__(self) -> None:
        if self._spans:
            self._file.close()


def _read(splits: Sequence[Split], threads: int) -> Iterator[pa.RecordBatch]:
    """Chain the splits. Each is started ahead of time, so that short ones are read in parallel."""

    def start(split: Split) -> Iterator[pa.RecordBatch]:
        batches, first = split.batches(), []
        for batch in batches:
            first.append(batch)
            if len(batch):
                break
        return itertools.chain(first, batches)

    return itertools.chain.from_iterable(ordered_map(start, splits, min(threads, len(splits))))


def _counted(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Report progress on a long pass."""
    records, due = 0, time.monotonic() + _PROGRESS_SECONDS
    for batch in batches:
        yield batch
        records += len(batch)
        if time.monotonic() > due:
            log.info("  %s records so far", f"{records:,}")
            due = time.monotonic() + _PROGRESS_SECONDS
