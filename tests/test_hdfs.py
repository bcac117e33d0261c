"""The local engine with its files on real HDFS, also while that fails."""

import os
import random
import re
from pathlib import Path

import pytest
import synthetic
from hdfs_native import Client
from pages import write_pdf
from services import rows_at, upload
from support import QUICK, read_rows, write_csv

from genreconf import hdfs as hdfs_client
from genreconf.errors import StoreError
from genreconf.locations import Location
from genreconf.storage import drafts, publish

pytestmark = pytest.mark.hadoop

ROWS = synthetic.records(200)
TRAIN = "--label", "code", *QUICK


def drafts_in(uri):
    return [place for place, _ in Location.of(uri).listing(True) if drafts.PREFIX in place.path]


def failure(run, *command):
    """The one message of a command that exits with 1."""
    run(*command, status=1)
    _, message = run.log.split("genreconf: ")
    assert (message.count("\n"), "Traceback" in run.log) == (1, False)
    return message


def test_files_and_folders_are_written_whole_and_replaced(run, hdfs):
    path = Location.of(hdfs).path
    for rows in ROWS[:100], ROWS[100:]:
        upload(write_csv("in.csv", rows), f"{hdfs}/in put/é 100%.csv")
        for source, root in ("in.csv", "."), (f"hdfs://office{path}/in put/*.csv", hdfs):
            run("train", source, *TRAIN, "--model", f"{root}/model")
            for out in "out.xlsx", "out.parquet", "deep/parts/":
                run("predict", source, "--model", f"{root}/model", "--out", f"{root}/{out}")
        assert rows_at(f"hdfs:{path}/deep/parts") == read_rows("out.parquet")
        assert rows_at(f"{hdfs}/out.parquet") == read_rows("out.parquet")
        for root in ".", hdfs:
            run("confusion", f"{root}/out.xlsx", "--label", "predicted", "--out", f"{root}/results")
        for name in "model/model.json", "results/belief.csv":
            assert Location.of(f"{hdfs}/{name}").read() == Path(name).read_bytes()
    assert not drafts_in(hdfs)


def test_a_folder_that_was_cut_off_is_completed(hdfs):
    folder = Location.of(f"{hdfs}/results")
    for _ in range(2):
        (folder / "last").delete()
        with publish.new_folder(folder, "last") as draft:
            (draft / "first").touch()
            (draft / "last").touch()
    assert folder.names() == [".genreconf", "first", "last"]


def test_any_range_of_a_file_reads_as_on_a_disk(hdfs):
    generator = random.Random(0)
    content, place = generator.randbytes(20 << 20), Location.of(f"{hdfs}/file")
    with place.create() as file:
        file.write(content)
    assert place.read() == content
    with place.open() as file:
        for _ in range(50):
            start, size = generator.randrange(21 << 20), generator.randrange(1 << 20)
            file.seek(start)
            assert file.read(size) == content[start : start + size]
    assert not (place / "below").exists()


def test_new_files_follow_the_sites_umask(run, hdfs):
    run.train(ROWS, *QUICK, model=f"{hdfs}/model")
    statuses = Client().list_status(Location.of(hdfs).path, recursive=True)
    assert {(each.isdir, each.permission) for each in statuses} == {(True, 0o750), (False, 0o640)}


@pytest.mark.parametrize(("stated", "umask"), [("077", 0o077), ("u=rwx,g=rx,o=", 0o027)])
def test_both_notations_of_a_umask(tmp_path, monkeypatch, stated, umask):
    setting = f"<name>fs.permissions.umask-mode</name><value>{stated}</value>"
    (tmp_path / "core-site.xml").write_text(f"<c><property>{setting}</property></c>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert hdfs_client._site_umask() == umask


def test_a_folder_without_permission_is_not_taken_for_a_missing_one(run, hdfs, model, example):
    closed = Location.of(f"{hdfs}/closed")
    upload(example / "new.csv", f"{closed}/new.csv")
    config = f'[nightly]\nhome = "{closed}/home"\ntraining = "in.csv"\ninbox = "in.csv"'
    Path("c.toml").write_text(f'label = "code"\n{config}')
    write_csv("in.csv", ROWS)
    Client().set_permission(closed.path, 0)
    for command in (
        ("predict", f"{closed}/new.csv", "--model", model, "--out", "out.csv"),
        ("predict", "in.csv", "--model", model, "--out", f"{closed}/out/"),
        ("predict", "in.csv", "--model", f"{closed}/model", "--out", "out.csv"),
        ("nightly", "--config", "c.toml"),
        ("models", "--config", "c.toml"),
    ):
        assert "Permission denied: user=analyst" in failure(run, *command)
    Client().set_permission(closed.path, 0o500)
    message = run.refuses("predict", "in.csv", "--model", model, "--out", f"{closed}/out/")
    assert message.startswith(f"Cannot write in {closed}: Permission denied")
    assert (closed.names(), os.path.exists("out.csv")) == (["new.csv"], False)


def test_one_stopped_datanode_changes_nothing(run, hadoop, hdfs, model, example):
    upload(example / "new.csv", f"{hdfs}/new.csv")
    run("predict", example / "new.csv", "--model", model, "--out", "out/")
    with hadoop.without("datanode-1"):
        run("predict", f"{hdfs}/new.csv", "--model", model, "--out", f"{hdfs}/out/")
        assert rows_at(f"{hdfs}/out") == read_rows("out/")
    assert {each.replication for each in Client().list_status(Location.of(hdfs).path + "/out")} == {
        2
    }


def test_an_outage_is_one_message_and_keeps_the_earlier_result(
    run, hadoop, hdfs, model, example, monkeypatch
):
    monkeypatch.setattr(hdfs_client, "WRITE_ATTEMPTS", 3)
    upload(example / "new.csv", f"{hdfs}/new.csv")
    upload(write_pdf(Path("1.pdf"), "form", 0), f"{hdfs}/documents/1.pdf")
    run("predict", f"{hdfs}/new.csv", "--model", model, "--out", f"{hdfs}/out/")
    earlier = rows_at(f"{hdfs}/out")
    commands = (
        ("predict", f"{hdfs}/new.csv", "--model", model, "--out", "out.csv"),
        ("predict", example / "small.csv", "--model", model, "--out", f"{hdfs}/out/"),
        ("featurise", f"{hdfs}/documents", "--out", "parsed"),  # Not `unreadable_file`.
    )
    for stopped in ["datanode-1", "datanode-2"], ["namenode"]:
        with hadoop.without(*stopped):
            for command in commands:
                message = failure(run, *command)
                assert message.startswith("HDFS failed at hdfs://")
                assert len(message) < 400
            if stopped == ["namenode"]:
                with pytest.raises(StoreError):
                    Location.of(f"{hdfs}/missing").exists()
        assert rows_at(f"{hdfs}/out") == earlier
    assert os.listdir() == ["1.pdf"]


def test_rollback_in_a_home_on_hdfs(run, hdfs):
    places = f'home = "{hdfs}/home"\ntraining = "coded.csv"\ninbox = "new.csv"'
    Path("c.toml").write_text(f'label = "code"\nlearner = "bayes"\n[nightly]\n{places}')
    write_csv("new.csv", ROWS[:20])
    current = []
    for day in 1, 2:  # Another training set makes another model.
        write_csv("coded.csv", synthetic.records(300, seed=day))
        run("nightly", "--config", "c.toml", "--date", f"2025-01-0{day}", status=(0, 3))
        current += re.findall(r"(?m)^\s*(\w+) .* current", run("models", "--config", "c.toml"))
    printed = run("rollback", "--config", "c.toml")
    assert re.findall(r"(?m)^\s*(\w+) .* current", printed) == current[:1] != current[1:]
