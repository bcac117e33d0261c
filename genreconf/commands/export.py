"""`export`: a nightly job's final file and totals."""

from collections.abc import Iterator

from genreconf.commands.printing import aligned
from genreconf.locations import table_named
from genreconf.nightly.export import CODED, TOTALS, Exported, export
from genreconf.outputs.destination import TOTALS_SUFFIX
from genreconf.settings import Settings

__all__ = ["export", "summary"]


def summary(exported: Exported, settings: Settings) -> Iterator[str]:
    """Who decided how many records, and what the totals rest on."""
    dates, total = exported.dates, exported.decided_by.total()
    yield f"{total:,} records of {len(dates):,} nights, from {dates[0]} to {dates[-1]}."
    counts = exported.decided_by.most_common()
    if total:
        yield from aligned([(who, f"{count:,}", f"{count / total:.1%}") for who, count in counts])
    if exported.rejected:
        yield f"Of the undecided records, {exported.rejected:,} were rejected."
    if audits := len(exported.counts.audits):
        yield f"The totals are corrected by {audits:,} audits."
    if audits and (thin := exported.thinly_audited):
        yield f"{len(thin):,} nights have too few audits, and are taken to be like the others."
    elif exported.thinly_audited:
        yield "No audits are back for these nights: the totals are uncorrected, without intervals."
    if exported.weight:
        yield f"They are weighted by {exported.weight!r}."
    if problems := exported.problems:
        yield f"Open problems in returned sheets: {len(problems):,}. The first: {problems[0]}"
    if name := table_named(settings.out):
        yield f"Wrote the tables {name} and {name}{TOTALS_SUFFIX}"
    else:
        yield f"Wrote {CODED} and {TOTALS} in {settings.out}"
