"""Made-up manifests, for histories that would take too long to run."""

import datetime
from collections import Counter

from genreconf.monitoring import alarms
from genreconf.nightly.trend import trend_of
from genreconf.nightly.workload import decisions_to_go

TARGET = 0.9
TITLES = {"700": "Nurses"}
USUAL_CODES = {"700": 48, "800": 752}


def date(day):
    return str(datetime.date(2025, 1, 1) + datetime.timedelta(day))


def comparison(model, auto_share=0.78, promoted=True):
    scores = {"auto_share": auto_share, "current_auto_share": 0.75, "promoted": promoted}
    return scores | {"hash": model, "checked": 400, "right": 331, "current_right": 322}


class History:
    """Nights of 800 records. Unless told otherwise, people clear each one by the next."""

    def __init__(self, usual_nights=0):
        self.nights, self._decisions = [], 0
        names = "review_returned", "audit_returned", "audited", "audited_right"
        self._returned = {name: Counter() for name in names}
        for _ in range(usual_nights):
            self.night().return_sheets()

    def night(self, auto=600, read=800, threshold=0.74, older=0, codes=USUAL_CODES, **changed):
        """`older` records of the first night are still waiting."""
        today, backlog = date(len(self.nights)), read - auto + older
        waiting = Counter({today: read - auto}) + Counter({date(0): older})
        night = {
            "date": today,
            "model": self.nights[-1]["model"] if self.nights else "first",
            "model_options": {},
            "comparison": None,
            "retraining": None,
            "edition": "",
            "rules": [],
            "target_accuracy": TARGET,
            "rows_read": read,
            "counts": {"auto": auto, "partial": 0, "review": read - auto, "rejected": 0},
            "profile": vars(alarms.Profile(read, auto, codes=codes if read else {})),
            "threshold": {
                "source": "audits" if threshold else "none",
                "least_confidence": threshold or 2.0,
                "confirmed": False,
            },
            "hold": None,
            "miss": None,
            "backlog": backlog,
            "backlog_by_date": dict(waiting),
            "review_rows": min(backlog, 500),
            "review_rows_left_out": max(backlog - 500, 0),
            "audit_rows": 100 if read else 0,
            "decisions": self._decisions,
            "agreement": {"rows": 0},
            "reopened": {},
            "sheet_problems": [],
            "open_sheet_problems": [],
            "outputs": {name: f"0a1b2c3d/{name}.xlsx" for name in ("review", "audit")}
            | {"report": "0a1b2c3d/report.html"},
        } | changed
        baseline = self.nights[-alarms.BASELINE_NIGHTS :]
        night["alarms"] = list(alarms.raised(night, baseline, None, TITLES.get))
        night["decisions_to_go"] = decisions_to_go(night, self.nights)
        self.nights.append(night)
        return self

    def retrained(self, model, **changed):
        return self.night(model=model, comparison=comparison(model), **changed)

    def missed(self):
        """A night on which audits refute the threshold, and a higher one takes over."""
        miss = (
            "The target of 90.0% is missed: 70.0% of 100 audited records of "
            f"{self.nights[-1]['date']} were right."
        )
        hold = {"message": "Until audits show more, an automatic code needs a confidence of 87.0%."}
        return self.night(590, threshold=0.87, miss=miss, hold=hold)

    def return_sheets(self, right=96):
        """All rows of the last night's sheets. So many of its 100 audits are `right`."""
        night = self.nights[-1]
        reviews, audits = night["review_rows"], night["audit_rows"]
        counts = reviews, audits, audits, min(right, audits)
        for by_date, count in zip(self._returned.values(), counts, strict=True):
            by_date[night["date"]] = count
        self._decisions += reviews + audits
        return self

    @property
    def manifest(self):
        return self.nights[-1] | {"trend": trend_of(self.nights, self._returned)}


def ninety_nights():
    """Weekly models, a shift of codes, a missed target, a rollback and a week without coders."""
    history = History()
    for day in range(89):
        if day == 20:
            history.night(codes={"700": 216, "800": 584})
        elif day == 41:
            history.missed()
        elif day == 58:
            history.night(model="model-49")
        elif day and not day % 7:
            history.retrained(f"model-{day}")
        else:
            history.night(600 + day % 5 * 9, older=200 * (day - 70) * (70 < day < 77))
        if not 70 <= day < 76:
            history.return_sheets(70 if day == 40 else 92 + day * 7 % 6)
    return history.night()
