"""`report.html`: one file that works offline.

Templates write the summary, tables and charts. Only the confusion explorer needs the script.
"""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

import pyarrow as pa

from genreconf.analysis.metrics import rows_of
from genreconf.report import charts
from genreconf.report.comparison import as_good_as_best, most_confused, recommendations
from genreconf.report.explorer import explorer_data, to_json
from genreconf.report.findings import Findings

MOST_DOUBTS = 12

# Joined in this order into the page's one script.
_SCRIPTS = ("elements", "confusion", "matrix", "panels", "example", "search", "view", "explorer")


def render(
    findings: Findings | None,
    night: Mapping[str, Any] | None = None,
    errors: Iterable[pa.RecordBatch] | None = None,
) -> str:
    """The page of an evaluation, or of a night. A night without audits has no findings."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Slow to import.

    environment = Environment(
        loader=PackageLoader("genreconf", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(share="{:.1%}".format, number=lambda value: f"{round(value, 2):,}")
    folder = files("genreconf.report")
    script = "\n".join((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    values: dict[str, Any] = {
        "findings": findings,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    if findings:
        data = explorer_data(findings, errors)
        has_texts = bool(data["errors"]) and "text" in data["errors"]["columns"]
        values.update(data=to_json(data), has_errors=errors is not None, has_texts=has_texts)
    if night:
        nights = night.get("trend", [])
        values.update(night=night, trend=charts.trend(nights), new_models=charts.new_models(nights))
        return environment.get_template("night.html").render(values)
    assert findings is not None
    return environment.get_template("evaluation.html").render(values | _evaluation(findings))


def _evaluation(findings: Findings) -> dict[str, Any]:
    tables, (name, best) = findings.tables, findings.ranked[0]
    # Without a meta-classifier, a doubt is no probability, and the ranking means little.
    has_doubts = "doubtful_labels" in tables and "calibration_error" in best
    return {
        "metrics": findings.metrics,
        "name": name,
        "best": best,
        "as_good": as_good_as_best(findings),
        "worst_pair": most_confused(rows_of(tables["counts"], name), 1),
        "recommendations": recommendations(findings),
        "shares_coded": findings.shares_coded(),
        "coverage": charts.coverage(findings),
        "calibration": charts.calibration(findings),
        "doubts": tables["doubtful_labels"][:MOST_DOUBTS].to_pylist() if has_doubts else [],
    }
