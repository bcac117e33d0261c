"""`--status-file` tells how a job ended, whatever became of its exit status."""

from pathlib import Path

import pytest
from support import read_json

from genreconf.commands import predict

STATUS = "--status-file", "logs/status.json"


@pytest.fixture
def command(example, model):
    return "predict", example / "small.csv", "--model", model, "--out", "out.csv", *STATUS


def ending():
    status = read_json(STATUS[1])
    assert status["started"] <= status["ended"]
    return status["exit_status"], status["message"]


def test_it_holds_the_summary_or_the_message(run, command):
    printed = run(*command)
    assert ending() == (0, printed.rstrip("\n"))
    for mistake in ["--no-such-option"], ["--config", "missing.toml"], ["missing.csv"]:
        message = run.refuses(*command, *mistake)
        assert ending() == (2, message.rstrip("\n"))


@pytest.mark.parametrize(("error", "status"), [(MemoryError(), 1), (SystemExit(143), 143)])
def test_an_earlier_success_is_gone_before_the_work_starts(
    run, command, monkeypatch, error, status
):
    def crash(_):
        assert read_json(STATUS[1])["exit_status"] is None
        raise error

    run(*command)
    monkeypatch.setattr(predict, "predict", crash)
    with pytest.raises(type(error)):
        run(*command)
    assert ending()[0] == status


def test_it_replaces_no_other_file(run, command):
    Path("notes.json").write_text("{}")
    assert "no earlier --status-file" in run.refuses(*command[:-1], "notes.json")
    assert Path("notes.json").read_text() == "{}"
