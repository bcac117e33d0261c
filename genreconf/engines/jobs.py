"""Run Spark jobs under a label, and cancel them as soon as a task raises a `UserError`.

An exception would make Spark try the task again, and bury the message in tracebacks. So the
message travels on as a cell, and also reaches the driver in an accumulator, which cancels the job.
Connect has no accumulators. There the task does fail, and its tracebacks stay on the server.
"""

import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyspark.accumulators import Accumulator, AccumulatorParam
from pyspark.errors import PySparkException

from genreconf.engines import cells
from genreconf.engines.reuse import prepare_for_next_task
from genreconf.engines.session import Spark, context_of, sql_session
from genreconf.engines.shipping import ShippedValue, needing_shipped_libraries
from genreconf.errors import StoreError, UserError

_POLL_SECONDS = 0.1
_MISTAKE = re.compile(rf"{UserError.__module__}\.{UserError.__name__}: (.*)")
_STORE_FAILURE = re.compile(
    rf"(?m)^\s*(?:{StoreError.__module__}\.{StoreError.__name__}|PermissionError|OSError): (.*)"
)
_LOST_EXECUTOR = re.compile(r"most recent failure: .*ExecutorLostFailure .*Reason: (.*)")


class Jobs:
    """The jobs of one session. `context` is None on Connect."""

    def __init__(self, spark: Spark) -> None:
        self._spark, self.context = spark, context_of(spark)
        self._mistake = self.context.accumulator("", _FirstMessage()) if self.context else None

    def stage(self, work: ShippedValue) -> cells.Stage:
        """Some shipped `Work`, as a function of a partition that reports any `UserError`."""
        return partial(_run, work, self._mistake)

    @contextmanager
    def running(self, label: str) -> Iterator[None]:
        """Put this around an action. The label names its jobs and stages in Spark's UI."""
        labelled = self._on_classic if self.context else self._on_connect
        with _in_one_line(), labelled(f"genreconf: {label}"):
            yield

    @contextmanager
    def _on_classic(self, label: str) -> Iterator[None]:
        context, mistake = self.context, self._mistake
        assert context is not None
        assert mistake is not None
        tag, done = f"genreconf-{uuid.uuid4().hex}", threading.Event()

        def watch() -> None:
            while not done.wait(_POLL_SECONDS):
                if mistake.value:
                    context.cancelJobsWithTag(tag)

        earlier = context.getLocalProperty("spark.job.description")
        context.setJobDescription(label)
        context.addJobTag(tag)
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        except Exception:
            if not mistake.value:
                raise
        finally:
            done.set()
            context.removeJobTag(tag)
            context.setJobDescription(earlier)  # type: ignore[arg-type]
        if message := mistake.value:
            mistake.value = ""
            raise UserError(message)

    @contextmanager
    def _on_connect(self, label: str) -> Iterator[None]:
        spark = sql_session(self._spark)
        spark.addTag(label)
        try:
            yield
        except PySparkException as error:
            if mistake := _MISTAKE.search(str(error)):
                raise UserError(mistake[1]) from None
            raise
        finally:
            spark.removeTag(label)


@contextmanager
def _in_one_line() -> Iterator[None]:
    """If Spark gives up on a task because of the cluster, report the cause without tracebacks."""
    try:
        yield
    except Exception as error:
        if causes := _STORE_FAILURE.findall(str(error)):
            raise StoreError(causes[-1]) from None
        if lost := _LOST_EXECUTOR.search(str(error)):
            raise OSError(
                f"Spark lost the executor of every attempt at a task: {lost[1].rstrip('. ')}. "
                "If memory ran out, raise spark.executor.memoryOverhead. Then run the job again."
            ) from None
        raise


class _FirstMessage(AccumulatorParam[str]):
    def zero(self, value: str) -> str:
        return ""

    def addInPlace(self, value1: str, value2: str) -> str:  # noqa: N802
        return value1 or value2


def _run(
    work: ShippedValue, mistake: Accumulator[str] | None, partition: cells.Partition
) -> Iterator[pa.RecordBatch]:
    try:
        with needing_shipped_libraries():
            for cell in work.open()(partition):
                yield cells.as_row(*cell)
    except UserError as error:
        if mistake is None:
            raise
        mistake.add(str(error))
        yield cells.as_row(cells.FAILED, str(error).encode())
    prepare_for_next_task()
