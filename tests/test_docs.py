"""The manual's commands and examples run, and it names all options."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import synthetic
from pages import WORDS, write_pdf
from support import ROOT

from genreconf.settings import OPTIONS, flag

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("genreconf ")]


@pytest.fixture
def demo(run):
    shutil.copytree(ROOT / "conf", "conf")
    synthetic.write("var/synthetic")
    return run


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands(demo, page):
    for genre in WORDS if page.name == "archive.md" else ():
        write_pdf(Path("unsorted", f"{genre}.pdf"), genre, 99)
        for number in range(5):
            write_pdf(Path("sorted", genre, f"{number}.pdf"), genre, number)
    for arguments in commands(page):
        assert demo(*arguments)


def test_python_examples(demo, spark, capsys):
    source = "".join(blocks(ROOT / "docs" / "python.md", "python"))
    exec(source.replace('"var/', f'"{Path.cwd()}/var/'), {})  # The JVM has another working folder.
    assert "608110-1-NVT-NVT" in capsys.readouterr().out


def test_the_reference_names_every_option():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in OPTIONS if name != "inputs" and flag(name) not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", page.read_text()):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall("^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
