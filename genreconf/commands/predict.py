"""`predict`: one output row for each input record."""

import logging
from collections.abc import Iterator

from genreconf.commands.printing import aligned, describe_reading
from genreconf.errors import UserError
from genreconf.evaluation.outcome import Outcome
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.inputs.predictor import predictor_for
from genreconf.locations import Location
from genreconf.model.coder import COLUMNS, STATUSES
from genreconf.settings import Settings
from genreconf.storage import models, tables

log = logging.getLogger(__name__)


def predict(settings: Settings) -> Outcome:
    """The command."""
    settings.require("inputs", "model", "out")
    out = Location.of(str(settings.out))
    tables.check_file(out, COLUMNS)
    model = models.load(Location.of(str(settings.model)))
    predictor = predictor_for(model, settings)
    with open_collection(settings, columns_for(settings, False, model.columns)) as collection:
        if out in collection.files:
            raise UserError(f"{out} is also an input. Choose another --out.")
        log.info("Coding the records")
        outcome = Outcome(collection.numbered)
        tables.write_file(out, outcome.counted(collection.records.map(predictor).batches()))
    return outcome


def summary(outcome: Outcome, settings: Settings) -> Iterator[str]:
    """How many records got each status, and why."""
    yield from describe_reading(outcome.read_stats.report())
    total = max(outcome.read_stats.read, 1)
    counts = ((status, outcome.statuses[status]) for status in STATUSES)
    yield from aligned([(status, f"{count:,}", f"{count / total:.1%}") for status, count in counts])
    if outcome.reasons:
        yield "Reasons: " + ", ".join(f"{name} {n:,}" for name, n in outcome.reasons.most_common())
    yield f"Wrote {settings.out}"
