"""What each command prints when it is done."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import NO_ANSWER
from genreconf.coding.model import Model
from genreconf.coding.threshold import fewest_records
from genreconf.settings import Settings
from genreconf.workflows.coder import STATUSES
from genreconf.workflows.intake import Intake
from genreconf.workflows.prediction import Outcome
from genreconf.workflows.results import Results
from genreconf.workflows.training import Trained

if TYPE_CHECKING:
    from genreconf.nightly.run import Published

FEW_CLASSES = 12  # With no more classes than this, whole tables are printed.


def trained(result: Trained, settings: Settings) -> Iterator[str]:
    """The model, and what to expect of it."""
    model = result.model
    about = model.about
    yield from _intake(result.census.report())
    yield (
        f"Trained {about['learner']} on {about['features']}: {about['records']:,} records, "
        f"{len(model.classes):,} classes."
    )
    yield from _order(model)
    if expected := model.judge.expectations():
        target = expected["target_accuracy"]
        yield f"Held-out accuracy: {_with_interval(expected)} on {expected['records']:,} records."
        if expected["auto_share"]:
            yield (
                f"At a target accuracy of {target:.1%}, expect {expected['auto_share']:.1%} to be "
                f"coded automatically. Held out, {expected['auto_accuracy']:.1%} of those were "
                "right."
            )
        else:
            yield (
                "Nothing will be coded automatically: there is too little evidence that any "
                f"answers reach {target:.1%}. That takes at least {fewest_records(target):,} "
                "confident held-out answers, nearly all right. Add training records or lower "
                "--target-accuracy."
            )
        if expected["partial_share"]:
            yield f"Expect a reliable partial code for another {expected['partial_share']:.1%}."
    yield f"Saved model {model.hash} in {settings.model}"


def predicted(outcome: Outcome, settings: Settings) -> Iterator[str]:
    """How many records got each status, and why."""
    yield from _intake(outcome.intake.report())
    total = max(outcome.intake.read, 1)
    counts = ((status, outcome.statuses[status]) for status in STATUSES)
    yield from _table([(status, f"{count:,}", f"{count / total:.1%}") for status, count in counts])
    if outcome.reasons:
        yield "Reasons: " + ", ".join(f"{name} {n:,}" for name, n in outcome.reasons.most_common())
    yield f"Wrote {settings.out}"


def featurised(intake: Intake, settings: Settings) -> Iterator[str]:
    """What was parsed."""
    yield from _intake(intake.report())
    yield f"Wrote {settings.out}"


def evaluated(results: Results, settings: Settings) -> Iterator[str]:
    """The classifiers, best first, and what the best one confuses."""
    metrics = results.metrics
    yield from _intake(metrics["records"])
    ranked = sorted(metrics["classifiers"].items(), key=lambda item: -item[1]["accuracy"])
    shares = {"top5_accuracy": "top 5", "macro_f1": "macro F1", "hierarchical_f": "hier. F"}
    shares |= {"auto_share": "auto", "auto_accuracy": "auto right", "partial_share": "partial"}
    shown = [name for name in shares if any(own.get(name) for _, own in ranked)]
    rows = [("classifier", "accuracy", *map(shares.get, shown))]
    for name, own in ranked:
        cells = (f"{own[share]:.1%}" if share in own else "-" for share in shown)
        rows.append((name, _with_interval(own), *cells))
    yield ""
    yield from _table(rows)
    for name, own in ranked:
        if own.get("invalid_codes"):
            yield f"{name} gave {own['invalid_codes']:,} codes that do not exist."
    if parts := ranked[0][1].get("parts"):
        yield "\nBy subclass: " + ", ".join(
            f"{name} {own['accuracy']:.1%}" for name, own in parts.items()
        )
    yield from _confusions(results)
    yield f"\nWrote {settings.out}"


def published(run: "Published", settings: Settings) -> Iterator[str]:
    """A night's counts, audits, retraining and alarms."""
    manifest, audit = run.manifest, run.manifest["audit"]
    if not run.new:
        yield "This date was run with the same inputs before, so nothing has changed."
    counts = ", ".join(f"{count:,} {status}" for status, count in manifest["counts"].items())
    yield "{date}: {rows_read:,} records, by model {model}: ".format_map(manifest) + f"{counts}."
    yield "{review_rows:,} texts to review, and {audit_rows:,} to audit.".format_map(manifest)
    if left := manifest["review_rows_left_out"]:
        yield f"{left:,} rarer texts did not fit the sheet. The predictions have them."
    if audit["records"]:
        accuracy = _with_interval(audit | {"accuracy_interval": audit["interval"]})
        yield f"Audited accuracy: {accuracy} on {audit['records']:,} records."
    if problems := manifest["sheet_problems"]:
        yield f"Problems in returned sheets: {len(problems):,}. The manifest lists them all."
        yield from (f"  {problem}" for problem in problems[-10:])
    if manifest["retraining"]:
        yield manifest["retraining"]
    yield from (f"ALARM: {alarm}" for alarm in manifest["alarms"])
    yield f"Published {run.folder / 'manifest.json'}"


def listed(registry: dict[str, Any], settings: Settings) -> Iterator[str]:
    """A nightly job's models, oldest first."""
    rows = [("model", "trained", "decisions", "held-out accuracy", "checks right", "")]
    for one in registry["models"]:
        state = (
            "current"
            if one["hash"] == registry["current"]
            else ""
            if one["promoted"]
            else "refused"
        )
        accuracy = f"{one['held_out']['accuracy']:.1%}" if one["held_out"] else "-"
        checks = f"{one['right']} against {one['current_right']}" if "checked" in one else "-"
        rows.append((one["hash"], one["date"], f"{one['decisions']:,}", accuracy, checks, state))
    yield from _table(rows, align="<") if rows[1:] else ["There is no model yet."]


def _confusions(results: Results) -> Iterator[str]:
    counts, best = results.tables["counts"], results.metrics["best"]
    classes = sorted({*counts["true"].to_pylist(), *counts["predicted"].to_pylist()})
    if len(classes) > FEW_CLASSES:
        errors = [
            row for row in _rows(counts, best) if row["predicted"] not in (row["true"], NO_ANSWER)
        ]
        title = results.codebook.title if results.codebook else lambda _: ""
        yield f"\nCommonest errors of {best}:" if errors else ""
        for row in sorted(errors, key=lambda row: -row["count"])[:5]:
            true, answer = (
                f"{row[one]} {title(row[one])[:40]}".strip() for one in ("true", "predicted")
            )
            yield f"  {row['count']:>6,}  {true} -> {answer}"
        return
    for name in results.metrics.get("compared", results.metrics["classifiers"]):
        cells = {(row["true"], row["predicted"]): row["count"] for row in _rows(counts, name)}
        rows = [(true, *(f"{cells.get((true, one), 0):,}" for one in classes)) for true in classes]
        yield f"\n{name} (rows are true, columns predicted)"
        yield from _table([("", *classes), *(row for row in rows if row[0] != NO_ANSWER)])
    lowest = results.tables.get("lowest_confusion_by_features", results.tables["lowest_confusion"])
    if len(results.metrics["classifiers"]) > 1 and len(lowest):
        yield "\nLowest confusion"
        header = "pair", "by belief", "by error impact", "recommended"
        rows = [(f"{a} / {b}", *rest) for a, b, *rest in map(dict.values, lowest.to_pylist())]
        yield from _table([header, *rows], align="<")


def _rows(table: pa.Table, classifier: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = table.filter(pc.equal(table["classifier"], classifier)).to_pylist()
    return rows


def _order(model: Model) -> Iterator[str]:
    if model.subclasses and model.classifier.steps:
        names = model.subclasses.template.names
        yield "Order of the subclasses, with held-out accuracy given the earlier ones:"
        for number, step in enumerate(model.classifier.steps, start=1):
            first, *others = (f"{names[part]} {accuracy:.1%}" for part, accuracy in step.items())
            yield f"  {number}. {first}" + (f"  (then {', '.join(others)})" if others else "")


def _intake(report: dict[str, Any]) -> Iterator[str]:
    yield f"Read {report['read']:,} records; {sum(report['rejected'].values()):,} rejected."
    for reason, count in report["rejected"].items():
        ids = [
            one["id"] for one in report["some_rejected"] if one["reason"] == reason and one["id"]
        ]
        yield f"  {reason}: {count:,}" + (
            f", such as {', '.join(map(repr, ids[:3]))}" if ids else ""
        )
    if unused := report.get("without_label_or_weight"):
        yield f"Left out {unused:,} records that have no label or no weight."
    if repeated := report["repeated_ids"]:
        about = "about " if report["repeated_ids_estimated"] else ""
        yield f"Repeated ids: {about}{repeated:,}. All those records are kept."


def _with_interval(metrics: dict[str, Any]) -> str:
    if "accuracy_sd" in metrics:
        return f"{metrics['mean_accuracy']:.1%} (sd {metrics['accuracy_sd']:.1%})"
    ends = metrics.get("accuracy_interval")
    return f"{metrics['accuracy']:.1%}" + (f" ({ends[0]:.1%} to {ends[1]:.1%})" if ends else "")


def _table(rows: Sequence[Sequence[Any]], align: str = ">") -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (f"{cell:{align}{width}}" for cell, width in zip(rest, widths[1:], strict=True))
        yield "  ".join(["", first.ljust(widths[0]), *cells]).rstrip()
