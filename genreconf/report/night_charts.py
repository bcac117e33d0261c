"""The charts of a night's page."""

import datetime
import math
from collections.abc import Callable, Sequence

from genreconf.report.alarm import Alarm
from genreconf.report.charts import MOST_STEPS, Axis, Chart, Line, Mark
from genreconf.report.history import ALARM, Audited, Change, Night, changes

_MOST_DATES = 4


def trend_charts(nights: Sequence[Night]) -> dict[str, Chart]:
    """Charts by heading, of nights in order of date. One night makes no trend."""
    if len(nights) < 2:
        return {}
    dates, marks = _date_axis(nights), _marks(nights)

    def counts(title: str, lines: list[Line], guide: Line | None = None) -> Chart:
        values = (count for drawn in [*lines, guide] if drawn for _, count in drawn.points)
        axis = Axis.spanning(title, 0, max([MOST_STEPS, *values]), _brief)
        return Chart(dates, axis, lines, guide, marks)

    def shares(title: str, *lines: Line) -> Chart:
        return Chart(dates, Axis.of_shares(title), list(lines), None, marks)

    def compared(name: str, key: str) -> Line:
        dots = [(night.day, night.comparison[key]) for night in nights if night.comparison]
        return Line(name, (), dots)

    coded = _line("of that night's records", nights, _share_coded)
    threshold = _line("what an automatic code needed", nights, lambda night: night.least_confidence)
    earlier = nights[:-1]  # Nobody has seen tonight's sheets yet.
    returned = [
        _line("review rows filled in", earlier, lambda night: night.review_returned),
        _line("audit rows filled in", earlier, lambda night: night.audit_returned),
    ]
    asked = _line("rows on both sheets", nights, _rows_asked)
    backlog = _line("waiting on that night", nights, lambda night: night.backlog)
    charts = {
        "Audited accuracy": _accuracy(nights, dates, marks),
        "Share coded": shares("Records", coded),
        "Threshold": shares("Confidence", Line(threshold.name, (), threshold.dots)),
        "Backlog": counts("Records", [backlog]),
        "Work by people": counts("Rows", returned, asked),
        "Models compared": shares(
            "Share coded at the target",
            compared("the new model", "auto_share"),
            compared("the one before, on the same records", "current_auto_share"),
        ),
    }
    return {
        heading: chart
        for heading, chart in charts.items()
        if any(line.dots for line in chart.lines)
    }


def _line(name: str, nights: Sequence[Night], value_of: Callable[[Night], float | None]) -> Line:
    points = [(night.day, value) for night in nights if (value := value_of(night)) is not None]
    return Line(name, points, dots=points)


def _accuracy(nights: Sequence[Night], dates: Axis, marks: dict[str, list[Mark]]) -> Chart:
    audits = {night.day: Audited.of([night]) for night in nights if night.audited}
    points = [(day, audited.accuracy) for day, audited in audits.items()]
    ranges = [(day, *audited.interval) for day, audited in audits.items()]
    accuracy = Line("automatic codes, with 95% interval", (), points, ranges)
    target = Line("the target", [(night.day, night.target_accuracy) for night in nights])
    lowest = min([y for _, y in target.points] + [low for _, low, _ in ranges])
    return Chart(dates, Axis.of_shares("Accuracy", lowest), [accuracy], target, marks)


def _date_axis(nights: Sequence[Night]) -> Axis:
    first, last = nights[0].day, nights[-1].day
    step = math.ceil((last - first) / (_MOST_DATES - 1))
    days = reversed(range(last, first - step, -step))
    return Axis("Night", {day: f"{datetime.date.fromordinal(day):%d %b}" for day in days})


def _marks(nights: Sequence[Night]) -> dict[str, list[Mark]]:
    marks: dict[str, list[Mark]] = {}
    changed = changes(nights)
    for night in nights:
        titles = "; ".join(Alarm.parse(text).title for text in night.alarms)
        alarms = [Change(ALARM, titles)] if titles else []
        for kind, sentence in changed[night.date] + alarms:
            marks.setdefault(kind, []).append(Mark(night.day, f"{night.date}: {sentence}"))
    return marks


def _share_coded(night: Night) -> float | None:
    return night.auto / night.rows_read if night.rows_read else None


def _rows_asked(night: Night) -> int | None:
    return None if night.review_rows is None else night.review_rows + (night.audit_rows or 0)


def _brief(count: float) -> str:
    if count >= 1e6:
        return f"{count / 1e6:g}M"
    return f"{count / 1e3:g}k" if count >= 1e3 else f"{count:g}"
