"""`export`: a nightly job's final file and totals."""

from collections.abc import Iterator

from genreconf.commands.printing import aligned, with_interval
from genreconf.export.run import CODED, TOTALS, Exported, export
from genreconf.export.sums import BY_PEOPLE, NEWLY_CODED, WITHDRAWN
from genreconf.locations import table_named
from genreconf.outputs.destination import TOTALS_SUFFIX
from genreconf.prediction.columns import MODEL
from genreconf.settings import Settings

__all__ = ["export", "summary"]

_CHANGES = {
    BY_PEOPLE: "by a person's decision",
    WITHDRAWN: "withdrawn or recoded after audits, a dispute or a change of codes",
    NEWLY_CODED: "undecided before, and now coded by a newer model or a rule",
}


def summary(exported: Exported, settings: Settings) -> Iterator[str]:
    """Who decided how many records, how right the model's are, and what the totals rest on."""
    dates, sums = exported.dates, exported.sums
    total = sums.decided_by.total()
    yield f"{total:,} records of {len(dates):,} nights, from {dates[0]} to {dates[-1]}."
    if total:
        counts = sums.decided_by.most_common()
        yield from aligned([(who, f"{count:,}", f"{count / total:.1%}") for who, count in counts])
    if sums.rejected:
        yield f"Of the undecided records, {sums.rejected:,} were rejected."
    if exported.repeats:
        yield f"{exported.repeats:,} more rows repeated a record. Each record counts once."
    if sums.exported_before:
        kinds = "".join(
            f"; {sums.changes[kind]:,} {said}"
            for kind, said in _CHANGES.items()
            if sums.changes[kind]
        )
        yield f"Since the last export, {sums.changes.total():,} rows changed{kinds}."
    if (audited := exported.audited)["records"]:
        accuracy = with_interval(audited | {"accuracy_interval": audited["interval"]})
        yield (
            f"Audited accuracy of the model's rows: {accuracy} on {audited['records']:,} audits. "
            f"The target is {settings.target:.1%}."
        )
    if audits := len(exported.counts.audits):
        yield f"The totals are corrected by {audits:,} audits."
    elif sums.decided_by[MODEL]:
        yield "No audits are back for these nights: the totals are uncorrected, without intervals."
    if exported.weight:
        yield f"They are weighted by {exported.weight!r}."
    if columns := exported.domains.columns:
        crossed = ", alone and crossed" if columns[1:] else ""
        yield f"They are given for all records, and by {' and '.join(map(repr, columns))}{crossed}."
    if problems := exported.problems:
        yield f"Open problems in returned sheets: {len(problems):,}. The first: {problems[0]}"
    if name := table_named(settings.out):
        yield f"Wrote the tables {name} and {name}{TOTALS_SUFFIX}"
    else:
        yield f"Wrote {CODED} and {TOTALS} in {settings.out}"
