"""Run benchmarks and print Markdown tables: `python benchmarks/run.py DATA [CASE...]`."""

import argparse
import os
import sys
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")  # It is only compared per core.
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
sys.path.append(str(Path(__file__).parent.parent / "tests"))  # For its cluster and S3 server.

import clusters
import encoders
import members
import nights
import outputs
import overheads
import production
import promise
import quality
import reports
import scale
import scans
import speed
from harness import Bench, row

SUITES = (
    speed,
    overheads,
    quality,
    promise,
    members,
    encoders,
    production,
    scans,
    outputs,
    scale,
    clusters,
    nights,
    reports,
)

if __name__ == "__main__":
    names = [case.__name__ for suite in SUITES for case in suite.CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder laid out as docs/benchmarks.md says")
    parser.add_argument("cases", nargs="*", help=f"some of: {', '.join(names)} (all)")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"no such case: {', '.join(unknown)}")
    bench = Bench(arguments.data, arguments.repeats)
    for suite in SUITES:
        cases = [one for one in suite.CASES if one.__name__ in (arguments.cases or names)]
        if cases:
            print()
            row(*suite.HEADER)
            row(*["---"] * len(suite.HEADER))
        for case in cases:
            case(bench)
