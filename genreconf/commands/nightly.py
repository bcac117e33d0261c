"""`nightly`: one night of coding, review, audit and retraining."""

from collections.abc import Iterator

from genreconf.commands.printing import with_interval
from genreconf.nightly.run import Published, nightly
from genreconf.settings import Settings

__all__ = ["nightly", "summary"]


def summary(run: Published, settings: Settings) -> Iterator[str]:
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
        accuracy = with_interval(audit | {"accuracy_interval": audit["interval"]})
        yield f"Audited accuracy: {accuracy} on {audit['records']:,} records."
    if problems := manifest["sheet_problems"]:
        yield f"Problems in returned sheets: {len(problems):,}. The manifest lists them all."
        yield from (f"  {problem}" for problem in problems[-10:])
    if manifest["retraining"]:
        yield manifest["retraining"]
    yield from (f"ALARM: {alarm}" for alarm in manifest["alarms"])
    yield f"Published {run.folder / 'manifest.json'}"
