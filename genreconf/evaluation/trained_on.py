"""Say so if a model is tested on what it was trained on."""

from genreconf.evaluation.scorecard import Scorecard
from genreconf.model.model import Model
from genreconf.model.sources import TrainingSource
from genreconf.reliability.strata import SEEN, STRATA

_NEARLY_ALL = 0.98  # Blank texts are never counted as seen.
_NAMES_SHOWN = 3
ADVICE = "Test on other records, or leave out --model to cross-validate."


def shared_sources(model: Model, tests: list[TrainingSource]) -> list[str]:
    """The names of the test's files or documents that have the checksum of a model's source."""
    known = {source.checksum for source in model.sources if source.role in ("input", "index")}
    return [source.name for source in tests if source.checksum in known]


def overlap_warning(
    subject: str, model: Model, shared: list[str], card: Scorecard, records: int
) -> str | None:
    """The warning, if one is due. Not every model remembers its texts or names its sources."""
    seen, tested = card.records_in(STRATA[SEEN]), card.totals["records"]
    more = f" and {len(shared) - _NAMES_SHOWN:,} more" if shared[_NAMES_SHOWN:] else ""
    by_checksum = f"was trained on {', '.join(shared[:_NAMES_SHOWN])}{more}: the checksums match."
    if seen >= _NEARLY_ALL * tested:
        return (
            f"{subject} has seen these records: it was trained on the texts of {seen:,} of the "
            f"{tested:,}. So these figures say nothing of new texts."
        ) + (f" It {by_checksum}" if shared else "")
    if shared:
        return (
            f"{subject} has seen these records, or some of them. It {by_checksum} So these figures "
            "overstate how it does on new texts."
        )
    if model.seen_texts is None and records == model.about["records"]:
        return (
            f"{subject} may have seen these records: it learned from {records:,} too. If so, "
            "these figures say nothing of new texts."
        )
    return None
