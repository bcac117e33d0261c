"""Run benchmarks and print Markdown tables: `python benchmarks/run.py DATA [CASE...]`.

Each case is a function in a file of this folder, and runs in a process of its own. Cases that
measure time run alone. The others run two at once, on one thread each.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ALONE, IN_PAIRS = 1, 2

# Among cases in pairs the longest come first, so that both cores finish at about the same time.
STAGES = [
    (ALONE, "warm_spark.warm_bayes warm_spark.warm_auto commands.spark_bayes"),
    (ALONE, "auto.auto auto.distinct_texts auto.census auto.forest"),
    (ALONE, "internals.json_lines commands.interfaces commands.commands clusters.executors"),
    (
        IN_PAIRS,
        "encoders.encoder_accuracy promise.promise quality.peer_accuracy promise.strangers "
        "quality.genres quality.accuracy bundles.bundles",
    ),
    (ALONE, "speed.whole_bayes speed.neighbours speed.chain speed.grid speed.confusion"),
    (ALONE, "speed.documents scans.sort_scans"),
    (ALONE, "internals.tokenise internals.search internals.read_csv encoders.encoder_speed"),
    (ALONE, "clusters.cluster clusters.skew clusters.sharding scale.growth scale.pdf_memory"),
    (ALONE, "commands.first_run production.rules_cost reports.report nights.night_cost"),
    (ALONE, "nights.old_job nights.open_million clusters.starting"),
    (ALONE, "scale.repeats scale.auto_growth"),
    (
        IN_PAIRS,
        "audits.final_file backlog.backlog backlog.backlog_peer backlog.backlog_encoder "
        "backlog.backlog_documents audits.later_posts audits.audit_test "
        "levels.levels levels.subgroups scale.beyond_a_worker "
        "members.members nights.kills quality.thesis nights.month "
        "nights.small_samples nights.first_night "
        "quality.learners totals.corrected_totals production.new_edition production.index_as_rules",
    ),
]

_printing = threading.Lock()


def name_of(case):
    return case.partition(".")[2]


def run(case, at_once, options):
    """Whether the case succeeded. Beside another, its output is held back until it ends."""
    command = [sys.executable, Path(__file__).with_name("case.py"), case, *options]
    heading, start = f"\n## {name_of(case)}\n", time.monotonic()
    if at_once == ALONE:
        print(heading, flush=True)
        ended, held = subprocess.run(command), ""
    else:
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        ended = subprocess.run(command, env=one_thread, capture_output=True, text=True)
        held = f"{heading}\n{ended.stdout}{ended.stderr}"
    outcome = "FAILED after" if ended.returncode else "took"
    with _printing:
        print(f"{held}\n{name_of(case)} {outcome} {time.monotonic() - start:.0f} s", flush=True)
    return not ended.returncode


def main():
    names = [name_of(case) for _, cases in STAGES for case in cases.split()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder laid out as docs/benchmarks.md says")
    parser.add_argument("cases", nargs="*", help=f"some of: {', '.join(names)} (all)")
    parser.add_argument("--repeats", default="3", help="of measurements that take seconds (3)")
    parser.add_argument("--scale", default="1", help="shrinks the made-up inputs, for a trial (1)")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(names):
        parser.error(f"no such case: {', '.join(unknown)}")
    start, runs = time.monotonic(), {}
    with tempfile.TemporaryDirectory(prefix="genreconf-bench-") as shared:
        options = given.data, shared, given.repeats, given.scale
        for at_once, cases in STAGES:
            pool = ThreadPoolExecutor(at_once)
            try:
                for case in cases.split():
                    if name_of(case) in (given.cases or names):
                        runs[name_of(case)] = pool.submit(run, case, at_once, options)
                pool.shutdown()
            except KeyboardInterrupt:
                pool.shutdown(cancel_futures=True)
                raise
    print(f"\nAll cases took {(time.monotonic() - start) / 60:.1f} minutes.")
    if failed := [name for name, outcome in runs.items() if not outcome.result()]:
        sys.exit(f"Failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
