"""The in-process engine: a streaming loop and a pool of threads."""

import functools
import itertools
import logging
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import pyarrow as pa

from genreconf.engines.base import (
    Add,
    Assemble,
    Fold,
    R,
    Records,
    Route,
    S,
    Split,
    Step,
    Task,
    add_to_itself,
    apply,
    from_bytes,
    routed,
    to_bytes,
)
from genreconf.threads import ordered_map

log = logging.getLogger(__name__)

Source: TypeAlias = Callable[[], Iterable[pa.RecordBatch]]

KEPT_IN_MEMORY = 128 << 20  # Kept records past this many bytes go to a temporary file.

_SOURCES_PER_THREAD = 2
_PROGRESS_SECONDS = 10


class LocalEngine:
    """Uses as many threads as Arrow does: the cores, or `OMP_NUM_THREADS`."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads or pa.cpu_count()

    def read(self, splits: Sequence[Split]) -> "LocalRecords":
        """The records of the splits, in order."""
        sources = [split.batches for split in splits]
        return LocalRecords(sources, self._threads, cheap=all(split.cheap for split in splits))

    def close(self) -> None:
        """There is nothing to free: temporary files go when their records do."""


@dataclass(frozen=True)
class LocalRecords:
    """The batches of `sources`, after `steps`."""

    sources: Sequence[Source]
    threads: int = 1
    cheap: bool = True
    steps: tuple[Step, ...] = ()

    def map(self, step: Step) -> "LocalRecords":
        """The records after one more step."""
        return replace(self, steps=(*self.steps, step))

    def cache(self) -> "LocalRecords":
        """The same records, read and put through their steps once."""
        if self.cheap and not self.steps:
            return self
        return replace(self, sources=[_BatchCache(self.batches())], cheap=True, steps=())

    def gather(self) -> "LocalRecords":
        """The records are in this process already."""
        return self.cache()

    def reduce(self, start: Callable[[], S], add: Add[S] = add_to_itself) -> S:
        """Each thread keeps a separate summary, and also reads if there are enough sources."""
        summaries: dict[int, S] = {}

        def add_all(batches: Iterable[pa.RecordBatch]) -> int:
            thread = threading.get_ident()
            if thread not in summaries:
                summaries[thread] = start()
            records = 0
            for batch in batches:
                add(summaries[thread], apply(self.steps, batch))
                records += len(batch)
            return records

        enough = self.cheap and len(self.sources) >= _SOURCES_PER_THREAD * self.threads
        shares = (
            (read() for read in self.sources) if enough else ([batch] for batch in self._read())
        )
        deque(_reported(ordered_map(add_all, shares, self.threads), int, "records"), maxlen=0)
        return functools.reduce(lambda total, part: total.merge(part), summaries.values())

    def fold_runs(self, fold: Fold[S]) -> S:
        """All batches are one run."""
        return fold(0, self.batches())

    def run_tasks(self, tasks: Sequence[Task[R]]) -> list[R]:
        """Each task makes its own pass, so only the running ones hold records."""

        def run(task: Task[R]) -> R:
            batches = (task.select(apply(self.steps, batch)) for batch in self._read())
            return task.run(pa.Table.from_batches(batches))

        results = ordered_map(run, tasks, self.threads)
        if self.threads > 1:  # Tasks within a task run on one thread, and keep quiet.
            results = _reported(results, lambda _: 1, f"of {len(tasks)} tasks")
        return list(results)

    def regroup(self, route: Route, assemble: Assemble) -> Records:
        """The pieces of all parts are cached, and then each thread assembles one part at a time."""
        pieces, places = _BatchCache(()), defaultdict(list)
        for place, (part, piece) in enumerate(routed(route, self.batches())):
            places[part].append(place)
            pieces.append(piece)

        def assembled(part: int) -> list[pa.RecordBatch]:
            return list(assemble(pa.Table.from_batches(map(pieces.read, places[part]))))

        parts = ordered_map(assembled, sorted(places), self.threads)
        return LocalRecords([_BatchCache(itertools.chain.from_iterable(parts))], self.threads)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The batches in order, with the steps run a few batches ahead."""
        work = functools.partial(apply, self.steps)
        return ordered_map(
            work, _reported(self._read(), len, "records"), self.threads if self.steps else 1
        )

    def _read(self) -> Iterator[pa.RecordBatch]:
        """Chain the sources. Each is started early, so that short ones are read in parallel."""
        threads = min(self.threads, len(self.sources))
        return itertools.chain.from_iterable(ordered_map(_started, self.sources, threads))


class _BatchCache:
    """Cached batches, in memory and then on disk, which several threads can read at once."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._held: list[pa.RecordBatch] = []
        self._spans: list[tuple[int, int]] = []
        self._lock = threading.Lock()
        self._size = 0
        for batch in batches:
            self.append(batch)

    def append(self, batch: pa.RecordBatch) -> None:
        """Add a batch, before any is read."""
        self._size += batch.nbytes
        if self._size <= KEPT_IN_MEMORY:
            self._held.append(batch)
        else:
            self._spans.append((self._file.tell(), self._file.write(to_bytes(batch))))

    def read(self, place: int) -> pa.RecordBatch:
        """One of the batches."""
        if place < len(self._held):
            return self._held[place]
        start, length = self._spans[place - len(self._held)]
        with self._lock:
            self._file.seek(start)
            return from_bytes(self._file.read(length))

    @functools.cached_property
    def _file(self) -> tempfile.SpooledTemporaryFile[bytes]:
        return tempfile.SpooledTemporaryFile(max_size=1)

    def __call__(self) -> Iterator[pa.RecordBatch]:
        return map(self.read, range(len(self._held) + len(self._spans)))

    def __del__(self) -> None:
        if self._spans:
            self._file.close()


def _started(source: Source) -> Iterator[pa.RecordBatch]:
    """A source's batches, of which the first that has records is read already."""
    batches, first = iter(source()), []
    for batch in batches:
        first.append(batch)
        if len(batch):
            break
    return itertools.chain(first, batches)


def _reported(items: Iterable[R], size: Callable[[R], int], what: str) -> Iterator[R]:
    """Report progress on a long pass."""
    done, due = 0, time.monotonic() + _PROGRESS_SECONDS
    for item in items:
        yield item
        done += size(item)
        if time.monotonic() > due:
            log.info("  %s %s so far", f"{done:,}", what)
            due = time.monotonic() + _PROGRESS_SECONDS
