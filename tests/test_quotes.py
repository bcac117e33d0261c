"""Delimited text comes back as it was written, and no quote makes a line vanish."""

import csv
import io
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import read, saved
from support import QUICK

from genreconf.errors import UserError
from genreconf.inputs.tables import lines
from genreconf.inputs.tables.base import MAX_ROW

pytestmark = pytest.mark.usefixtures("run")

HEADER = ("id", "text", "code")
PIECES = [*"a é,;|'\"\\\t\r\n", "\r\n", '""', '\\"', "=1+1", "'=1", "NA", "0110", ", "]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), max_size=12)
DELIMITERS = st.sampled_from(",;\t|")
BLOCKS = st.sampled_from([7, 31, 1 << 20])


def by_python(rows, delimiter, quoting=csv.QUOTE_MINIMAL):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=quoting).writerows([HEADER, *rows])
    return saved(content.getvalue())


def by_python_all_quoted(rows, delimiter):
    return by_python(rows, delimiter, csv.QUOTE_ALL)


def by_pandas(rows, delimiter):
    pd.DataFrame(rows, columns=HEADER).to_csv("t.csv", sep=delimiter, lineterminator="\r\n")
    return "t.csv"


def as_by_spark(rows, delimiter):
    def cell(text):
        is_plain = text and not set(text) & set(f'{delimiter}"\r\n')
        return text if is_plain else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'

    content = "".join(delimiter.join(map(cell, row)) + "\n" for row in [HEADER, *rows])
    return saved(content, "part-00000-1f-c000.csv")


@pytest.mark.parametrize("write", [by_python, by_python_all_quoted, by_pandas, as_by_spark])
@given(TEXTS, DELIMITERS, BLOCKS)
def test_awkward_cells_come_back_equal_wherever_blocks_end(
    monkeypatch, write, texts, delimiter, block
):
    monkeypatch.setattr(lines.Lines.__init__, "__defaults__", (block,))
    rows = [(str(n), text, "c") for n, text in enumerate(texts)]
    assert read(write(rows, delimiter)) == [(*row, None) for row in rows]


@given(
    st.lists(st.tuples(st.integers(0, 11), st.integers(0, 2), st.integers(0, 9)), max_size=6),
    DELIMITERS,
    BLOCKS,
)
def test_quotes_inserted_at_random_make_no_line_vanish(monkeypatch, places, delimiter, block):
    monkeypatch.setattr(lines.Lines.__init__, "__defaults__", (block,))
    rows = [[str(n), "big corn", f"c{n}"] for n in range(12)]
    for row, column, place in places:
        at = 0 if place < 4 else 99 if place < 8 else 1  # Mostly where a real quote would be.
        rows[row][column] = rows[row][column][:at] + '"' + rows[row][column][at:]
    found = read(saved("".join(delimiter.join(row) + "\n" for row in [HEADER, *rows])))
    assert len(found) == len(rows)
    for number in set(range(12)) - {row for row, _, _ in places}:
        assert found[number] == (*rows[number], None)


@pytest.mark.parametrize(("first", "second"), [('"', '"'), ('"big corn', 'pipes 12"')])
@pytest.mark.parametrize("end", [11, 12, 900])
@pytest.mark.parametrize("block", [1000, 1 << 20])
def test_two_stray_quotes_swallow_nothing(monkeypatch, first, second, end, block):
    monkeypatch.setattr(lines.Lines.__init__, "__defaults__", (block,))
    rows = [(str(n), {10: first, end: second}.get(n, "farmer"), "0110") for n in range(1000)]
    for delimiter, reason in ("\t", None), (",", "unclosed_quote"):
        name = saved("".join(delimiter.join(row) + "\n" for row in [HEADER, *rows]))
        assert read(name) == [(*row, reason if row[1][0] == '"' else None) for row in rows]


def test_a_stray_quote_in_a_file_larger_than_any_row_costs_one_line():
    rows = MAX_ROW // 800
    found = read(saved('id,text,code\n1,"open,c\n' + f"2,{'x' * 1000},c\n" * rows))
    assert [row[3] for row in found] == ["unclosed_quote"] + [None] * rows


@pytest.mark.parametrize(
    "text", ["Hi, my card is lost\nplease help", "12 High St, Leeds\nnights, mostly", "a,\nb"]
)
def test_prose_with_line_breaks_is_one_record(text):
    assert read(saved(f'text,code\n"{text}",card\n')) == [("1", text, "card", None)]


@pytest.mark.parametrize(
    "content",
    [
        'text,code\nnurse,a\n"big corn,farmer\npipes twelve",plumber\n',
        'id,text,code\n0,a,1\n1,"sales,freight,52\n2,clerk,33\n3,pipes 12",71\n',
        'text\nnurse\n"big corn\n' + "farmer\n" * 100 + 'pipes 12"\n',
    ],
)
def test_lines_that_could_be_one_record_or_several_are_refused(content):
    with pytest.raises(UserError, match=r"t\.csv, lines 3 to \d+: .*one record or several"):
        read(saved(content), label="text")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("header", "first", "last"),
    [("text", '"', '"'), ("text", '"big corn', 'pipes 12"'), ('"text"', '"', '"')],
)
def test_stray_quotes_in_one_column_are_named_and_nothing_is_coded(
    run, header, first, last, line_end
):
    run.train([(1, "cook", "5120"), (2, "nurse", "2221")], *QUICK)
    saved(line_end.join([header, "welder", first, "cook", "taxi driver", last, "nurse", ""]))
    message = run.refuses("predict", "t.csv", "--model", "model", "--out", "out.csv")
    assert "t.csv, lines 3 to 6: " in message


def test_the_named_lines_are_not_those_of_an_earlier_quote(monkeypatch):
    monkeypatch.setattr(lines.Lines.__init__, "__defaults__", (7,))
    with pytest.raises(UserError, match="lines 4 to 6: "):
        read(saved('text\npipes 12"\nnurse\n"\ncook\n"\n'), label="text")


@pytest.mark.parametrize(
    ("others", "options"),
    [
        (["nurse"], {"lineterminator": "\r\n"}),
        (["nurse"], {"quoting": csv.QUOTE_ALL}),
        (["nurse, ward", 'pipes 12"'], {}),
    ],
)
def test_line_breaks_in_one_column_that_a_library_wrote_are_part_of_the_text(others, options):
    texts = [*others, "my card\nis lost", "please help\n"]
    pd.DataFrame({"text": texts}).to_csv("t.csv", index=False, **options)
    assert [row[1] for row in read("t.csv", label="text")] == texts


def test_among_records_with_line_breaks_an_ambiguous_one_is_one_too():
    texts = ["my card\nis lost", "about something,tell\nme", "please\nhelp"]
    name = saved("text,code\n" + "".join(f'"{text}",card\n' for text in texts))
    assert [row[1] for row in read(name)] == texts


def test_a_renamed_file_of_spark_is_known_by_its_quotes():
    name = saved('id,text,code\n1,"nurse \\"ward\\" care",a\n2,"12\\" truck, lorry",b\n')
    assert [row[1] for row in read(name)] == ['nurse "ward" care', '12" truck, lorry']
