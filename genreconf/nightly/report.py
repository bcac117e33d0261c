"""What a night says about audits, sheets and earlier nights, in its manifest and on its page."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.analysis.metrics import ratio, wilson
from genreconf.batches import excerpts
from genreconf.evaluation.audits import write_night_report
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.home import Json
from genreconf.nightly.provenance import digest
from genreconf.settings import Settings

TREND_NIGHTS = 90

_QUOTED = re.compile(r"""(?<!\w)(['"]).*?(?<!\\)\1""")


def audit_summary(audits: pa.RecordBatch) -> Json:
    """The accuracy of all audited rows that were published as `auto`."""
    right = np.asarray(audits["right"].filter(audits["was_auto"]))
    summary: Json = {"records": len(right), "right": int(right.sum())}
    if len(right):
        summary["accuracy"] = float(ratio(right.sum(), len(right)))
        summary["interval"] = wilson(right.sum(), len(right)).tolist()
    return summary


def sheet_problems(problems: list[str], earlier: list[Json]) -> Json:
    """A problem is news only if the night before did not have it."""
    known = set(earlier[-1]["problem_keys"]) if earlier else set()
    return {
        "sheet_problems": [problem for problem in problems if digest(problem) not in known],
        "open_sheet_problems": problems,
        "problem_keys": [digest(problem) for problem in problems],
    }


def trend(nights: list[Json], decisions: Decisions, audits: pa.RecordBatch) -> list[Json]:
    """A row for each night, with the audits of its records and what is undecided, as of now."""
    audits = audits.filter(audits["was_auto"])
    audited = value_counts(audits["date"])
    right = value_counts(audits["date"].filter(audits["right"]))
    reviewed, backlog, rows = _reviewed(nights, decisions), 0, []
    for night in nights:
        date, counts = night["date"], night["counts"]
        backlog += max(counts["review"] + counts["partial"] - reviewed[date], 0)
        rows.append(
            {name: night[name] for name in ("date", "model", "target_accuracy", "rows_read")}
            | {"auto": counts["auto"], "backlog": backlog, "held": bool(night["hold"])}
            | {"audited": audited[date], "audited_right": right[date], "alarms": night["alarms"]}
        )
    return rows


def write_report(
    folder: Path, night: Json, decisions: Decisions, audits: pa.RecordBatch, settings: Settings
) -> None:
    """Write the page and the audits' tables. Whatever a person typed may be someone's words."""
    night = {name: value for name, value in night.items() if name != "open_sheet_problems"}
    audits = audits.filter(audits["was_auto"])
    columns = {name: audits[name] for name in ("id", "predicted", "confidence")}
    columns["label"] = pc.if_else(audits["right"], audits["predicted"], audits["label"])
    if settings.examples:
        columns["text"] = excerpts(audits)
    else:
        night["sheet_problems"] = list(map(_without_entries, night["sheet_problems"]))
    write_night_report(folder, night, pa.table(columns), settings, decisions.codes.book)


def _without_entries(problem: str) -> str:
    return _QUOTED.sub("'...'", problem).replace(" Did you mean '...'?", "")


def _reviewed(nights: list[Json], decisions: Decisions) -> Counter[str]:
    """How many of the records that each date sent to review have been decided since."""
    entries = decisions.log.entries
    is_review = pc.and_(pc.match_substring(entries["ref"], "/R"), entries["overrules"].is_null())
    is_decided = pc.is_in(entries["key"], decisions.standing["key"])
    decided = pa.table(entries.select(["id", "key", "ref", "position"]))
    decided = decided.filter(pc.and_(is_review, is_decided))
    dates = pc.utf8_slice_codeunits(decided["ref"], 0, len("YYYY-MM-DD"))
    places = pc.index_in(dates, pa.array([night["date"] for night in nights]))
    seen = pa.array([night["decisions_seen"] for night in nights]).take(places)
    since = decided.append_column("date", dates).filter(pc.greater(decided["position"], seen))
    return value_counts(since.group_by(["date", "id", "key"]).aggregate([])["date"])
