"""`report.html`: one file that works offline.

Templates write the summary, tables and charts. The script draws the confusion explorer, and shows
the tables of the classifier that the reader chooses.
"""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

import pyarrow as pa

from genreconf.analysis.metrics import rows_of
from genreconf.report import briefing, charts, history
from genreconf.report.comparison import as_good_as_best, most_confused, recommendations
from genreconf.report.explorer import explorer_data, to_json
from genreconf.report.findings import Findings
from genreconf.report.night_charts import trend_charts

MOST_DOUBTS = 12

# Joined in this order into the page's one script.
_SCRIPTS = (
    "elements",
    "confusion",
    "data",
    "view",
    "controls",
    "keyboard",
    "matrix",
    "panels",
    "overviews",
    "example",
    "search",
    "explorer",
)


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
        values["choices"] = [classifier["name"] for classifier in data["classifiers"]]
    if night:
        return environment.get_template("night.html").render(values | _night(night))
    assert findings is not None
    values |= _evaluation(findings, values["choices"])
    return environment.get_template("evaluation.html").render(values)


def _night(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """What `night.html` shows."""
    nights = [history.Night(**row) for row in manifest["trend"]]
    incidents, subgroups = history.incidents(nights), briefing.subgroups(manifest)
    return {
        "night": manifest,
        "nights": nights,
        "verdict": briefing.verdict(nights),
        "changed": list(briefing.what_changed(manifest, nights)),
        "waiting": list(briefing.what_is_waiting(manifest, nights)),
        "incidents": incidents,
        "last_miss": history.last_miss(nights),
        "changes": history.changes(nights),
        "charts": trend_charts(nights),
        "subgroups": subgroups,
        "weak_subgroups": briefing.below_target(subgroups),
        "audited": history.Audited,
        "dates_of": history.dates_of,
    }


def _evaluation(findings: Findings, choices: list[str]) -> dict[str, Any]:
    """What `evaluation.html` shows. `choices` names the classifiers that the reader can choose."""
    return {
        "metrics": findings.metrics,
        "best": findings.ranked[0][1],
        "classifiers": [_classifier(findings, name) for name in choices],
        "as_good": as_good_as_best(findings),
        "recommendations": recommendations(findings),
        "coverage": charts.coverage(findings),
        "calibration": charts.calibration(findings),
    }


def _classifier(findings: Findings, name: str) -> dict[str, Any]:
    """A classifier's metrics, and the rows of the tables that are written once for each."""
    metrics: dict[str, Any] = findings.metrics["classifiers"][name]
    # Without a meta-classifier, a doubt is no probability, and the ranking means little.
    has_doubts = name in findings.doubts and "calibration_error" in metrics
    return metrics | {
        "name": name,
        "worst_pair": most_confused(rows_of(findings.tables["counts"], name), 1),
        "shares_coded": findings.shares_coded(name),
        "doubts": findings.doubts[name][:MOST_DOUBTS].to_pylist() if has_doubts else [],
    }
