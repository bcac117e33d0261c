"""Which classifier is best, overall and for each pair of classes, and whether by chance."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER, TIE, add_up
from genreconf.analysis.metrics import rows_of, within_chance
from genreconf.report.findings import Findings

MOST_PAIRS = 15


class Recommendation(NamedTuple):
    """The candidates that confuse a pair of classes least.

    Attributes:
        errors: For each candidate, its errors between the two classes, in both directions.
        as_good: The other candidates whose errors are within chance of a recommended one's.
            Empty also if the records are not independent, so that this cannot be told.
    """

    classes: tuple[str, str]
    errors: dict[str, float]
    by_belief: list[str]
    by_error_impact: list[str]
    recommended: list[str]
    as_good: list[str]


def as_good_as_best(findings: Findings) -> list[str]:
    """The other classifiers whose accuracy is within chance of the best one's.

    Trained models have a paired test instead, which this weaker one could contradict.
    """
    (_, best), *others = findings.ranked
    if "accuracy_interval" not in best or "model_comparison" in findings.metrics:
        return []
    return [name for name, other in others if within_chance(*_errors(best), *_errors(other))]


def most_confused(counts: pa.Table, how_many: int) -> list[tuple[str, str, float]]:
    """The pairs of classes with the most errors in both directions, and those errors."""
    order = [("count", "descending"), ("a", "ascending"), ("b", "ascending")]
    pairs = _pair_errors(counts)
    pairs = pairs.take(pc.select_k_unstable(pairs, how_many, order)) if len(pairs) else pairs
    return [(row["a"], row["b"], row["count"]) for row in pairs.to_pylist()]


def recommendations(findings: Findings) -> list[Recommendation]:
    """The best classifiers for the most confused pairs, or the best kinds of feature if several."""
    tables, metrics = findings.tables, findings.metrics
    if "compared" in metrics:
        lowest = tables["lowest_confusion_by_features"]
        candidates = {
            metrics["classifiers"][name]["features"]: name for name in metrics["compared"]
        }
    else:
        lowest = tables["lowest_confusion"]
        candidates = {name: name for name, _ in findings.ranked}
    if len(candidates) < 2:
        return []
    counts = {key: rows_of(tables["counts"], name) for key, name in candidates.items()}
    can_test = "accuracy_interval" in findings.ranked[0][1]
    shown = {key: short_name(key, list(candidates)) for key in candidates}
    result = []
    for a, b, _ in most_confused(pa.concat_tables(counts.values()), MOST_PAIRS):
        is_pair = (pc.field("class_a") == a) & (pc.field("class_b") == b)
        (row,) = lowest.filter(is_pair).to_pylist()
        by_belief, by_impact, recommended = (
            [shown[key] for key in candidates if TIE + key + TIE in TIE + row[column] + TIE]
            for column in ("by_belief", "by_error_impact", "recommended")
        )
        rates = {shown[key]: _errors_between(table, a, b) for key, table in counts.items()}
        as_good = _as_good(rates, recommended) if can_test else []
        errors = {name: rate[0] for name, rate in rates.items()}
        result.append(Recommendation((a, b), errors, by_belief, by_impact, recommended, as_good))
    return result


def short_name(name: str, names: list[str]) -> str:
    """A classifier's name without the pieces, such as `tfidf`, that all the names have."""
    uses = Counter(piece for other in names for piece in set(other.split("/")))
    return "/".join(piece for piece in name.split("/") if uses[piece] < len(names)) or name


def _errors(metrics: dict[str, Any]) -> tuple[float, float]:
    return metrics["records"] * (1 - metrics["accuracy"]), metrics["records"]


def _pair_errors(counts: pa.Table) -> pa.Table:
    true, predicted = counts["true"], counts["predicted"]
    columns = {
        "a": pc.min_element_wise(true, predicted),
        "b": pc.max_element_wise(true, predicted),
        "count": counts["count"],
    }
    is_error = pc.and_(pc.not_equal(true, predicted), pc.not_equal(predicted, NO_ANSWER))
    return add_up(pa.table(columns).filter(is_error))


def _errors_between(counts: pa.Table, a: str, b: str) -> tuple[float, float]:
    """The errors between two classes, and the records that they have."""
    rows = counts.filter(pc.is_in(counts["true"], pa.array([a, b])))
    is_swapped = pc.equal(rows["predicted"], pc.if_else(pc.equal(rows["true"], a), b, a))
    amounts = rows["count"].to_numpy()
    return amounts[np.asarray(is_swapped)].sum().item(), amounts.sum().item()


def _as_good(rates: dict[str, tuple[float, float]], recommended: list[str]) -> list[str]:
    best = min(rates[name] for name in recommended)
    return [
        name
        for name, rate in rates.items()
        if name not in recommended and within_chance(*rate, *best)
    ]
