import random
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import QUICK, ROOT, read_rows, write_csv, write_table

from genreconf.coding.rules import CONFLICT, NO_RULE, Rules
from genreconf.evaluation.rule_scores import RuleScores

JOBS = {"ward nurse": "0110", "school nurse": "0110", "pipe welder": "7212", "head cook": "5120"}


def rules_from(rows, conditions=("a", "b")):
    texts, codes, *cells = (pa.array(column) for column in zip(*rows, strict=True))
    return Rules(np.arange(len(rows)), texts, codes, dict(zip(conditions, cells, strict=False)))


def batch_from(records, names=("text0", "rules0", "rules1")):
    columns = (pa.array(column, pa.string()) for column in zip(*records, strict=True))
    reason = pa.nulls(len(records), pa.string())
    return pa.record_batch(dict(zip(names, columns, strict=False)) | {"reason": reason})


def words_of(text):
    return re.findall(r"[\w*]+", re.sub(r"\*+", "*", text or "").casefold())


def brute_force(rules, record):
    """Try every rule as a regular expression, and rank those that match as the manual says."""
    text, *values = record
    text = "".join(word + " " for word in words_of((text or "").replace("*", " ")))
    matches = []
    for number, (pattern, _, *cells) in enumerate(rules):
        words = words_of(pattern or "*")
        regex = "".join("(.* )?" if w == "*" else w.replace("*", ".*") + " " for w in words)
        cells = [re.sub(r"\*+", "*", cell or "*").lower() for cell in cells]
        if re.fullmatch(regex, text) and all(
            re.fullmatch(re.escape(cell).replace(r"\*", ".*"), (value or "").strip().lower())
            for cell, value in zip(cells, values, strict=True)
        ):
            stars = "".join(words).count("*")
            rank = (
                stars == 0,
                sum(cell != "*" for cell in cells),
                len("".join(words)) + len(words) - stars,
                -stars,
                sum("*" not in cell for cell in cells),
                sum(len(cell.replace("*", "")) for cell in cells if "*" in cell),
            )
            matches.append((rank, number))
    best = [number for rank, number in matches if rank == max(matches)[0]]
    if len({rules[number][1] for number in best}) > 1:
        return CONFLICT
    return best[0] if best else NO_RULE


PIECES = ["a", "b", "Ä", "ab", "abbaab", "看", " ", " ", "-", "*"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
PATTERNS = st.lists(st.sampled_from([*PIECES, "*", "*"]), max_size=5).map("".join)
CELLS = st.sampled_from(["", "", "", "*", "<1", ">1", "X", "x1", "x*", "*1", "x*1"])
VALUES = st.sampled_from([None, "", "<1", ">1", "x", " X1 ", "x21"])


@settings(max_examples=300)
@given(
    st.lists(st.tuples(PATTERNS, st.sampled_from("pq"), CELLS, CELLS), min_size=1, max_size=25),
    st.lists(st.tuples(st.none() | TEXTS, VALUES, VALUES), min_size=1, max_size=25),
)
def test_the_matcher_equals_brute_force(rows, records):
    rules = rules_from(rows)
    repeats = {later for later, _ in rules.conflicts()}
    rows = [row for number, row in enumerate(rows) if number not in repeats]
    actual = rules_from(rows).deciding(batch_from(records))
    assert actual.tolist() == [brute_force(rows, record) for record in records]


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("Ward-Nurse", ["ward nurse", " WARD  NURSE!"], ["ward nurses", "wardnurse"]),
        ("nurse*", ["nurse", "nursery", "nurse aide"], ["a nurse"]),
        ("* nurse *", ["nurse", "a nurse", "nurse, ward"], ["nursery", "wetnurse"]),
        ("*straße*", ["Hauptstrasse 1"], ["strase"]),
        ("c++ *", ["C++ developer"], ["C developer", "C# developer"]),
        ("?", ["", None, "---", "***"], ["a"]),
    ],
)
def test_patterns(pattern, matched, unmatched):
    batch = batch_from([(text,) for text in matched + unmatched])
    actual = rules_from([(pattern, "1")]).deciding(batch)
    assert actual.tolist() == [0] * len(matched) + [NO_RULE] * len(unmatched)


@pytest.fixture
def trained(run):
    run.train([(n, *job) for n, job in enumerate(JOBS.items())], *QUICK)
    return run


def refusal(run, rows, *options, header=("text", "code")):
    write_csv("rules.csv", rows, header)
    arguments = "train.csv", "--model", "model", "--out", "out.csv", "--rules", "rules.csv"
    return run.refuses("predict", *arguments, *options)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_rules_decide_their_records_and_leave_the_others_alone(trained, kind):
    rows = [
        ("*welder*", "7212", "a note"),
        ("welder's nurse", "0110", ""),
        ("n/a", "Uncodable", ""),
        ("*cook*", "REVIEW", ""),
        ("*chef*", "5120", ""),
        ("*nun *", "0110", ""),
    ]
    texts = ["nurse welder", "Welder's NURSE", "N / A", "head cook", "nun chef", "ward nurse"]
    before = trained.predict(texts)
    file = write_table(f"rules.{kind}", rows, ("Text", "Code", "# why"))
    after = trained.predict(texts, "--rules", file)
    shown = "predicted", "status", "reason", "decided_by"
    assert [tuple(row[name] for name in shown) for row in after[:4]] == [
        ("7212", "auto", "", "rule"),
        ("0110", "auto", "", "rule"),
        ("uncodable", "auto", "", "rule"),
        ("5120", "review", "sent_by_rule", "rule"),
    ]
    assert after[3]["suggestions"] == before[3]["suggestions"]
    assert after[5] == before[5]
    assert after[5]["decided_by"] == "model"


def test_equally_specific_rules_that_disagree_send_the_record_to_review(trained):
    rows = [("*ward*", "0110"), ("*pipe*", "7212")]
    for order in rows, rows[::-1]:
        write_csv("rules.csv", order, ("text", "code"))
        (row,) = trained.predict(["pipe ward"], "--rules", "rules.csv")
        assert (row["status"], row["reason"]) == ("review", "conflicting_rules")


def test_faulty_rules_are_refused_by_row(trained):
    rows = [("nurse", "0110"), ("aide", "110"), ("cook", ""), ("", "7212"), ("*-*", "7212")]
    message = refusal(trained, rows)
    assert re.findall(r"row (\d)", message) == ["3", "4", "5", "6"]
    assert "'110' is not among the model's codes" in message
    message = refusal(trained, [("ward nurse", "0110"), ("cook", "5120"), ("Ward-Nurse", "7212")])
    assert "row 4 ('Ward-Nurse'): it gives 7212, but row 2 gives 0110" in message


def test_a_code_book_says_which_codes_a_rule_may_give(trained):
    book = [("0110", "Nurse", ""), ("51", "Services", ""), ("5121", "Chef", ""), ("7213", "W", "")]
    book += [("5120", "Cook", "5121"), ("7212", "Welder", "7213"), ("7212", "Welder", "5121")]
    write_csv("book.csv", book, ("code", "title", "replaced_by"))
    options = "--codebook", "book.csv"
    assert "7212 was split into 5121, 7213" in refusal(trained, [("x", "7212")], *options)
    assert "'110' is not a valid code" in refusal(trained, [("x", "110")], *options)
    write_csv("rules.csv", [("x", "5120"), ("y", "51"), ("z", "uncodable")], ("text", "code"))
    rows = trained.predict("xyz", "--rules", "rules.csv", *options)
    actual = [(row["predicted"], row["title"]) for row in rows]
    assert actual == [("5121", "Chef"), ("51", "Services"), ("uncodable", "")]


def test_a_rejected_record_stays_rejected(trained):
    write_csv("rules.csv", [("*", "7212")], ("text", "code"))
    write_csv("new.csv", [(1, "a"), (2, "b", "too many")], ("id", "text"))
    trained("predict", "new.csv", "--model", "model", "--out", "out.csv", "--rules", "rules.csv")
    assert [row["status"] for row in read_rows("out.csv")] == ["auto", "rejected"]


def test_each_rule_has_its_hits_and_accuracy():
    rules = rules_from([("a", "1", ""), ("*", "review", "x"), ("b", "2", ""), ("c", "2", "")])
    records = [("a", "", "1"), ("a", "x", "2"), ("b", "", "2"), ("d", "x", "1"), ("d", "", "1")]
    halves = RuleScores(rules), RuleScores(rules)
    for scores, half in zip(halves, (records[:2], records[2:]), strict=True):
        scores.add(batch_from(half, ("text0", "rules0", "label")))
    scores = halves[0].merge(halves[1])
    table = scores.table().to_pydict()
    assert (table["hits"], table["accuracy"]) == ([2, 1, 1, 0], [0.5, None, 1, None])
    assert table["conditions"] == ["", "a = x", "", ""]
    totals = {"records": 5, "coded": 3, "accuracy": 2 / 3, "sent_to_review": 1}
    assert totals.items() <= scores.metrics().items()


def test_a_condition_is_read_from_a_column_that_the_model_does_not_use(trained):
    rows = [("manager", "review", ""), ("manager", "0110", "86*"), ("manager", "5120", "8690")]
    write_csv("rules.csv", [(*row, "") for row in rows], ("text", "code", "Industry", "unused"))
    records = [("Manager", "8610"), ("manager", " 8690"), ("manager", ""), ("pipe welder", "8610")]
    write_csv("new.csv", records, ("text", "industry"))
    options = "--model", "model", "--out", "out.csv", "--rules", "rules.csv"
    trained("predict", "new.csv", *options)
    actual = [row["reason"] or row["predicted"] for row in read_rows("out.csv")]
    assert actual == ["0110", "5120", "sent_by_rule", "7212"]
    message = trained.refuses("predict", "train.csv", *options)
    assert "no column 'industry'" in message
    assert "--rules" in message


def survey(count, seed):
    """Most answers are clear. The vague ones have their usual code only 4 times in 5."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        kind = draw.randrange(40)
        if draw.random() < 0.7:
            rows.append((number, f"clear{kind} job", f"1{kind % 4}"))
        else:
            rows.append((number, f"vague{kind} job", f"2{(kind + (draw.random() < 0.2)) % 4}"))
    return rows


@pytest.mark.parametrize("star", ["", "*"])
@pytest.mark.parametrize("when", ["train", "predict"])
def test_the_target_holds_for_the_records_that_rules_leave(run, when, star):
    rules = [(f"clear{kind} job{star}", f"1{kind % 4}") for kind in range(40)]
    given = {when: ("--rules", write_csv("rules.csv", rules, ("text", "code")))}
    run.train(survey(4000, 1), "--learner", "bayes", *given.get("train", ()))
    new = survey(4000, 2)

    def accuracy_and_share(*options):
        rows = zip(run.predict([text for _, text, _ in new], *options), new, strict=True)
        right = [
            row["predicted"] == code
            for row, (_, _, code) in rows
            if (row["status"], row["decided_by"]) == ("auto", "model")
        ]
        return np.mean(right or [1]), len(right) / len(new)

    if when == "predict":  # Without the rules, the clear phrases pay for most of the vague ones.
        assert accuracy_and_share()[1] > 0.9
    accuracy, share = accuracy_and_share(*given.get("predict", ()))
    assert share < 0.05
    assert accuracy >= 0.9 or share * len(new) < 100


def test_a_model_keeps_its_rules_until_others_are_given(run):
    write_csv("rules.csv", [("boss", "5120", "inn")], ("text", "code", "place"))
    rows = [(n, *job, "") for n, job in enumerate(JOBS.items())]
    run.train(rows, "--rules", "rules.csv", *QUICK, header=("id", "text", "code", "place"))
    write_csv("new.csv", [("boss", "inn"), ("boss", "")], ("text", "place"))
    run("predict", "new.csv", "--model", "model", "--out", "out.csv")
    assert [row["decided_by"] for row in read_rows("out.csv")] == ["rule", "model"]
    write_csv("rules.csv", [], ("text", "code"))
    assert run.predict(["boss"], "--rules", "rules.csv")[0]["decided_by"] == "model"


def test_the_manuals_recipe_makes_rules_of_an_index(run, example, model):
    shutil.copytree(example, "var/synthetic", ignore=shutil.ignore_patterns("model"))
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)[1], {})
    entries = read_rows("var/index-rules.csv")
    texts = [entry["text"] for entry in entries] + ["engineering at some new place"]
    *ruled, new = run.predict(texts, "--rules", "var/index-rules.csv", model=model)
    assert len(ruled) > 1000
    assert [row["predicted"] for row in ruled] == [entry["code"] for entry in entries]
    assert {(row["status"], row["decided_by"]) for row in ruled} == {("auto", "rule")}
    assert new == run.predict(texts, model=model)[-1]


def test_rules_that_list_the_training_texts_leave_the_bound_of_new_texts_alone(run):
    rows = [(n, f"{['ward', 'pipe'][n % 2]} w{n % 7} w{n // 7}", str(n % 2)) for n in range(400)]
    write_csv("rules.csv", [row[1:] for row in rows], ("text", "code"))
    bounds = [
        re.search("new texts +(.*)", run.train(rows, "--learner", "bayes", *options))[1].split()
        for options in ((), ("--rules", "rules.csv"))
    ]
    assert bounds[0] == bounds[1]
    assert "none" not in bounds[0]
