"""The sentences that open a night's page: the target, what changed, and what is waiting."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from genreconf.report import history
from genreconf.report.history import Audited, Night

_NAMED_SUBGROUPS = 3


class Verdict(NamedTuple):
    """Whether the target is met. `state` is `met`, `open` or `missed`."""

    state: str
    headline: str
    evidence: str


def verdict(nights: Sequence[Night]) -> Verdict:
    """Whether the target is met, according to the latest audits."""
    tonight, audits = nights[-1], history.recent_audits(nights)
    target = tonight.target_accuracy
    subject = f"The target of {target:.1%}"
    miss = history.last_miss(nights)
    if miss and not miss.later:
        return Verdict("missed", f"{subject} is missed.", miss.alarm.finding)
    if miss and not miss.recovery:
        headline = f"The target was missed on {miss.nights[-1].date}, and has not yet recovered."
        since = f"Since then, {audits}." if audits.records else ""
        return Verdict("missed", headline, f"{miss.alarm.finding} {since}")
    if tonight.threshold and tonight.threshold["source"] == "none":
        evidence = f"Audits have yet to show that the model can meet the target of {target:.1%}."
        return Verdict("open", "Nothing is coded automatically.", evidence)
    if audits.records < history.FEWEST_AUDITS and tonight.is_threshold_confirmed:
        evidence = "The audits that set the threshold show this with 95% certainty."
        return Verdict("met", f"{subject} is met.", evidence)
    if not audits.records:
        evidence = "No audit of an automatic code has come back."
        return Verdict("open", f"{subject} has not been checked yet.", evidence)
    low, high = audits.interval
    is_outdated = not any(night.audited for night in nights[-history.RECENT_NIGHTS - 1 :])
    if is_outdated and any(night.auto for night in nights[-history.RECENT_NIGHTS :]):
        return Verdict("open", f"{subject} has not been checked lately.", f"{audits}.")
    if low >= target:
        return Verdict("met", f"{subject} is met.", f"{audits}.")
    if audits.accuracy >= target:
        return Verdict("met", f"{subject} appears to be met.", f"{audits}.")
    if high >= target:
        return Verdict("open", f"{subject} is in doubt.", f"{audits}. The gap may be chance.")
    return Verdict("missed", f"{subject} appears to be missed.", f"{audits}.")


def subgroups(manifest: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The manifest's subgroups. Those whose whole interval is below the target come first."""
    groups = []
    for group in manifest.get("subgroups") or ():
        audits = Audited(group["audited"], group["audited_right"])
        is_below = audits.records > 0 and audits.interval[1] < manifest["target_accuracy"]
        groups.append(group | {"audits": audits, "is_below": is_below})
    return sorted(groups, key=lambda group: not group["is_below"])


def below_target(groups: Sequence[Mapping[str, Any]]) -> str:
    """A sentence that names the subgroups that are below the target, if there are any."""
    names = [f"{row['column']} {row['value'] or '(empty)'}" for row in groups if row["is_below"]]
    more = len(names) - _NAMED_SUBGROUPS
    listed = ", ".join(names[:_NAMED_SUBGROUPS]) + (f" and {more:,} more" if more > 0 else "")
    return f"Audits are below the target for {listed}." if names else ""


def what_changed(manifest: Mapping[str, Any], nights: Sequence[Night]) -> Iterator[str]:
    """The night's delivery, and how the job differs from the night before."""
    tonight, counts = nights[-1], manifest["counts"]
    if tonight.rows_read:
        yield (
            f"{_counted(tonight.rows_read, 'record')} came in: {tonight.auto:,} coded "
            f"({tonight.auto / tonight.rows_read:.1%}), {counts['review'] + counts['partial']:,} "
            f"left for people and {counts['rejected']:,} rejected."
        )
    else:
        yield "No records came in."
    if len(nights) == 1:
        yield "This is the first night."
        return
    before, changed = nights[-2], history.changes(nights)[tonight.date]
    if (decisions := tonight.decisions - before.decisions) > 0:
        yield f"People have decided {_counted(decisions, 'more row')}."
    if tonight.target_accuracy != before.target_accuracy:
        yield f"The target was {before.target_accuracy:.1%} before."
    yield from (change.sentence for change in changed)
    if tonight.comparison and not tonight.comparison["promoted"]:
        yield "A new model was trained, but not taken into use."
    if before.held and not tonight.held:
        yield "The missed target no longer holds any records back."
    if not changed:
        yield "The model is the same, and the threshold about the same."


def what_is_waiting(manifest: Mapping[str, Any], nights: Sequence[Night]) -> Iterator[str]:
    """The backlog, the work that it will take, and the sheets that have not come back."""
    backlog, before = manifest["backlog"], nights[-2].backlog if nights[1:] else None
    if backlog:
        trend = "" if before is None else f", against {before:,} the night before"
        yield f"The backlog is {_counted(backlog, 'record')}{trend}."
        if (oldest := min(manifest["backlog_by_date"])) < manifest["date"]:
            yield f"The oldest came on {oldest}."
    else:
        yield "No record is waiting." + (
            f" The backlog of {before:,} is cleared." if before else ""
        )
    if manifest["decisions_to_go"]:
        yield work_to_finish(manifest)
    earlier = nights[-2::-1]
    reviews = takewhile(lambda night: not night.review_returned, earlier)
    audits = takewhile(lambda night: not night.audit_returned, earlier)
    unreturned = {
        "review": [night for night in reviews if night.review_rows][::-1],
        "audit": [night for night in audits if night.audit_rows][::-1],
    }
    for name, issued in unreturned.items():
        if issued and manifest[f"{name}_rows"]:
            sheets = f"{len(issued)} {name} sheets" if issued[1:] else f"{name} sheet"
            yield f"Nothing has come back from the {sheets} of {history.dates_of(issued)}."


def work_to_finish(manifest: Mapping[str, Any]) -> str:
    """A sentence on the decisions still needed. Without a threshold it is an upper bound."""
    precision = "at most" if manifest["threshold"]["source"] == "none" else "about"
    decisions = _counted(manifest["decisions_to_go"], "more decision")
    return f"To finish will take {precision} {decisions}."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
