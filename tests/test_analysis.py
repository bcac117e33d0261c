import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support
from support import only_classifier, read_rows, write_csv

from genreconf import confusion_tables
from genreconf.analysis import confusion
from genreconf.analysis.coverage import Histogram
from genreconf.analysis.metrics import hierarchical_metrics, wilson
from genreconf.errors import UserError

CLASSES = range(4)
MATRICES = st.lists(
    st.lists(st.sampled_from([0, 0, 1, 2, 3, 6]), min_size=4, max_size=4), min_size=4, max_size=4
)


def over(part, whole):
    return Fraction(part) / whole if whole else Fraction(0)


def by_definition(n):
    """Raw and normalised belief and error impact, each by (true, predicted)."""
    cells = list(itertools.product(CLASSES, CLASSES))
    raw_b = {(a, b): over(n[a][b], sum(n[a])) for a, b in cells}
    raw_e = {
        (a, b): over(n[a][b] * (a != b), sum(n[c][b] for c in CLASSES if c != b)) for a, b in cells
    }
    belief = {(a, b): over(raw_b[a, b], sum(raw_b[c, b] for c in CLASSES)) for a, b in cells}
    impact = {(a, b): over(raw_e[a, b], sum(raw_e[a, c] for c in CLASSES)) for a, b in cells}
    return {"belief": (raw_b, belief), "error_impact": (raw_e, impact)}


def tables_of(matrices):
    import pyarrow as pa

    rows = [
        {"classifier": name, "true": a, "predicted": b, "count": n[a][b]}
        for name, n in matrices.items()
        for a, b in itertools.product(CLASSES, CLASSES)
    ]
    tables = confusion.confusion_tables(confusion.add_up(pa.Table.from_pylist(rows)))
    return {name: table.to_pylist() for name, table in tables.items()}


@given(MATRICES.filter(np.any))
def test_measures_equal_exact_fractions(n):
    tables, exact = tables_of({"x": n}), by_definition(n)
    for name, (raw, normalised) in exact.items():
        actual = {(row["true"], row["predicted"]): row for row in tables[name]}
        assert actual.keys() == {cell for cell in raw if raw[cell]}
        for cell, row in actual.items():
            assert (row["raw"], row["normalised"]) == pytest.approx(
                (raw[cell], normalised[cell]), rel=1e-12
            )
        levels = {
            (row["class_a"], row["class_b"]): row[f"confusion_{name}"] for row in tables["pairs"]
        }
        for a, b in itertools.combinations(CLASSES, 2):
            assert levels.get((a, b), 0) == pytest.approx(
                normalised[a, b] + normalised[b, a], rel=1e-12
            )


@given(MATRICES.filter(np.any), MATRICES.filter(np.any), st.integers(2, 49))
def test_lowest_confusion_ties_are_those_of_fractions(first, second, factor):
    matrices = {"x": first, "y": second, "z": (np.array(first) * factor).tolist()}
    exact = {name: by_definition(n) for name, n in matrices.items()}
    rows = tables_of(matrices)["lowest_confusion"]
    assert len(rows) == np.count_nonzero(
        np.triu(sum(np.array(n) + np.transpose(n) for n in matrices.values()), 1)
    )
    for row in rows:
        a, b, union = row["class_a"], row["class_b"], set()
        for measure in "belief", "error_impact":
            levels = {
                name: measures[measure][1][a, b] + measures[measure][1][b, a]
                for name, measures in exact.items()
            }
            lowest = [name for name in levels if levels[name] == min(levels.values())]
            assert row[f"by_{measure}"] == " | ".join(lowest)
            union |= set(lowest)
        assert row["recommended"] == " | ".join(sorted(union))


def test_levels_that_floats_cannot_tell_apart_are_no_tie():
    def nearly(count):
        return [[count, 1, 0, 0], [0, 1, 0, 0], [0] * 4, [0] * 4]

    (row,) = tables_of({"x": nearly(10**12), "y": nearly(10**12 + 1)})["lowest_confusion"]
    assert (row["by_belief"], row["by_error_impact"]) == ("y", "x | y")


def test_the_command_on_counts(run):
    n = [[8, 1, 1], [2, 2, 0], [1, 3, 2]]
    write_csv("n.csv", [(a, b, n[a][b]) for a in range(3) for b in range(3)], ("is", "said", "n"))
    run(
        "confusion", "n.csv", "--label", "is", "--predicted", "said", "--count", "n", "--out", "out"
    )
    first = read_rows("out/pairs.csv")[0]
    assert float(first["confusion_belief"]) == pytest.approx(19 / 44)
    assert float(first["confusion_error_impact"]) == pytest.approx(6 / 5)
    assert len(read_rows("out/counts.csv")) == 8


def test_class_metrics_equal_scikit_learns(run):
    random = np.random.default_rng(0)
    true, predicted = random.choice(list("abc"), 200), random.choice(list("abcd"), 200)
    write_csv("p.csv", zip(true, predicted, strict=True), ("label", "predicted"))
    run("confusion", "p.csv", "--out", "out")
    reference = precision_recall_fscore_support(true, predicted, zero_division=0)
    ours = pd.read_csv("out/classes.csv")[["precision", "recall", "f1", "records"]]
    np.testing.assert_allclose(ours.T, reference)
    assert only_classifier("out")["macro_f1"] == pytest.approx(reference[2].mean())
    for name in "counts", "belief", "error_impact":  # A class that is never true has its column.
        assert "d" in {row["predicted"] for row in read_rows(f"out/{name}.csv")}


@given(st.integers(0, 50), st.integers(1, 50))
def test_intervals_equal_scipys(right, wrong):
    reference = binomtest(right, right + wrong).proportion_ci(method="wilson")
    assert wilson(right, right + wrong).tolist() == pytest.approx(reference, abs=1e-6)


def test_hierarchical_metrics_count_shared_ancestors():
    metrics = hierarchical_metrics(["abc", "abc", "z"], ["abd", "xbc", "zy"], [2, 1, 1])
    assert list(metrics.values()) == pytest.approx([5 / 11, 5 / 10, 10 / 21])


def test_coverage_and_calibration():
    histogram = Histogram()
    histogram.add(np.array([0.95, 0.85, 0.55, 0.15]), np.array([True, True, False, True]))
    assert histogram.coverage_at(0.9) == 0.5
    assert histogram.area() == pytest.approx(np.mean([1, 1, 2 / 3, 3 / 4]))
    assert histogram.calibration_error() == pytest.approx(
        np.mean([0.05, 0.15, 0.55, 0.85]), abs=1e-3
    )


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical])
@pytest.mark.parametrize(
    "names", [[0, 1, 2], [-5, 10**9, 7], [1.0, 2.0, 3.0], ["0110", "110", "NA"]]
)
def test_confusion_tables_of_columns(kind, names):
    true, predicted = (
        [names[index] for index in (0, 0, 1, 2)],
        [names[index] for index in (0, 1, 1, 1)],
    )
    counts = confusion_tables(kind(true), kind(predicted))["counts"]
    a, b, c = (str(name).removesuffix(".0") for name in names)
    assert set(zip(counts["true"], counts.predicted, counts["count"], strict=True)) == {
        (a, a, 1),
        (a, b, 1),
        (b, b, 1),
        (c, b, 1),
    }


def test_confusion_tables_compares_classifiers_and_counts_missing_answers():
    frame = pd.DataFrame({"is": list("aab"), "x": ["a", None, "b"], "y": list("abb")})
    tables = confusion_tables("is", {"x": "x", "y": "y"}, data=frame)
    assert tables["lowest_confusion"].recommended.tolist() == ["y", "x"]
    with pytest.raises(UserError, match="2 true classes but 1"):
        confusion_tables([1, 2], [1])
