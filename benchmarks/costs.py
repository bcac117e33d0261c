"""The time and memory of a function or a program."""

import itertools
import os
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

ROLES = "driver JVM", "Python driver", "executor JVM", "Python worker"


@dataclass
class Cost:
    seconds: float
    megabytes: float = 0  # The peak of all processes together.
    peaks: Counter = field(default_factory=Counter)  # By role, in MB: its largest process.
    cpu_seconds: Counter = field(default_factory=Counter)  # By role: all its processes.

    def __add__(self, other):
        return Cost(self.seconds + other.seconds, max(self.megabytes, other.megabytes))

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def timed(work):
    start = time.perf_counter()
    work()
    return Cost(time.perf_counter() - start)


def process(*command, also=list, allowed=(0,), **environment):
    """Run a program, and watch its whole tree, and the processes that `also` lists."""
    cost, done, start = Cost(0), threading.Event(), time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment
        )
        root = psutil.Process(child.pid)
        watcher = threading.Thread(target=_watch, args=(root, also, cost, done), daemon=True)
        watcher.start()
        child.wait()
        cost.seconds = time.perf_counter() - start
        done.set()
        watcher.join()
        if child.returncode not in allowed:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-10_000:]}")
    return cost


def _watch(root, also, cost, done):
    """Sample 20 times a second. Listing the processes is dearer, and is done less often."""
    roles, used = {}, Counter()
    for tick in itertools.count():
        if done.wait(0.05):
            return
        if tick % 10 == 0:
            with suppress(psutil.Error):
                roles = {one: _role(one) for one in [root, *root.children(True), *also()]}
        total = 0
        for one, role in roles.items():
            with suppress(psutil.Error):
                megabytes, times = one.memory_info().rss / 2**20, one.cpu_times()
                total += megabytes
                cost.peaks[role] = max(cost.peaks[role], megabytes)
                cost.cpu_seconds[role] += times.user + times.system - used[one]
                used[one] = times.user + times.system
        cost.megabytes = max(cost.megabytes, total)


def _role(one):
    with suppress(psutil.Error):
        line = " ".join(one.cmdline())
        if one.name() == "java":
            return "executor JVM" if "ExecutorBackend" in line else "driver JVM"
        return "Python worker" if "pyspark.daemon" in line else "Python driver"
    return "ended"
