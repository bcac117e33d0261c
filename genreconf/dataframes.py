"""`genreconf.confusion_tables`: the paper's tables from columns, as pandas DataFrames."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis import confusion
from genreconf.analysis.counting import count_pairs, or_no_answer
from genreconf.errors import UserError
from genreconf.inputs.tables.memory import to_arrow, to_text_array


def confusion_tables(
    true: Any, predicted: Any, data: Any = None, classifier: str = "classifier"
) -> dict[str, pd.DataFrame]:
    """Belief, error impact and pairwise confusion, as `genreconf confusion` writes them.

    Args:
        true: The true classes: a list, array or Series, or else a column of `data`.
        predicted: The predicted classes, likewise. A dictionary of them compares classifiers.
        data: A pandas or Spark DataFrame. Spark counts the records, and sends only the counts.
        classifier: The name of a single classifier.

    Returns:
        `counts`, `belief`, `error_impact`, `pairs` and `lowest_confusion`. Classes are text.
    """
    pieces = []
    by_classifier = predicted if isinstance(predicted, dict) else {classifier: predicted}
    for name, predictions in by_classifier.items():
        true_values, predicted_values, counts = _count(true, predictions, data)
        labels, answers = (
            pc.utf8_trim_whitespace(to_text_array("class", column).fill_null(""))
            for column in (true_values, predicted_values)
        )
        columns = {"true": labels, "predicted": or_no_answer(answers), "count": counts}
        table = pa.table({"classifier": pa.repeat(str(name), len(labels))} | columns)
        pieces.append(table.filter(pc.not_equal(labels, "")))
    counts = confusion.add_up(pa.concat_tables(pieces))
    if not len(counts):
        raise UserError("No record has a true class, so there is nothing to count.")
    return {name: table.to_pandas() for name, table in confusion.confusion_tables(counts).items()}


def _count(true: Any, predicted: Any, data: Any) -> tuple[Any, Any, Any]:
    if hasattr(data, "sparkSession"):
        from genreconf.inputs.spark_tables import column_named  # PySpark is slow to import.

        columns = (
            column_named(column) if isinstance(column, str) and column in data.columns else column
            for column in (true, predicted)
        )
        rows = (
            data.select(*columns)
            .toDF("true", "predicted")
            .groupBy("true", "predicted")
            .count()
            .collect()
        )
        return [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows]
    if data is not None:
        true, predicted = (
            data[column] if isinstance(column, str) else column for column in (true, predicted)
        )
    if isinstance(true, str) or type(true).__module__.startswith("pyspark"):
        raise UserError("A column or its name needs its DataFrame. Pass that as data=.")
    if len(true) != len(predicted):
        raise UserError(f"There are {len(true):,} true classes but {len(predicted):,} predictions.")
    return count_pairs(to_arrow(true), to_arrow(predicted))
