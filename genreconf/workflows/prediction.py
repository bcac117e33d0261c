"""`predict`: one output row for each input record."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.coding.model import Model
from genreconf.coding.reliability import Answers
from genreconf.errors import UserError
from genreconf.inputs.codebook import codebook_of
from genreconf.places import Place
from genreconf.settings import Settings
from genreconf.storage import models, tables
from genreconf.workflows.coder import COLUMNS, Coder
from genreconf.workflows.collection import columns_for, open_collection
from genreconf.workflows.evidence import nearest_records, weightiest_words
from genreconf.workflows.intake import Intake

log = logging.getLogger(__name__)

_EVIDENCE = ("nearest", "words")


class Outcome:
    """What became of the records that were coded."""

    def __init__(self, numbered: bool) -> None:
        self.intake = Intake(numbered)
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()

    def counted(self, predictions: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Pass predictions on, counting them."""
        for batch in predictions:
            self.intake.add(batch, pc.equal(batch["status"], "rejected"))
            self.statuses += value_counts(batch["status"])
            self.reasons += value_counts(batch["reason"])
            yield batch


@dataclass(frozen=True)
class Predictor:
    """The step from records to output rows."""

    coder: Coder
    keep: tuple[str, ...] = ()
    explain: bool = False

    def __post_init__(self) -> None:
        taken = {*COLUMNS[1:], *_EVIDENCE[: 2 * self.explain], *["title"][: bool(self.coder.book)]}
        if clashes := sorted(taken.intersection(self.keep)):
            raise UserError(f"--keep {clashes[0]} clashes with an output column. Rename it first.")

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The predictions, then any evidence, then the kept columns."""
        return self.code(batch)[0]

    def code(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Answers]:
        """The output rows, and the answers behind them."""
        predictions, answers = self.coder.code(batch)
        if self.explain:
            model, best = self.coder.model, answers.classes[:, 0]
            evidence = nearest_records(model, batch), weightiest_words(model, batch, best)
            for name, column in zip(_EVIDENCE, evidence, strict=True):
                predictions = predictions.append_column(name, column)
        for place, name in enumerate(self.keep):
            if name not in predictions.schema.names:
                predictions = predictions.append_column(name, batch[f"keep{place}"])
        return predictions, answers


def coder_for(model: Model, settings: Settings) -> Coder:
    """A model under the settings' target accuracy, code book and day."""
    if settings.target_accuracy is not None:
        if model.judge.held_out is None:
            raise UserError(
                "This model was trained with --reliability none, so it cannot aim at a "
                "--target-accuracy. Train it again without that option."
            )
        model = replace(model, judge=model.judge.aiming_at(settings.target_accuracy))
    return Coder(model, settings.day, codebook_of(settings))


def predict(settings: Settings) -> Outcome:
    """The command."""
    settings.require("inputs", "model", "out")
    out = Place.of(str(settings.out))
    tables.check_file(out, COLUMNS)
    model = models.load(Place.of(str(settings.model)))
    predictor = Predictor(coder_for(model, settings), settings.keep, settings.explain)
    with open_collection(settings, columns_for(settings, False, model.columns)) as collection:
        if out in collection.files:
            raise UserError(f"{out} is also an input. Choose another --out.")
        log.info("Coding the records")
        outcome = Outcome(collection.numbered)
        tables.write_file(out, outcome.counted(collection.records.map(predictor).batches()))
    return outcome
