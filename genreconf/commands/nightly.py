"""`nightly`: one night of coding, review, audit and retraining."""

from collections.abc import Iterator

from genreconf.commands.printing import with_interval
from genreconf.nightly.run import Published, nightly
from genreconf.settings import Settings

__all__ = ["nightly", "summary"]

_PRINTED_PROBLEMS = 10


def summary(run: Published, settings: Settings) -> Iterator[str]:
    """A night's counts, audits, retraining and alarms."""
    manifest, audit = run.manifest, run.manifest["audit"]
    if not run.new:
        yield "This date was run with the same inputs before, so nothing has changed."
    counts = ", ".join(f"{count:,} {status}" for status, count in manifest["counts"].items())
    yield "{date}: {rows_read:,} records, by model {model}: ".format_map(manifest) + f"{counts}."
    yield "{review_rows:,} texts to review, and {audit_rows:,} to audit.".format_map(manifest)
    if left := manifest["review_rows_left_out"]:
        yield f"{left:,} more texts did not fit the sheet. The predictions have them."
    if audit["records"]:
        accuracy = with_interval(audit | {"accuracy_interval": audit["interval"]})
        yield f"Audited accuracy: {accuracy} on {audit['records']:,} records."
    if rows := manifest["agreement"]["rows"]:
        agreed = manifest["agreement"]["agreed"]
        yield f"Agreement between coders: {agreed / rows:.1%} of {rows:,} rows coded twice."
    if reopened := manifest["reopened"]:
        yield "Back on the review sheet: " + ", ".join(
            f"{why} {n:,}" for why, n in reopened.items()
        )
    if problems := manifest["sheet_problems"]:
        yield f"New problems in returned sheets: {len(problems):,}. The manifest lists them all."
        yield from (f"  {problem}" for problem in problems[:_PRINTED_PROBLEMS])
    if older := len(manifest["open_sheet_problems"]) - len(problems):
        yield f"Problems that were reported before, and are still open: {older:,}."
    if manifest["retraining"]:
        yield manifest["retraining"]
    yield from (f"ALARM: {alarm}" for alarm in manifest["alarms"])
    if manifest["hold"]:
        yield manifest["hold"]["message"]
    yield f"Published {run.folder / 'manifest.json'}"
    if run.out:
        yield f"Wrote {run.out}"
