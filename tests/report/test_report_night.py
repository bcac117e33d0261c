"""The page of a night."""

import pyarrow as pa
import pytest
from browsing import MARKUP, PHONE, cells, hidden_sideways

from genreconf.evaluation.audits import write_night_report
from genreconf.settings import Settings


@pytest.mark.parametrize("audited", [0, 3])
def test_a_night_shows_its_trend(visit, tmp_path, audited):
    usual = {"target_accuracy": 0.9, "rows_read": 800, "audited": 50, "held": False, "alarms": []}
    trend = [
        usual
        | {"date": f"2025-01-{day:02}", "model": "ab"[day > 4], "auto": 40 * day}
        | {"backlog": 100 * day, "audited_right": 50 - day}
        for day in range(1, 11)
    ]
    trend[-2] |= {"alarms": [MARKUP], "held": True}
    trend[-1] |= {"audited": 0, "audited_right": 0}
    night = trend[-1] | {"trend": trend, "retraining": "", "sheet_problems": [MARKUP]}
    night["counts"] = {"auto": 400, "partial": 0, "review": 400, "rejected": 0}
    night["audit"] = {"records": audited, "accuracy": 1 / 3, "interval": [0.1, 0.8]}
    audits = {"id": ["1", "2", "3"], "label": ["a1", "uncodable", "(undecided)"]}
    audits |= {"predicted": ["a1"] * 3, "text": ["secret"] * 3}
    settings = Settings(parts="{a:1}{b:1}")
    write_night_report(tmp_path, night, pa.table(audits)[:audited], settings, None)
    page = visit(tmp_path, PHONE)
    coded, accuracy, backlog = page.locator("#trend .chart").all()
    assert [one.locator("circle").count() for one in (coded, accuracy, backlog)] == [10, 9, 10]
    assert [accuracy.locator(one).count() for one in (".model-mark", ".alarm-mark")] == [1, 1]
    day, *figures = cells(page, "#trend")[1]
    assert MARKUP in day
    assert [one.split()[0] for one in figures] == ["800", "45.0%", "82.0%", "90.0%", "900"]
    assert hidden_sideways(page) == []
    assert page.locator("#explorer").count() == bool(audited)
    assert not any("secret" in path.read_text() for path in tmp_path.glob("*.*"))
