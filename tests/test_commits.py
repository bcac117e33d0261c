"""Overlapping runs, a kill or a full disk leave one whole result in a folder of parts."""

import errno
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest
import services
from pyarrow import parquet
from support import read_rows, write_csv

from genreconf.cli import main
from genreconf.locations import Location
from genreconf.outputs import parts
from genreconf.storage import drafts, folder_swap, leases, ledger

EARLIER, NEW = ([f"{name}{number}" for number in range(3)] for name in ("earlier", "new"))
SWAPPED, IN_PLACE, S3 = "swapped", "in place", "s3"
HDFS = pytest.param("hdfs", marks=pytest.mark.hadoop)
STORES = SWAPPED, IN_PLACE, HDFS, S3

# Loads the program once, and runs each command in a fork that gets SIGKILL at a given step.
KILLER = """
import contextlib, os, signal, sys
from genreconf.cli import main
from genreconf.locations import Location
from genreconf.outputs import parts
from genreconf.storage import folder_swap

def counted(function):
    def step(*arguments):
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments)
    return step

parts.PART_BYTES = 1
with contextlib.redirect_stdout(sys.stderr):
    main([*sys.argv[2:-1], "warm-up/"])
folder_swap.swap = counted(folder_swap.swap) if sys.argv[1] == "swapped" else lambda *_: False
for name in "move", "delete", "create":
    setattr(Location, name, counted(getattr(Location, name)))
for line in sys.stdin:
    steps, fatal_step = iter(range(9999)), int(line)
    if not (child := os.fork()):
        sys.stdout = sys.stderr
        os._exit(main(sys.argv[2:]))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def s3_environment():
    with services.s3() as environment:
        yield environment


@pytest.fixture
def out(request, run, monkeypatch, tmp_path):
    """The `--out` of a folder on one kind of store. A record makes a part."""
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    for ids in EARLIER, NEW:
        for id in ids:
            write_csv(f"{id[:-1]}/{id}.csv", [(id, "nurse", "a")])
    if request.param == S3:
        environment = request.getfixturevalue("s3_environment")
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        options = f"endpoint_override={environment['AWS_ENDPOINT_URL']}&region=us-east-1"
        return f"s3://bucket/{tmp_path.name}/out/?{options}"
    if request.param == "hdfs":
        return request.getfixturevalue("hdfs") + "/out/"
    if request.param == IN_PLACE:  # As on NFS.
        monkeypatch.setattr(folder_swap, "swap", lambda *_: False)
    return "out/"


def featurise(source, out):
    return ["featurise", source, "--label", "code", "--out", out]


def ids_in(out):
    """What a reader gets, or None if it fails. Even one that skips bad files gets no mixture."""
    place = Location.of(out)
    names = filter(ledger.is_part, place.names())
    tables = [parquet.read_table((place / name).open()) for name in names]
    ids = {id for table in tables for id in table["id"].to_pylist()}
    assert ids <= set(EARLIER) or ids <= set(NEW)
    try:
        return parquet.read_table(place.path, filesystem=place.files)["id"].to_pylist()
    except pa.ArrowInvalid:
        return None


def drafts_near(out):
    listing = Location.of(out).parent.listing(recursive=True)
    return [place for place, _ in listing if drafts.PREFIX in place.path]


@pytest.mark.parametrize("out", STORES, indirect=True)
def test_after_a_kill_at_any_step_the_next_run_heals_and_clears_drafts(run, out, request):
    store, outcomes = request.node.callspec.params["out"], []
    command = [sys.executable, "-c", KILLER, store, *featurise("new", out)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as killer:
        for step in count(0, 3 if store == S3 else 1):
            run(*featurise("earlier", out))
            assert (ids_in(out), drafts_near(out)) == (EARLIER, [])
            print(step, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            outcomes.append(ids_in(out))
            if status == 0:
                break
            assert status == -9
    possible = [EARLIER, NEW] if store == SWAPPED else [EARLIER, None, NEW]
    assert outcomes == sorted(outcomes, key=possible.index)
    assert all(outcome in outcomes for outcome in possible)


@pytest.mark.parametrize("out", STORES, indirect=True)
def test_a_full_disk_at_any_step_leaves_the_earlier_or_the_new_result(run, out, monkeypatch):
    steps, failing_step = count(), None

    def filling(function):
        def step(*arguments):
            if next(steps) == failing_step:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments)

        return step

    for name in "move", "create":
        monkeypatch.setattr(Location, name, filling(getattr(Location, name)))
    run(*featurise("earlier", out))
    for step in count():
        steps, failing_step = count(), step
        status = main(featurise("new", out))
        failing_step = None
        assert ids_in(out) in ([EARLIER, NEW] if status else [NEW])
        if not status:
            break
        if ids_in(out) == NEW:
            run(*featurise("earlier", out))
    assert step > 6
    assert not drafts_near(out)


@pytest.mark.parametrize("out", STORES, indirect=True)
def test_overlapping_runs_leave_the_result_of_one(run, out, monkeypatch):
    together, write = threading.Barrier(3), parts._write_parts

    def write_then_wait(*arguments):
        written = write(*arguments)
        together.wait(60)
        return written

    monkeypatch.setattr(parts, "_write_parts", write_then_wait)
    for _ in range(3):  # The folder is new, and then exists.
        with ThreadPoolExecutor(3) as pool:
            commands = [featurise(source, out) for source in ("earlier", "new", "new")]
            assert list(pool.map(main, commands)) == [0, 0, 0]
        assert ids_in(out) in (EARLIER, NEW)
        assert ledger.SUCCESS in Location.of(out).names()
        assert not drafts_near(out)


@pytest.mark.parametrize("out", [HDFS, S3], indirect=True)
def test_one_part_replaces_another_in_one_step_on_a_remote_store(run, out, monkeypatch):
    run(*featurise("earlier/earlier0.csv", out))
    seen, move = [], Location.move
    monkeypatch.setattr(Location, "move", lambda *both: (move(*both), seen.append(ids_in(out))))
    run(*featurise("new/new0.csv", out))
    assert seen == [["new0"], ["new0"]]


@pytest.mark.parametrize("out", [HDFS, S3], indirect=True)
def test_a_run_on_another_machine_is_alive_while_it_renews_its_lease(run, out, monkeypatch):
    run(*featurise("earlier", out))
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.1)
    folder = Location.of(out)
    with drafts.shared_folder(folder) as live:
        (live / "part").create().close()
        lease = folder / f"{live.name}.lease"
        os.remove(leases._lock_path(lease))
        created = lease.info().mtime
        while lease.info().mtime == created:
            threading.Event().wait(0.1)
        run(*featurise("new", out))
        assert (live / "part").exists()
    for name in "silent", "silent.lease", "silent.in.turn":
        (folder / f"{drafts.PREFIX}{name}").create().close()
    monkeypatch.setattr(drafts, "DRAFT_TIMEOUT", 1)
    monkeypatch.setattr(drafts, "TURN_TIMEOUT", 1)
    for _ in range(2):
        run(*featurise("earlier", out))
    assert (ids_in(out), drafts_near(out)) == (EARLIER, [])


@pytest.mark.parametrize("out", [SWAPPED], indirect=True)
def test_a_swap_keeps_links_modes_and_hidden_files(run, out):
    os.mkdir("real", 0o750)
    os.symlink("real", "out")
    Path("real/.gitignore").write_text("*")
    for source in "earlier", "new":
        run(*featurise(source, out))
    assert (ids_in("real/"), os.readlink("out")) == (NEW, "real")
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o750
    assert Path("real/.gitignore").read_text() == "*"


@pytest.mark.parametrize("out", STORES, indirect=True)
def test_parts_and_one_file_replace_each_other(run, out):
    one_file = out.replace("out/", "out")
    for target, source, ids in [(one_file, "earlier", EARLIER), (out, "new", NEW)] * 2:
        run(*featurise(source, target))
        assert ids_in(out) == ids


@pytest.mark.parametrize("out", [SWAPPED], indirect=True)
def test_the_working_folder_and_one_with_other_files_stay_in_place(run, out, monkeypatch):
    notes = write_csv(Path("results/notes.csv"), [])
    inode = os.stat("results").st_ino
    for _ in range(2):
        run("confusion", "new", "--label", "code", "--predicted", "code", "--out", "results")
    assert (notes.exists(), os.stat("results").st_ino) == (True, inode)
    run(*featurise("earlier", out))
    monkeypatch.chdir("out")
    run(*featurise("../new", "./"))
    assert [row["id"] for row in read_rows("./")] == NEW
