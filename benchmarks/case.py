"""One case, as run.py starts it: `python case.py MODULE.FUNCTION DATA SHARED REPEATS SCALE`."""

import os
import signal
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil
from harness import HERE, Bench, row

MOST_MINUTES = 25


def give_up(*_):
    sys.exit(f"Stopped after {MOST_MINUTES} minutes.")


def main(case, data, shared, repeats, scale):
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    sys.path.append(str(HERE.parent / "tests"))  # For its cluster, S3 server and simulations.
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(60 * MOST_MINUTES)
    module_name, function = case.split(".")
    module = import_module(module_name)
    row(*module.HEADER)
    row(*["---"] * len(module.HEADER))
    with tempfile.TemporaryDirectory(dir=shared) as scratch:
        bench = Bench(Path(data), Path(shared), Path(scratch), int(repeats), float(scale))
        try:
            getattr(module, function)(bench)
        finally:
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
