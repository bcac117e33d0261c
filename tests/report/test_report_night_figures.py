"""The drift baselines and the estimate of work, on made-up nights."""

import pytest
from histories import History, comparison

SHIFTED = {"700": 216, "800": 584}


def test_drift_is_noticed_under_daily_retraining():
    history = History(1)
    for day in range(5):
        assert history.retrained(f"model-{day}").manifest["alarms"] == []
    fell, shifted = history.retrained("last", auto=400, codes=SHIFTED).manifest["alarms"]
    assert "sure of 50.0% of the night's records, against 75.0%" in fell
    assert "700 (Nurses)" in shifted


@pytest.mark.parametrize(
    "changed",
    [
        {"comparison": None},
        {"comparison": comparison("other", auto_share=0.5)},
        {"comparison": comparison("other") | {"right": 390}},
        {"comparison": comparison("other", auto_share=0) | {"current_auto_share": 0}},
        {"comparison": comparison("other"), "model_options": {"learner": "bayes"}},
    ],
)
def test_a_model_that_is_unlike_the_one_before_is_not_taken_for_drift(changed):
    history = History(3).night(400, codes=SHIFTED, model="other", **changed)
    assert history.manifest["alarms"] == []


def test_the_work_to_go_follows_what_the_latest_decisions_settled():
    history = History().night(0, 0, older=9000, threshold=None).return_sheets()
    history.night(0, 0, older=8400, threshold=None).return_sheets()
    # 500 decisions settle 4,500 rows, so each saves 8 more. Later ones are taken to save 4.
    history.night(0, 0, older=3900)
    history.night(0, 0, older=3900)
    estimates = [night["decisions_to_go"] for night in history.nights]
    assert estimates == [9000, 8400, 500 + 3400 / 5, 500 + 3400 / 5]


def test_new_records_do_not_hide_what_decisions_settled():
    history = History().night(0, 0, older=8400).return_sheets()
    history.night(0, 2000, older=3900, audit_rows=0)
    assert history.manifest["decisions_to_go"] == 500 + 5400 / 5
