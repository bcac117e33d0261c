"""Timing, memory and data for the benchmarks."""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from peers import read
from pyarrow import parquet

from genreconf.cli import main

HERE = Path(__file__).parent
ISCO = "{major:1}{submajor:1}{minor:1}{unit:1}"
PARTS = {
    "naics": "{sector:2}{subsector:1}{group:1}{industry:1}{national:1}",
    "kldb": "{area:2}{group:1}{subgroup:1}{level:1}",
    "jobads": ISCO,
    "onet": "{major:2}-{minor:1}{broad:2}{detail:1}.{onet}",
    "esco": ISCO,
    "clinc": "{domain}/{intent}",
    "msha": None,
    "news20": "{top}.{second}.{rest}",
    "ftd": None,
    "brown": "{group}/{genre}",
}
CODED = ("naics", "kldb", "jobads", "onet")


@dataclass
class Cost:
    seconds: float
    megabytes: float = 0
    by_process: dict | None = None

    def __add__(self, other):
        return Cost(self.seconds + other.seconds, max(self.megabytes, other.megabytes))

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


class Bench:
    """A data folder, a scratch folder, and how often to repeat each measurement."""

    def __init__(self, data, repeats):
        self.data, self.repeats = Path(data), repeats
        self._scratch = tempfile.TemporaryDirectory(prefix="genreconf-bench-")
        self.scratch = Path(self._scratch.name)

    def file(self, name, side):
        return str(next(self.data.glob(f"*/{name}/{side}.*")))

    def repeated(self, name, side, times):
        """A set `times` over, as a folder of Parquet files."""
        folder = self.scratch / f"{name}-{side}-{times}"
        if not folder.exists():
            folder.mkdir()
            frame = read(self.file(name, side))
            for copy in range(times):
                table = pa.table(frame.assign(id=frame.id + f"-{copy}"))
                parquet.write_table(table, folder / f"{copy:03}.parquet", use_dictionary=False)
        return str(folder)

    def featurised(self, name):
        """A folder of documents, read once."""
        if not (self.scratch / name).exists():
            in_process("featurise", self.data / name, "--out", self.scratch / name)
        return pd.read_parquet(self.scratch / name)

    def median(self, measure, repeats=None):
        """The run of median time. Runs of over half a minute are not repeated."""
        costs = [measure()]
        if costs[0].seconds < 30:
            costs += [measure() for _ in range((repeats or self.repeats) - 1)]
        middle = statistics.median_low(cost.seconds for cost in costs)
        return next(cost for cost in costs if cost.seconds == middle)

    def warm(self, work):
        """The median time of a function, after one run that does not count."""
        work()
        return self.median(lambda: timed(work))

    def ours(self, train, test, *options, launch=None):
        """`train` and `predict` as whole processes. Returns their cost and the predictions."""
        model, out = self.scratch / "model", self.scratch / "ours.parquet"
        launch = launch or genreconf
        cost = self.median(
            lambda: (
                launch("train", train, "--label", "code", "--model", model, *options)
                + launch("predict", test, "--model", model, "--out", out)
            )
        )
        return cost, pd.read_parquet(out)

    def peer(self, name, train, test, **environment):
        out = self.scratch / "peer.parquet"
        command = sys.executable, HERE / "peers.py", name, train, test, out
        try:
            cost = self.median(lambda: process(*command, **environment))
        except RuntimeError:  # fastText can stop on a NaN. This avoids that, but slows it down.
            cost = self.median(lambda: process(*command, MALLOC_PERTURB_="255", **environment))
        return cost, pd.read_parquet(out)


def timed(work):
    start = time.perf_counter()
    work()
    return Cost(time.perf_counter() - start)


def process(*command, also=list, allowed=(0,), **environment):
    """Run a program. Its memory is the peak of its whole tree, and of `also`, sampled."""
    peaks, done = {"all": 0}, threading.Event()
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment
        )

        def watch():
            while not done.wait(0.2):
                with suppress(psutil.Error):
                    root = psutil.Process(child.pid)
                    sizes = list(_sizes([root, *root.children(True), *also()]))
                    for role, size in [*sizes, ("all", sum(size for _, size in sizes))]:
                        peaks[role] = max(peaks.get(role, 0), size / 2**20)

        threading.Thread(target=watch).start()
        child.wait()
        seconds = time.perf_counter() - start
        done.set()
        if child.returncode not in allowed:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-30_000:]}")
    return Cost(seconds, peaks.pop("all"), peaks)


def _sizes(processes):
    for one in processes:
        with suppress(psutil.Error):
            yield _role(one), one.memory_info().rss


def _role(one):
    line = " ".join(one.cmdline())
    if one.name() == "java":
        return "executor JVM" if "ExecutorBackend" in line else "driver JVM"
    return "Python worker" if "pyspark.daemon" in line else "Python driver"


def genreconf(*arguments, allowed=(0,)):
    return process(sys.executable, "-m", "genreconf", *arguments, allowed=allowed)


def in_process(*arguments):
    """Run a command here, where its time does not count, and return what it printed."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as log:
        assert not main(list(map(str, arguments))), log.getvalue()
    return out.getvalue()


def spark_submit(script, *arguments, options=("--driver-memory", "8g")):
    """Run a job by its name, or any script by its path."""
    script = HERE.parent / "jobs" / f"{script}.py" if isinstance(script, str) else script
    launcher = Path(sys.executable).with_name("spark-submit")
    return process(launcher, *options, script, *arguments, PYSPARK_PYTHON=sys.executable)


def marks(predictions, test):
    """Whether each prediction is right, the most confident first."""
    truth = read(test).set_index("id").code
    ranked = predictions.sort_values("confidence", ascending=False, kind="stable")
    return ranked.predicted.to_numpy() == truth[ranked.id].to_numpy()


def coverage(right, target=0.9):
    """The largest share, in order of confidence, that is on target."""
    on_target = np.flatnonzero(np.cumsum(right) >= target * np.arange(1, len(right) + 1))
    return (on_target.max(initial=-1) + 1) / len(right)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(work, peer_name, ours, theirs, target, note=""):
    """One row of the speed table."""
    ratio = theirs.seconds / ours.seconds
    row(
        work,
        peer_name,
        ours,
        theirs,
        f"{ratio:.1f}x",
        f"{target}x" + " (missed)" * (ratio < target),
        note,
    )
