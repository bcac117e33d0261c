"""`nightly`: one night of coding, review, audit and retraining."""

from collections.abc import Iterator

from genreconf.commands.printing import with_interval
from genreconf.home.folder import Json
from genreconf.nightly.run import Published, nightly
from genreconf.report.briefing import work_to_finish
from genreconf.settings import Settings

__all__ = ["nightly", "summary"]

_PRINTED_PROBLEMS = 10
_SOURCES = {"training": "the training set", "audits": "the audits"}


def summary(run: Published, settings: Settings) -> Iterator[str]:
    """A night's counts, what is waiting, the threshold, problems and alarms."""
    manifest = run.manifest
    if not run.new:
        yield "This date was run with the same inputs before, so nothing has changed."
    counts = ", ".join(f"{count:,} {status}" for status, count in manifest["counts"].items())
    yield "{date}: {rows_read:,} records, by model {model}: ".format_map(manifest) + f"{counts}."
    if manifest["retraining"]:
        yield manifest["retraining"]
    yield from _threshold(manifest["threshold"])
    yield from _waiting(manifest)
    if rows := manifest["agreement"]["rows"]:
        agreed = manifest["agreement"]["agreed"]
        yield f"Agreement between coders: {agreed / rows:.1%} of {rows:,} rows coded twice."
    if reopened := manifest["reopened"]:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in reopened.items())
        yield f"Back on the review sheet: {reasons}"
    if problems := manifest["sheet_problems"]:
        yield f"New problems in returned sheets: {len(problems):,}. The manifest lists them all."
        yield from (f"  {problem}" for problem in problems[:_PRINTED_PROBLEMS])
    if older := len(manifest["open_sheet_problems"]) - len(problems):
        yield f"Problems that were reported before, and are still open: {older:,}."
    yield from (f"ALARM: {alarm}" for alarm in manifest["alarms"])
    if manifest["hold"]:
        yield manifest["hold"]["message"]
    yield f"Published {run.folder / 'manifest.json'}"
    if run.out:
        yield f"Wrote {run.out}"


def _threshold(threshold: Json) -> Iterator[str]:
    if threshold["source"] not in _SOURCES:
        yield "Nothing is coded automatically yet: audits have yet to show the target met."
        return
    yield (
        f"The threshold is a confidence of {threshold['least_confidence']:.1%}, from "
        f"{_SOURCES[threshold['source']]}. The model codes {threshold['auto_share']:.1%} of the "
        "records that are left to it."
    )
    if (audited := threshold["audited"])["records"]:
        accuracy = with_interval(audited | {"accuracy_interval": audited["interval"]})
        yield f"Audited accuracy of those: {accuracy} on {audited['records']:,} audits."


def _waiting(manifest: Json) -> Iterator[str]:
    if not (manifest["backlog"] or manifest["decisions_to_go"]):
        yield "Nothing is waiting. Both sheets are empty."
    else:
        yield (
            "{backlog:,} records of all nights are waiting. The review sheet has {review_rows:,} "
            "rows, and the audit sheet {audit_rows:,}. "
        ).format_map(manifest) + work_to_finish(manifest)
    if count := manifest["backlog_without_text"]:
        yield (
            f"{count:,} more undecided records are from before this home kept all texts. Run their "
            "dates with --again to put them on a sheet."
        )
