"""How many more rows people will have to fill in."""

import math
from collections.abc import Sequence

from genreconf.home.folder import Json

_FEWEST_DECISIONS = 20  # Fewer say too little of what a decision settles.


def decisions_to_go(night: Json, earlier: Sequence[Json]) -> int:
    """About how many more rows people will fill in before nothing is waiting.

    Rows that are not on tonight's sheets may yet be settled by a better model. The hardest rows are
    left to the end, so decisions are taken to save half as many from now on as the latest ones did.
    Until there is a threshold they have saved none, and the estimate is an upper limit.
    """
    saved = 0.0 if night["threshold"]["source"] == "none" else _rows_saved(night, earlier)
    later = math.ceil(night["review_rows_left_out"] / (1 + saved / 2))
    return int(night["audit_rows"] + night["review_rows"] + later)


def _rows_saved(night: Json, earlier: Sequence[Json]) -> float:
    """How many waiting rows each of the latest decisions settled, besides its own."""
    for before in reversed(earlier):
        decisions = night["decisions"] - before["decisions"]
        if "threshold" in before and decisions >= _FEWEST_DECISIONS:  # A migrated night has none.
            waiting = night["backlog_by_date"]
            older = sum(count for date, count in waiting.items() if date <= before["date"])
            still_open = _open_rows(night) * older / max(night["backlog"], 1)
            return float(max((_open_rows(before) - still_open) / decisions - 1, 0))
    return 0.0


def _open_rows(night: Json) -> int:
    """The sheet rows that are still to be filled in. One row may stand for many records."""
    return int(night["audit_rows"] + night["review_rows"] + night["review_rows_left_out"])
