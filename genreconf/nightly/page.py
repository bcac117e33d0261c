"""The report of a night, with the confusion tables of the audits so far."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import add_up
from genreconf.batches import whole
from genreconf.coding.codebook import Codebook
from genreconf.evaluation.results import REPORT, Results
from genreconf.records import EXCERPT
from genreconf.report.page import render
from genreconf.settings import Settings

_NAME = "audits"


def write_night_report(
    folder: Path,
    night: dict[str, Any],
    audits: pa.Table | pa.RecordBatch,
    settings: Settings,
    codebook: Codebook | None,
) -> None:
    """Write a night's page, with the tables of its `audits`.

    They have the columns `label` and `predicted`, and may have `id`, `confidence` and `text`.
    """
    if not len(audits):
        (folder / REPORT).write_text(render(None, night), "utf-8")
        return
    audits = pa.table(audits).rename_columns({"label": "true"})
    audits = audits.add_column(0, "classifier", pa.repeat(_NAME, len(audits)))
    pairs = audits.select(["classifier", "true", "predicted"])
    counts = add_up(pairs.append_column("count", pa.repeat(1, len(pairs))))

    columns = "classifier", "id", "true", "predicted", "confidence"
    errors = audits.select([name for name in columns if name in audits.column_names])
    if settings.examples and "text" in audits.column_names:
        errors = errors.append_column("text", pc.utf8_slice_codeunits(audits["text"], 0, EXCERPT))
    errors = errors.filter(pc.not_equal(errors["true"], errors["predicted"]))
    results = Results.of(counts, settings.parts, codebook, must_fit=False)
    results.write(folder, [whole(errors)], night)
