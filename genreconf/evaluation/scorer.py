"""Predict labelled records, and compare each answer with its label."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import or_no_answer
from genreconf.arrays import Array
from genreconf.coding.parts import Template
from genreconf.columns import equals
from genreconf.engines.base import Records
from genreconf.evaluation.scorecard import Comparison, Scorecard
from genreconf.model.model import Model
from genreconf.prediction.coder import Coded, Coder
from genreconf.prediction.columns import AUTO
from genreconf.prediction.documents import with_cautions
from genreconf.prediction.predictor import Predictor
from genreconf.records import Record
from genreconf.reliability.subgroups import values_of
from genreconf.training.doubts import doubt_of

TARGETS = 0.8, 0.9, 0.95, 0.99  # The share coded is measured at these, and at the model's own.

_ERROR_COLUMNS = "id", "true", "predicted", "confidence", "status", "text"


class Predicting(Protocol):
    """What is scored: a `Predictor`, or the plain chain."""

    @property
    def model(self) -> Model:
        """The model to whose classes the answers refer."""

    def code(self, batch: pa.RecordBatch) -> Coded:
        """Predictions, and the answers behind them."""


@dataclass(frozen=True)
class Scorer:
    """Scores the classifier called `name`.

    Attributes:
        examples: Whether its errors keep an excerpt of their text.
        coders: A coder for each target accuracy, if the model has thresholds.
        keep: The columns that its errors keep.
        by: The columns of the subgroups that are counted.
    """

    name: str
    predictor: Predicting
    examples: bool
    coders: dict[float, Coder] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    by: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        name: str,
        coder: Coder,
        examples: bool,
        keep: tuple[str, ...] = (),
        by: tuple[str, ...] = (),
    ) -> "Scorer":
        """The scorer of a model, at the model's target accuracy and at each of `TARGETS`."""
        model = coder.model
        targets = sorted({*TARGETS, model.target}) if model.target else []
        coders = {target: replace(coder, model=model.aiming_at(target)) for target in targets}
        return cls(name, Predictor(coder), examples, coders, keep, by)

    def score(self, records: Records, keep_errors: Callable[[pa.RecordBatch], None]) -> Scorecard:
        """Add up the scores of usable records, and hand on their errors in input order."""
        card = Scorecard(targets=tuple(self.coders), by=self.by)
        for rows in map(Comparison, records.map(self.compare).batches()):
            card.add(rows)
            errors = rows.only([*_ERROR_COLUMNS, *self._kept]).take(~rows.is_right).batch
            errors = errors.rename_columns(self._kept)
            keep_errors(errors.add_column(0, "classifier", pa.repeat(self.name, len(errors))))
        return card

    @cached_property
    def _kept(self) -> dict[str, str]:
        """The heading of each kept column among the errors. The id is there already."""
        taken = {"classifier", *_ERROR_COLUMNS, "true_title", "predicted_title"}
        return {
            role: f"kept_{name}" if name in taken else name
            for number, (role, name) in enumerate(Record.kept.numbered(self.keep).items())
            if name not in (Record.id.name, *self.keep[:number])
        }

    def compare(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A `Comparison` row for each record."""
        predictions, answers, *_ = self.predictor.code(batch)
        records, model = Record(batch), self.predictor.model
        labels = model.cut(records.label)
        right = pc.equal(labels, predictions.predicted)
        auto_at = np.zeros(len(batch), np.uint8)
        for bit, coder in enumerate(self.coders.values()):
            statuses = coder.code(with_cautions(coder, batch, answers), answers).rows.status
            auto_at |= equals(statuses, AUTO).astype(np.uint8) << bit
        columns = {
            Comparison.id: pc.if_else(right, "", records.id.fill_null("")),  # Only errors need ids.
            Comparison.true: labels,
            Comparison.predicted: or_no_answer(predictions.predicted),
            Comparison.confidence: answers.confidence,
            Comparison.status: predictions.status,
            Comparison.is_right: right,
            Comparison.is_suggested: _is_suggested(predictions.suggestions, labels),
            Comparison.is_partial_right: _partial_is_right(
                predictions.partial, labels, model.answer_parts
            ),
            Comparison.is_invalid: pc.equal(predictions.reason, "invalid_code"),
            Comparison.doubt: doubt_of(labels, answers, pa.array(model.codes)),
            Comparison.stratum: answers.stratum.astype(np.int8),
            Comparison.margin: answers.margin,
            Comparison.auto_at: auto_at,
        }
        if model.is_calibrated:
            columns[Comparison.probability] = answers.confidence
        if records.weight is not None:
            columns[Comparison.weight] = records.weight
        if self.examples:
            columns[Comparison.text] = pc.if_else(right, "", records.excerpts)
        rows = Comparison.of(columns).batch
        for role in self._kept:
            rows = rows.append_column(role, pc.if_else(right, "", batch[role]))
        for number, role in enumerate(Record.subgroups.numbered(self.by)):
            rows = rows.append_column(role, values_of(batch, number))
        return rows


def _is_suggested(suggestions: pa.Array, labels: pa.Array) -> Array:
    rows = suggestions.value_parent_indices()
    matches = rows.filter(pc.equal(suggestions.flatten(), labels.take(rows)))
    return np.bincount(matches, minlength=len(labels)) > 0


def _partial_is_right(partials: pa.Array, labels: pa.Array, parts: str | None) -> Array:
    """The records that have a partial code, which shows only parts that their label has too."""
    right = np.zeros(len(labels), bool)
    if parts:
        template = Template(parts)

        @cache
        def agrees(partial: str, label: str) -> bool:
            shown, truth = template.split(partial), template.split(label)
            if shown is None or truth is None:
                return False
            pairs = zip(shown, truth, strict=True)
            return all(part == true or part.startswith("?") for part, true in pairs)

        rows = np.flatnonzero(pc.not_equal(partials, ""))
        right[rows] = list(
            map(agrees, partials.take(rows).to_pylist(), labels.take(rows).to_pylist())
        )
    return right
