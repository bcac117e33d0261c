"""Copies, altered or not, flatter neither the promise nor `evaluate`."""

import random
import string

import numba
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulations import World
from support import QUICK, only_classifier, write_csv

from genreconf.engines.local import LocalRecords
from genreconf.features.fields import Fields
from genreconf.training import near_copies, outlines
from genreconf.training.repeats import copied_times

edit_distance = numba.njit(outlines._edit_distance)


def letters(draw, count):
    return "".join(draw.choices(string.ascii_lowercase, k=count))


def replaced(text, draw, count=1):
    place = draw.randrange(len(text) - count)
    return text[:place] + letters(draw, count) + text[place + count :]


ALTERATIONS = {
    "a typo": replaced,
    "two typos": lambda text, draw: replaced(replaced(text, draw), draw),
    "three letters": lambda text, draw: replaced(text, draw, 3),
    "a serial": lambda text, draw: f"{text} ref {draw.randrange(10**6)}",
    "a mark in front": lambda text, _: f"Second delivery: {text}",
    "any word behind": lambda text, draw: f"{text} {letters(draw, 9)}",
    "cut short": lambda text, _: text[:14],
}


def families_of(rows, batch_size=10_000):
    batch = pa.record_batch({"text0": [row[0] for row in rows], "label": [row[1] for row in rows]})
    batches = [batch[at : at + batch_size] for at in range(0, len(batch), batch_size)]
    copies = near_copies.find_near_copies(LocalRecords([batches.copy]), len(batch))
    return copies.family_keys(Fields(batch).dedup_keys()).tolist()


def guessed(count, alteration):
    """Texts whose codes cannot be learned, and an altered copy of each."""
    world, draw = World(0), random.Random(0)
    rows = [(world.text().words, str(draw.randrange(12))) for _ in range(count)]
    return rows + [(ALTERATIONS[alteration](text, draw), code) for text, code in rows]


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_altered_copies_of_guessed_labels_are_no_evidence(run, alteration):
    rows = guessed(400, alteration)
    assert 360 < len(set(families_of(rows))) < 440
    printed = run.train([(n, *row) for n, row in enumerate(rows)], "--learner", "neighbours")
    assert "Nothing will be coded automatically" in printed


@pytest.mark.parametrize("copies", ["altered", "a part three times"])
def test_evaluate_is_not_flattered(run, copies):
    rows = guessed(400, "a typo")
    rows = rows if copies == "altered" else rows[:400] + rows[:150] * 2
    write_csv("t.csv", rows, ("text", "code"))
    options = "--learner", "neighbours", "--reliability", "none", "--folds", 3
    run("evaluate", "t.csv", "--label", "code", "--out", "out", *options)
    assert only_classifier("out")["accuracy"] < 0.2


def test_a_copy_in_another_group_is_no_evidence(run):
    rows = [(n, *row, f"group {n // 2}") for n, row in enumerate(guessed(400, "a typo"))]
    options = "--learner", "neighbours", "--group", "group"
    printed = run.train(rows, *options, header=("id", "text", "code", "group"))
    assert "Nothing will be coded automatically" in printed


def test_other_words_other_codes_and_common_answers_are_no_copies():
    rows = [("pig farming", "1"), ("cow farming", "1"), ("pig farmng", "2"), ("7", "1"), ("8", "1")]
    rows += [("内科护士", "1"), ("外科医士", "1"), *((f"nurse {n}", "3") for n in range(50))]
    assert len(set(families_of(rows))) == len(rows)


def test_a_word_that_people_add_to_any_answer_marks_no_copies():
    draw = random.Random(0)
    answers = [letters(draw, 12) for _ in range(1000)]
    rows = [(text, "1") for text in answers[:500]]
    rows += [(f"I think {text}", "1") for text in answers[400:800]]
    assert len(set(families_of(rows))) == 900
    assert len(set(families_of(rows[:600]))) == 500


def test_titles_that_continue_a_few_common_ones_are_no_copies():
    draw = random.Random(0)
    titles = [letters(draw, 12) for _ in range(750)]
    rows = [(title, str(number % 25)) for number, title in enumerate(titles)]
    continued = [(f"{title} {letters(draw, 9)}", code) for title, code in rows[:50] * 5]
    assert len(set(families_of(rows + continued))) == 1000
    copied = [(f"{title} {letters(draw, 9)}", code) for title, code in rows[:125]]
    assert len(set(families_of(rows + copied))) == 750


def test_long_texts_and_serials_with_letters_are_matched():
    draw = random.Random(0)
    text, other = (" ".join(letters(draw, 6) for _ in range(900)) for _ in "12")
    texts = text, f"Fwd: {replaced(text, draw)} (copy)", other, "cook 7f3a9bc2", "cook 01dd4e"
    keys = families_of([(text, "1") for text in texts])
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 3]


def test_a_common_pattern_is_no_family_however_many_codes_its_texts_have(run):
    rows = [(f"kind{number}", f"{code:02}") for number in range(20) for code in range(60)]
    assert len(set(families_of(rows))) == 20
    write_csv("kinds.csv", rows, header=("text", "label"))
    run("evaluate", "kinds.csv", *QUICK, "--folds", 2, "--out", "results")


def test_families_depend_on_neither_order_nor_batches_and_survive_division(monkeypatch):
    monkeypatch.setattr(near_copies, "TASK_RECORDS", 150)
    rows = guessed(400, "a typo")
    families = families_of(rows)
    assert len(set(families)) == pytest.approx(400, abs=4)
    assert families_of(rows[::-1], batch_size=37)[::-1] == families


@given(st.text("abc", max_size=9), st.text("abc", max_size=9), st.integers(0, 6))
def test_the_edit_distance_is_that_of_the_full_table(first, second, most):
    table = np.add.outer(np.arange(len(first) + 1), np.arange(len(second) + 1))
    for i, j in np.ndindex(len(first), len(second)):
        steps = [table[i, j + 1] + 1, table[i + 1, j] + 1, table[i, j] + (first[i] != second[j])]
        if i and j and first[i - 1 : i + 1] == second[j - 1 : j + 1][::-1]:
            steps.append(table[i - 1, j - 1] + 1)
        table[i + 1, j + 1] = min(steps)
    encoded = (np.frombuffer(text.encode(), np.uint8) for text in (first, second))
    distance = edit_distance(*encoded, most, np.empty(99, np.int64))
    assert distance == min(table[-1, -1], most + 1)


@pytest.mark.parametrize("times", [1, 2, 3, 7, 20])
@pytest.mark.parametrize("share", [0.2, 1])
def test_counts_show_how_often_a_part_was_given(times, share):
    draw = np.random.default_rng(0)
    chances = 1 / (5 + np.arange(20_000)) ** 0.7
    texts = draw.choice(20_000, 4000, p=chances / chances.sum())
    texts = np.append(texts, np.repeat(texts[: int(4000 * share)], times - 1))
    shown = copied_times(np.unique(texts, return_counts=True)[1], numbered=True)
    assert max(shown, 2) == max(times, 2)  # One copy is always allowed for.


def test_answers_that_really_repeat_are_not_taken_for_copies():
    draw = np.random.default_rng(0)
    for _ in range(20):
        for counts in draw.poisson(7, 400), draw.poisson(30, 5000), draw.zipf(2, 100_000):
            assert copied_times(counts[counts > 0], numbered=True) == 1
