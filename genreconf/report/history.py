"""The nights of a manifest's `trend`: their audits, what changed between them, and their alarms."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from genreconf.analysis.metrics import wilson
from genreconf.report.alarm import Alarm

NEW_MODEL, ROLLBACK, THRESHOLD, ALARM = "new model", "rollback", "change of threshold", "alarm"

FEWEST_AUDITS = 30  # Fewer say too little of a night's accuracy.
RECENT_NIGHTS = 7

_RECENT_AUDITS = 200
_LEAST_THRESHOLD_CHANGE = 0.02  # Audits move the threshold a little on most nights.


@dataclass(frozen=True)
class Night:
    """A row of `trend`. What a night of an earlier release did not record is None.

    Attributes:
        audited: The returned rows of its audit sheet whose records were `auto` on that night.
        review_returned: The rows of its review sheet that have come back by now.
    """

    date: str
    model: str
    target_accuracy: float
    rows_read: int
    auto: int
    backlog: int
    decisions: int
    alarms: list[str]
    held: bool
    threshold: Mapping[str, Any] | None
    comparison: Mapping[str, Any] | None
    review_rows: int | None
    audit_rows: int | None
    review_returned: int
    audit_returned: int
    audited: int
    audited_right: int

    @property
    def day(self) -> int:
        """Its place on a chart."""
        return datetime.date.fromisoformat(self.date).toordinal()

    @property
    def least_confidence(self) -> float | None:
        """What a new record needed to be `auto`, if that is known and any could be."""
        if not self.threshold or self.threshold["source"] == "none":
            return None
        least: float = self.threshold["least_confidence"]
        return least if least <= 1 else None

    @property
    def is_threshold_confirmed(self) -> bool:
        """Whether audits showed, with 95% certainty, that its threshold meets the target."""
        return bool(self.threshold and self.threshold.get("confirmed"))

    @property
    def has_missed_target(self) -> bool:
        """Whether audits newly showed that the target was missed."""
        return any(Alarm.parse(text).is_missed_target for text in self.alarms)


class Audited(NamedTuple):
    """The audits of the `auto` records on the sheets of some `dates`."""

    records: int
    right: int
    dates: str = ""

    @classmethod
    def of(cls, nights: Sequence[Night]) -> "Audited":
        """The audits of some nights, pooled."""
        nights = [night for night in nights if night.audited]
        right = sum(night.audited_right for night in nights)
        return cls(sum(night.audited for night in nights), right, dates_of(nights))

    @property
    def accuracy(self) -> float:
        """The share that was right."""
        return self.right / self.records

    @property
    def interval(self) -> list[float]:
        """The ends of the accuracy's 95% interval."""
        return list(wilson(self.right, self.records).tolist())

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"{self.accuracy:.1%} of {self.records:,} automatic codes on the audit sheets of "
            f"{self.dates} were right (95% interval: {low:.1%} to {high:.1%})"
        )


class Change(NamedTuple):
    """Something that the charts mark."""

    kind: str
    sentence: str


@dataclass
class Incident:
    """An alarm that was raised on one night, or on several in a row.

    Attributes:
        alarm: As it was last raised.
        later: The nights after it.
    """

    alarm: Alarm
    nights: list[Night] = field(default_factory=list)
    later: Sequence[Night] = ()

    @property
    def recovery(self) -> str | None:
        """A sentence on how it ended, or None if it has not."""
        if self.alarm.is_missed_target:
            return self._recovery_of_target()
        ended = next((night for night in self.later if night.rows_read), None)
        return f"It ended on {ended.date}, whose records did not raise it." if ended else None

    def _recovery_of_target(self) -> str | None:
        """The sheets of the alarm's own night were drawn after the job had reacted."""
        since: list[Night] = []
        for night in self.nights[-1], *self.later:
            since = [night] if night.has_missed_target else [*since, night]
            audits = Audited.of(since)
            if audits.records >= FEWEST_AUDITS:
                if audits.accuracy >= night.target_accuracy:
                    return f"Accuracy has recovered: {audits}."
            elif since[1:] and night.is_threshold_confirmed and not night.held:
                return f"Accuracy has recovered: on {night.date} audits confirmed the threshold."
        return None


def dates_of(nights: Sequence[Night]) -> str:
    """The span of some nights, in words."""
    return " to ".join(dict.fromkeys(night.date for night in [*nights[:1], *nights[-1:]]))


def recent_audits(nights: Sequence[Night]) -> Audited:
    """The latest audits. They never reach back past a missed target, which they would blur."""
    recent: list[Night] = []
    for night in reversed(nights):
        if night.audited:
            recent.insert(0, night)
        is_enough = Audited.of(recent).records >= _RECENT_AUDITS or len(recent) >= RECENT_NIGHTS
        if is_enough or night.has_missed_target:
            break
    return Audited.of(recent)


def incidents(nights: Sequence[Night]) -> list[Incident]:
    """All alarms, the latest first."""
    listed: list[Incident] = []
    running: dict[str, Incident] = {}
    for place, night in enumerate(nights):
        alarms = {alarm.title: alarm for alarm in map(Alarm.parse, night.alarms)}
        running = {title: running.get(title) or Incident(alarms[title]) for title in alarms}
        for title, incident in running.items():
            if not incident.nights:
                listed.append(incident)
            incident.alarm, incident.later = alarms[title], nights[place + 1 :]
            incident.nights.append(night)
    return sorted(listed, key=lambda incident: len(incident.later))


def last_miss(nights: Sequence[Night]) -> Incident | None:
    """The latest alarm about the target."""
    return next(
        (incident for incident in incidents(nights) if incident.alarm.is_missed_target), None
    )


def changes(nights: Sequence[Night]) -> dict[str, list[Change]]:
    """For each date, how its model and threshold differed from those of the night before."""
    by_date: dict[str, list[Change]] = {nights[0].date: []}
    used = set()
    for before, night in pairwise(nights):
        used.add(before.model)
        by_date[night.date] = [*_of_model(before, night, used), *_of_threshold(before, night)]
    return by_date


def _of_model(before: Night, night: Night, used: set[str]) -> Iterator[Change]:
    """A night can begin with a rollback, and then train a model that replaces the older one."""
    trained = night.comparison
    scores = trained if trained and trained["promoted"] and trained["hash"] == night.model else None
    begun_with = scores.get("compared_with", before.model) if scores else night.model
    if begun_with != before.model and begun_with in used:
        yield Change(
            ROLLBACK, f"The job was rolled back from model {before.model} to {begun_with}."
        )
    elif begun_with != before.model:
        yield Change(NEW_MODEL, f"Model {begun_with} has replaced {before.model}.")
    if scores and night.model != begun_with:
        sentence = (
            "A new model is in use. On the same records it codes {auto_share:.1%} at the target, "
            "and the one before {current_auto_share:.1%}."
        )
        if scores["checked"]:
            sentence += " Of {checked:,} audits it gets {right:,} right, against {current_right:,}."
        yield Change(NEW_MODEL, sentence.format_map(scores))


def _of_threshold(before: Night, night: Night) -> Iterator[Change]:
    if not (before.threshold and night.threshold):
        return
    old, new = before.least_confidence, night.least_confidence
    if old is None and new is not None:
        yield Change(THRESHOLD, f"Automatic coding has begun, from a confidence of {new:.0%}.")
    elif old is not None and new is None:
        yield Change(THRESHOLD, "Automatic coding of new records has stopped.")
    elif old is not None and new is not None and abs(new - old) >= _LEAST_THRESHOLD_CHANGE:
        yield Change(THRESHOLD, f"An automatic code now needs {new:.0%} confidence, not {old:.0%}.")
