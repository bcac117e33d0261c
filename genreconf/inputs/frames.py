"""DataFrames that Python callers give in place of an index, code book, rules or crosswalk."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from genreconf.errors import UserError
from genreconf.settings import TABLE_OPTIONS, Settings

MAX_SPARK_ROWS = 1_000_000  # These tables are collected on the driver.


def is_frame(value: Any) -> bool:
    """Whether a value is a DataFrame of pandas or Spark. PySpark is too slow to import for that."""
    return isinstance(value, pd.DataFrame) or hasattr(type(value), "sparkSession")


def settings_with_frames(keywords: Mapping[str, Any]) -> Settings:
    """Settings in which each DataFrame has a name, which messages use as they would a path."""
    frames: dict[str, pd.DataFrame] = {}

    def named(value: Any, name: str) -> Any:
        if not is_frame(value):
            return value
        frames[name] = _as_pandas(value, name)
        return name

    values = dict(keywords)
    for option in TABLE_OPTIONS:
        given = values.get(option)
        if isinstance(given, list | tuple):
            values[option] = [named(item, f"<{option}[{at}]>") for at, item in enumerate(given)]
        else:
            values[option] = named(given, f"<{option}>")
    return replace(Settings.of(values), frames=frames)


def _as_pandas(frame: Any, name: str) -> pd.DataFrame:
    """A pandas DataFrame whose columns are named by text, and include a named row index."""
    if not isinstance(frame, pd.DataFrame):
        rows = frame.limit(MAX_SPARK_ROWS + 1).collect()
        if len(rows) > MAX_SPARK_ROWS:
            raise UserError(f"{name} has over {MAX_SPARK_ROWS:,} rows. Give a smaller DataFrame.")
        return pd.DataFrame(rows, columns=frame.columns, dtype=object)  # Whole numbers stay exact.
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    return (frame.reset_index(levels) if levels else frame).rename(columns=str)
