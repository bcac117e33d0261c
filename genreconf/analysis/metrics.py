"""Accuracy, precision and recall, from one classifier's counts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from genreconf.analysis.confusion import NO_ANSWER, number_classes

_Z = 1.959964  # For 95% intervals.


def ratio(part: ArrayLike, whole: ArrayLike) -> NDArray[np.float64]:
    """A share, which is 0 where the whole is 0."""
    return np.asarray(part / np.where(np.equal(whole, 0), 1, whole), np.float64)


def wilson(right: ArrayLike, total: ArrayLike) -> NDArray[np.float64]:
    """The Wilson 95% interval for a proportion. The last axis has its lower and upper end."""
    right, total = np.asarray(right, np.float64), np.asarray(total, np.float64)
    half_width = _Z * np.sqrt(ratio(right * (total - right), total) + _Z**2 / 4)
    ends = np.stack([right + _Z**2 / 2 - half_width, right + _Z**2 / 2 + half_width], axis=-1)
    return np.clip(ends / (total + _Z**2)[..., None], 0, 1).round(12)


def within_chance(errors: float, records: float, other_errors: float, other_records: float) -> bool:
    """Whether two error rates differ by no more than chance would give 95 times in 100.

    This is the chi-squared test with Yates's correction. It treats the two sets of records as
    independent, so it is cautious about classifiers that were tested on the same ones.
    """
    if not records or not other_records:
        return True
    pooled = (errors + other_errors) / (records + other_records)
    spread = 1 / records + 1 / other_records
    difference = abs(errors / records - other_errors / other_records) - spread / 2
    return difference <= _Z * math.sqrt(pooled * (1 - pooled) * spread)


def class_metrics(counts: pa.Table) -> pa.Table:
    """Each class's precision, recall and F1. Intervals are left out if counts are weights."""
    classes, true, predicted = number_classes(counts)
    amounts = counts["count"].to_numpy()
    records = np.bincount(true, amounts, len(classes))
    predictions = np.bincount(predicted, amounts, len(classes))
    right = np.bincount(true, amounts * (true == predicted), len(classes))
    columns = {"class": classes, "records": records.astype(amounts.dtype)}
    for name, total in ("precision", predictions), ("recall", records):
        columns[name] = ratio(right, total)
        if amounts.dtype.kind == "i":
            columns[f"{name}_low"], columns[f"{name}_high"] = wilson(right, total).T
    columns["f1"] = ratio(2 * right, records + predictions)
    return pa.table(columns).filter(np.array(classes.to_pylist(), object) != NO_ANSWER)


def rows_of(table: pa.Table, classifier: str) -> pa.Table:
    """One classifier's rows of a table of results."""
    return table.filter(pc.equal(table["classifier"], classifier))


def overall_metrics(counts: pa.Table) -> dict[str, Any]:
    """The number of records, the accuracy, and the classes' mean precision, recall and F1."""
    _, true, predicted = number_classes(counts)
    amounts = counts["count"].to_numpy()
    records, right = amounts.sum().item(), amounts[true == predicted].sum().item()
    metrics = {"records": records, "accuracy": float(ratio(right, records))}
    if amounts.dtype.kind == "i":
        metrics["accuracy_interval"] = wilson(right, records).tolist()
    classes = class_metrics(counts)
    for name in "precision", "recall", "f1":
        metrics[f"macro_{name}"] = float(ratio(classes[name].to_numpy().sum(), len(classes)))
    return metrics


def hierarchical_metrics(
    true: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]], counts: Sequence[float]
) -> dict[str, float]:
    """Precision, recall and F over the codes' ancestors, given each code as its path of parts."""
    shared_parts = predicted_parts = true_parts = 0.0
    for truth, answer, count in zip(true, predicted, counts, strict=True):
        for true_part, predicted_part in zip(truth, answer, strict=False):
            if true_part != predicted_part:
                break
            shared_parts += count
        true_parts += count * len(truth)
        predicted_parts += count * len(answer)
    return {
        "hierarchical_precision": float(ratio(shared_parts, predicted_parts)),
        "hierarchical_recall": float(ratio(shared_parts, true_parts)),
        "hierarchical_f": float(ratio(2 * shared_parts, predicted_parts + true_parts)),
    }
