"""The manual's commands and examples run, and it names all options."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import accession
import pandas as pd
import pytest
import survey
import synthetic
from support import ROOT, read_rows

from genreconf.cli import COMMANDS, main
from genreconf.settings import OPTIONS, flag

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
GUIDES = [page for page in PAGES if not page.name.startswith("tutorial")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("genreconf ")]


def without_figures(text):
    """Another processor may give slightly different figures, and so other column widths."""
    return re.sub(r"\s+", " ", re.sub(r"\d[\d,.]*", "N", text)).strip()


def follow(tutorial):
    """Run a tutorial in a shell, and check that it prints the lines that the page shows."""
    for folder in "conf", "examples":
        shutil.copytree(ROOT / folder, folder)
    script = 'genreconf() { python -m genreconf "$@"; }\n' + "".join(blocks(tutorial, "sh"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert shell.returncode == 0, shell.stderr
    for line in "".join(blocks(tutorial, "text")).splitlines():
        assert without_figures(line) in without_figures(shell.stdout)


@pytest.fixture
def demo(run):
    shutil.copytree(ROOT / "conf", "conf")
    synthetic.write("var/synthetic")
    return run


@pytest.mark.usefixtures("run")
def test_the_survey_tutorial_ends_in_published_totals():
    tutorial = DOCS / "tutorial-survey.md"
    assert blocks(tutorial, "toml") == [(ROOT / "conf" / "office.toml").read_text()]
    follow(tutorial)
    final = pd.read_parquet("var/office/final/coded.parquet")
    assert sorted(final.id) == sorted(survey.TRUE_CODES)
    assert set(final.decided_by) == {"model", "person"}
    by_model = final[final.decided_by == "model"]
    assert len(by_model) > 0.4 * len(final)
    assert (by_model.code == by_model.id.map(survey.TRUE_CODES)).mean() >= 0.9

    rows = read_rows("var/office/final/totals.csv")
    assert {row["region"] for row in rows} == {"", "north", "south"}
    true_totals = Counter(survey.TRUE_CODES.values())
    is_covered = [
        float(row["low"]) <= true_totals[row["class"]] <= float(row["high"])
        for row in rows
        if row["level"] == "code" and not row["region"]
    ]
    assert sum(is_covered) >= 0.85 * len(true_totals)


@pytest.mark.usefixtures("run")
def test_the_archive_tutorial_ends_in_a_sorted_folder():
    follow(DOCS / "tutorial-archive.md")
    folder = Path("var/archive/sorted")
    filed = {path: path.relative_to(folder).parts[0] for path in folder.rglob("*.pdf")}
    assert filed.pop(folder / "rejected/copies/torn.pdf")
    assert len(filed) == accession.DOCUMENTS + 1  # One is there twice.
    assert set(filed.values()) == set(accession.SENTENCES)
    rows = read_rows("var/archive/list.csv")
    assert [row["duplicate_of"] for row in rows if row["duplicate_of"]] == ["000.pdf"]
    automatic = [row for row in rows if row["status"] == "auto"]
    assert len(automatic) > 0.7 * len(rows)
    right = sum(row["predicted"] == accession.genre_of(Path(row["id"])) for row in automatic)
    assert right >= 0.9 * len(automatic)


@pytest.mark.parametrize("page", [*filter(commands, GUIDES)], ids=lambda page: page.name)
def test_commands(demo, page):
    if page.name == "documents.md":
        accession.write("var/archive")
        accession.sample("var/archive")
    for arguments in commands(page):
        assert demo(*arguments)


def test_python_examples(demo, spark, capsys):
    source = "".join(blocks(DOCS / "python.md", "python"))
    exec(source.replace('"var/', f'"{Path.cwd()}/var/'), {})  # The JVM has another working folder.
    assert "608110-1-NVT-NVT" in capsys.readouterr().out


def test_the_reference_names_every_option():
    reference = (DOCS / "reference.md").read_text()
    assert [name for name in OPTIONS if name != "inputs" and flag(name) not in reference] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_option_of_a_command_once_and_the_common_ones_first(command, capsys):
    example = COMMANDS[command].example
    with pytest.raises(SystemExit):
        main([command, "--help"])
    _, common, *others = re.split(r"^\w[\w ]*:$", capsys.readouterr().out, flags=re.MULTILINE)
    listed = re.findall(r"^  (--[\w-]+)", common + "".join(others), re.MULTILINE)
    names = (name for name, option in OPTIONS.items() if command in option.commands)
    expected = {*map(flag, names), "--config", "--status-file"} - {"--inputs"}
    assert sorted(listed) == sorted(expected)
    assert all(word in common for word in ("--config", "--model", "--label") if word in example)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub("[,']", "", line).lower().replace(" ", "-") for line in headings
            ]
