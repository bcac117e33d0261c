"""What a night's manifest and page say about its model, audits, sheets and backlog."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.analysis.metrics import wilson
from genreconf.home.folder import Json, date_of, day_of
from genreconf.home.nights import nights_before
from genreconf.home.registry import Registry
from genreconf.monitoring import alarms
from genreconf.monitoring.samples import Subgroup
from genreconf.monitoring.subgroups import JoinedThreshold
from genreconf.monitoring.thresholds import Refutation, poorest_span
from genreconf.nightly.assessment import Assessment
from genreconf.nightly.page import write_night_report
from genreconf.nightly.provenance import digest
from genreconf.nightly.subgroups import latest_day
from genreconf.nightly.trend import returned_rows, trend_of
from genreconf.nightly.workload import decisions_to_go
from genreconf.records import Record
from genreconf.reliability.thresholds import NEVER
from genreconf.review.decisions import UNDECIDED, Decision, Decisions
from genreconf.settings import Settings

TREND_NIGHTS = 90


def findings(
    manifest: Json, assessment: Assessment, registry: Registry, sheets: dict[str, str]
) -> Json:
    """The rest of a manifest that has the night's counts."""
    job, decisions = assessment.job, assessment.decisions
    model, audits = job.current.model, _of_auto_rows(decisions)
    earlier = nights_before(job.home, manifest["date"], TREND_NIGHTS - 1)
    before = earlier[-1] if earlier else {}
    problems, exports = decisions.problems(sheets), assessment.nights.exports.values()
    night = manifest | {
        "model": model.hash,
        "model_options": model.options,
        "comparison": _comparison(registry, manifest["date"]),
        "target_accuracy": job.settings.target,
        "edition": job.codes.edition,
        "rules": [file["sha256"] for file in manifest["inputs"] if file["role"] == "rules"],
        "threshold": _threshold(assessment),
        "hold": _hold(assessment),
        "exports_seen": max((export.name for export in exports), default=""),
        "decisions": len(decisions.standing),
        "decisions_seen": decisions.log.position,
        "reopened": dict(sorted(value_counts(decisions.reopened.review_reason).items())),
        "agreement": decisions.agreement(),
        "audit": _accuracy(audits),
        # A problem is news only if the night before did not have it.
        "sheet_problems": [
            problem for problem in problems if digest(problem) not in before.get("problem_keys", ())
        ],
        "open_sheet_problems": problems,
        "problem_keys": list(map(digest, problems)),
    }
    night["miss"] = _miss(night, earlier, audits)
    unknown_in_training = model.about.get("unknown_terms")
    night["alarms"] = list(alarms.raised(night, earlier, unknown_in_training, job.title_of))
    night["decisions_to_go"] = decisions_to_go(night, earlier)
    return night | {"trend": trend_of([*earlier, night], returned_rows(decisions))}


def write_report(folder: Path, night: Json, decisions: Decisions, settings: Settings) -> None:
    """Write the page, with the confusion tables of the audited `auto` rows."""
    audits = _of_auto_rows(decisions)
    labels = pc.if_else(pc.equal(audits.label, ""), UNDECIDED, audits.label)
    columns = {
        "id": audits.id,
        "predicted": audits.predicted,
        "confidence": audits.confidence,
        "label": pc.if_else(audits.agrees_with_model, audits.predicted, labels),
    }
    if settings.examples and len(audits):
        columns["text"] = Record(audits.batch).excerpts
    write_night_report(folder, night, pa.table(columns), settings, decisions.codes.book)


def _of_auto_rows(decisions: Decisions) -> Decision:
    """The audits of the records that were `auto` when they were drawn."""
    return decisions.audits.take(decisions.audits.was_auto)


def _accuracy(audits: Decision) -> Json:
    records, right = len(audits), int(audits.agrees_with_model.sum())
    summary: Json = {"records": records, "right": right}
    if records:
        summary |= {"accuracy": right / records, "interval": wilson(right, records).tolist()}
    return summary


def _comparison(registry: Registry, date: str) -> Json | None:
    """How tonight's new model compared with the one before, if there was one."""
    last = registry.models[-1]
    if last["date"] != date or "auto_share" not in last:
        return None
    return {name: value for name, value in last.items() if name not in ("held_out", "options")}


def _threshold(assessment: Assessment) -> Json:
    """What `auto` needs among the latest records, and how the open records fare."""
    latest = latest_day(assessment)
    least = assessment.thresholds[latest].min_score
    source = "training" if least is None else "audits"
    if least is None:
        least = assessment.predictor.model.expectations().get("threshold", 0)
    return {
        "source": source if assessment.auto_share() or least < NEVER else "none",
        "least_confidence": least,
        "confirmed": assessment.thresholds[latest].is_shown,
        "auto_share": assessment.auto_share(),
        "audited": assessment.audited_accuracy(assessment.days),
    }


def _hold(assessment: Assessment) -> Json | None:
    """What audits have refuted, if they found it below the target, and what follows from that."""
    target = assessment.job.settings.target
    for day, threshold in sorted(assessment.thresholds.items(), reverse=True):
        refuted, has_records = threshold.refuted, assessment.nights.sizes[day] > 0
        if has_records and refuted and refuted.accuracy < target:
            least = threshold.min_score or 0
            effect = f"an automatic code needs a confidence of {least:.1%}"
            names = []
            if isinstance(threshold, JoinedThreshold):
                names = [
                    _subgroup_name(subgroup, assessment.job.by)
                    for subgroup, refutation in threshold.refuted_in
                    if refutation.accuracy < target
                ]
                effect = f"less is coded automatically in {' and '.join(names) or 'some subgroups'}"
            effect = "nothing is coded automatically" if least >= NEVER else effect
            message = (
                f"Until audits show more, {effect}, also among the earlier records up to "
                f"{date_of(day)}. Keep returning both sheets."
            )
            miss = _missed(refuted, target, f" in {names[0]}" if names else "")
            return {"least_confidence": least, "miss": miss, "message": message, "subgroups": names}
    return None


def _subgroup_name(subgroup: Subgroup, by: Sequence[str]) -> str:
    if subgroup.is_pool:
        return f"the smaller subgroups of {by[subgroup.column]}"
    return f"{by[subgroup.column]} {subgroup.values[0] or '(empty)'}"


def _miss(night: Json, earlier: list[Json], audits: Decision) -> str | None:
    """The alarm about the target, if audits newly show that it is, or was, missed.

    A new model may have mended the fault already. The predictions that were published still had it.
    """
    hold, held_before = night["hold"], earlier[-1]["hold"] if earlier else None
    if hold and not held_before:
        return hold["miss"]
    known = held_before.get("subgroups", ()) if held_before else ()
    if hold and (further := [name for name in hold["subgroups"] if name not in known]):
        target = night["target_accuracy"]
        return f"The target of {target:.1%} is missed: audits in {' and '.join(further)} show that."
    reported = max((past["decisions_seen"] for past in earlier if past.get("miss")), default=-1)
    audits = audits.take((audits.position > reported) & (audits.target > 0))
    audits = audits.take(audits.day > day_of(night["date"]) - TREND_NIGHTS)
    targets = np.minimum(audits.target, night["target_accuracy"])
    span = poorest_span(audits.day, audits.agrees_with_model, targets)
    return _missed(span, float(targets[-1])) if span else None


def _missed(refuted: Refutation, target: float, where: str = "") -> str:
    first, last = date_of(refuted.first_day), date_of(refuted.last_day)
    return (
        f"The target of {target:.1%} is missed: {refuted.accuracy:.1%} of {refuted.records:,} "
        f"audited records of {first if first == last else f'{first} to {last}'}{where} were right."
    )
