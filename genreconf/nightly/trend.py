"""The manifest's `trend`: each night as it stood, and what has come back of its sheets since."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.home.folder import Json
from genreconf.review.decisions import Decisions
from genreconf.review.log import Entry

_RECORDED = ("date", "model", "target_accuracy", "rows_read", "backlog", "decisions", "alarms")
_MAY_BE_MISSING = ("threshold", "comparison", "review_rows", "audit_rows")  # In migrated homes.


def trend_of(nights: Sequence[Json], returned: Mapping[str, Counter[str]]) -> list[Json]:
    """A row for each night. `returned` is as `returned_rows` gives it."""
    return [
        {name: night[name] for name in _RECORDED}
        | {name: night.get(name) for name in _MAY_BE_MISSING}
        | {"auto": night["counts"]["auto"], "held": bool(night["hold"])}
        | {name: by_date[night["date"]] for name, by_date in returned.items()}
        for night in nights
    ]


def returned_rows(decisions: Decisions) -> dict[str, Counter[str]]:
    """Counts of the rows that people have filled in, by the date of their sheet.

    An audit counts for its sheet's night, and not for that of its record, because the model and the
    threshold that it checks are those of the sheet.
    """
    entries, audits = decisions.log.entries, decisions.audits
    of_auto_rows = audits.take(audits.was_auto)
    return {
        "review_returned": _by_sheet_date(entries.take(~entries.is_audit)),
        "audit_returned": _by_sheet_date(entries.take(entries.is_audit)),
        "audited": _by_sheet_date(of_auto_rows),
        "audited_right": _by_sheet_date(of_auto_rows.take(of_auto_rows.agrees_with_model)),
    }


def _by_sheet_date(entries: Entry) -> Counter[str]:
    """A row counts once, however many people filled it in."""
    dates = pc.utf8_slice_codeunits(pc.unique(entries.ref), 0, len("YYYY-MM-DD"))
    return Counter(value_counts(dates))
