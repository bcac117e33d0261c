"""`predict`: one output row for each input record."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from genreconf.commands.printing import aligned, describe_reading
from genreconf.errors import UserError
from genreconf.evaluation.outcome import Outcome
from genreconf.inputs.collection import columns_for, open_collection, with_optional
from genreconf.inputs.documents.folder import PREVIEWS
from genreconf.inputs.documents.sorting import Sorter, with_links
from genreconf.inputs.predictor import predictor_for
from genreconf.locations import Location
from genreconf.model.coder import COLUMNS, STATUSES
from genreconf.model.model import Model
from genreconf.settings import Settings
from genreconf.storage import models, tables

log = logging.getLogger(__name__)


class Predicted(Outcome):
    """What became of the records, and of the files if they were sorted."""

    def __init__(self, numbered: bool, expected: dict[str, Any], sorter: Sorter | None) -> None:
        super().__init__(numbered, expected)
        self.sorter = sorter


def predict(settings: Settings) -> Predicted:
    """The command."""
    settings.require("inputs", "model", "out")
    out = Location.of(str(settings.out))
    tables.check_file(out, COLUMNS)
    model = models.load(Location.of(str(settings.model)))
    if out.name.lower().endswith(".xlsx") and not settings.keep and "evidence" not in model.columns:
        settings = replace(settings, keep=_coded_columns(settings, model))  # For people to see.
    predictor = predictor_for(model, settings)
    columns, sorter = columns_for(settings, False, model.columns), None
    if settings.sort_into:
        sorter = Sorter(settings.sort_into, settings.inputs)
        columns = with_optional(columns, {"link": PREVIEWS["link"]})
    with open_collection(settings, columns, model.reading) as collection:
        if out in collection.files:
            raise UserError(f"{out} is also an input. Choose another --out.")
        if sorter and "link" not in collection.columns.names:
            raise UserError("--sort-into files documents, but INPUT is a table. Leave it out.")
        log.info("Coding the records")
        outcome = Predicted(collection.numbered, predictor.model.expectations(), sorter)
        if sorter:
            rows = sorter.filed(collection.records.map(partial(with_links, predictor)).batches())
        else:
            rows = collection.records.map(predictor).batches()
        tables.write_output(out, outcome.counted(rows))
    return outcome


def _coded_columns(settings: Settings, model: Model) -> tuple[str, ...]:
    names = columns_for(settings, False, model.columns).names
    coded = (name for role, name in names.items() if role.startswith(("text", "category")))
    return tuple(dict.fromkeys(coded))


def summary(outcome: Predicted, settings: Settings) -> Iterator[str]:
    """How many records got each status, and why."""
    yield from describe_reading(outcome.read_stats.report())
    total = max(outcome.read_stats.read, 1)
    counts = ((status, outcome.statuses[status]) for status in STATUSES)
    yield from aligned([(status, f"{count:,}", f"{count / total:.1%}") for status, count in counts])
    if outcome.reasons:
        yield "Reasons: " + ", ".join(f"{name} {n:,}" for name, n in outcome.reasons.most_common())
    if outcome.sorter:
        yield from outcome.sorter.summary()
    if difference := outcome.unlike_training():
        yield (
            f"These records are unlike those that the model was judged on: {difference}. The "
            "target may not hold. Audit a sample of the auto rows, and train on records like these."
        )
    yield f"Wrote {settings.out}"
