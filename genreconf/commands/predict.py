"""`predict`: one output row for each input record."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from genreconf.commands.printing import aligned, describe_reading
from genreconf.errors import UserError
from genreconf.inputs.collection import columns_for, open_collection, with_optional
from genreconf.inputs.documents.folder import PREVIEWS
from genreconf.inputs.documents.sorting import Sorter
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.outputs.destination import Destination, File
from genreconf.outputs.rows import Rows
from genreconf.prediction.columns import COLUMNS, STATUSES
from genreconf.prediction.factory import predictor_for
from genreconf.prediction.outcome import PredictionCounts
from genreconf.records import Record
from genreconf.settings import Settings
from genreconf.storage import models

log = logging.getLogger(__name__)


class Predicted(NamedTuple):
    """The counts of predictions, the model's held-out figures, and the `--sort-into` sorter."""

    outcome: PredictionCounts
    expected: dict[str, Any]
    sorter: Sorter | None


def predict(settings: Settings) -> Predicted:
    """Code the input with a stored model, and write the predictions."""
    settings.require("inputs", "model", "out")
    out = Destination.of(str(settings.out), columns=COLUMNS)
    model = models.load(Location.of(str(settings.model)))
    is_sheet = isinstance(out, File) and out.place.name.lower().endswith(".xlsx")
    if is_sheet and not settings.keep and not model.reads_documents:
        settings = replace(settings, keep=_input_columns(settings, model))  # For people to see.
    predictor = predictor_for(model, settings)
    columns, sorter = columns_for(settings, False, model.columns), None
    if settings.sort_into:
        sorter = Sorter(settings.sort_into, settings.inputs)
        columns = with_optional(columns, {Record.link.name: PREVIEWS[Record.link.name]})
    with open_collection(settings, columns, model.reading) as collection:
        out.refuse_inputs(settings.inputs, collection.files)
        if sorter and not collection.columns.has(Record.link):
            raise UserError("--sort-into files documents, but INPUT is a table. Leave it out.")
        log.info("Coding the records")
        records = collection.records
        coded = sorter.sort(records, predictor) if sorter else records.map(predictor)
        outcome = out.write(coded, Rows(partial(PredictionCounts, collection.numbered)))
    return Predicted(outcome, predictor.model.expectations(), sorter)


def _input_columns(settings: Settings, model: Model) -> tuple[str, ...]:
    names = columns_for(settings, False, model.columns).names
    roles = (role for role in names if role in Record.texts or role in Record.categories)
    return tuple(dict.fromkeys(names[role] for role in roles))


def summary(predicted: Predicted, settings: Settings) -> Iterator[str]:
    """How many records got each status, and why."""
    outcome, expected, sorter = predicted
    yield from describe_reading(outcome.read_stats.report())
    total = max(outcome.read_stats.read, 1)
    counts = ((status, outcome.statuses[status]) for status in STATUSES)
    yield from aligned([(status, f"{count:,}", f"{count / total:.1%}") for status, count in counts])
    if outcome.reasons:
        yield "Reasons: " + ", ".join(f"{name} {n:,}" for name, n in outcome.reasons.most_common())
    if sorter:
        yield from sorter.summary()
    if difference := outcome.unlike_training(expected):
        yield (
            f"These records are unlike those that the model was judged on: {difference}. The "
            "target may not hold. Audit a sample of the auto rows, and train on records like these."
        )
    yield f"Wrote {settings.out}"
