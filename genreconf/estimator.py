"""A scikit-learn classifier over texts or a DataFrame."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from genreconf.arrays import Array
from genreconf.engines.local import LocalEngine
from genreconf.errors import UserError
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import (
    Collection,
    columns_for,
    read_tables_on,
    with_edition_columns,
    with_editions,
)
from genreconf.inputs.frames import settings_with_frames
from genreconf.inputs.records import ColumnMapping
from genreconf.inputs.tables.memory import InMemory, to_text_array
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.prediction.factory import predictor_for
from genreconf.records import Record
from genreconf.settings import Settings, TrainingOptions
from genreconf.storage import models
from genreconf.training.fit import fit_collection

_BELOW_ANSWER = 0.999  # Keeps the probability of every other class below that of the answer.


class GenreConfClassifier(ClassifierMixin, BaseEstimator, TrainingOptions):
    """Classifies texts, and says how far each answer can be trusted.

    The keywords are the options of `genreconf train`. `X` is a sequence of texts, or a DataFrame
    with the columns that `text` and `category` name. `index`, `codebook`, `rules` and `crosswalk`
    are paths or DataFrames.

    Attributes:
        model_: The model, the same as the command's.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train. Without `y`, the labels are the DataFrame's `label` column."""
        settings = settings_with_frames(self.get_params())
        settings.require_one_model()
        frame, settings = _frame(X, settings, None)
        if y is not None:
            y = column_or_1d(y, warn=True)
        elif (settings.label or "label") not in frame and frame.shape[1] == 1:
            raise UserError("fit requires y to be passed, but the target y is None.")
        extras = {"label": y, "weight": sample_weight, "group": groups}
        for role, values in extras.items():
            if values is not None:
                name, values = getattr(settings, role) or role, np.asarray(values, object)
                check_consistent_length(frame, values)
                frame = frame.assign(**{name: column_or_1d(values)})
                named: dict[str, Any] = {role: name}
                settings = replace(settings, **named)
        columns = with_edition_columns(columns_for(settings, labelled=True), settings)
        collection = with_editions(_collection(frame, columns), settings)
        trained = fit_collection(collection, settings, codebook_of(settings), None)
        labels = frame[collection.columns.names[Record.label.name]] if y is None else y
        return self._set_model(models.with_hash(trained.model), pd.Series(labels).dropna().unique())

    def predict(self, X: Any) -> Array:
        """The best labels. With no evidence at all: "", or for numbers one below all labels."""
        best = self._candidates(X)[0][:, 0]
        known, positions = self._classes()
        nothing = min(int(known.min()), 0) - 1 if known.dtype.kind in "iufb" else ""
        labels = known[positions[best]]
        return np.where(best < 0, nothing, labels) if (best < 0).any() else labels

    def predict_proba(self, X: Any) -> Array:
        """Records x `classes_`. The answer has its confidence, if that is a probability.

        The chance that no candidate is right is shared by the other classes, but never so that
        one of them overtakes the answer.
        """
        classes, probabilities = self._candidates(X)
        known, positions = self._classes()
        dense = np.zeros((len(classes), len(known) + 1))
        cells = np.arange(len(classes))[:, None], np.where(classes < 0, -1, positions[classes])
        np.add.at(dense, cells, probabilities)  # At a level, several classes have one label.
        dense, of_answer = dense[:, :-1], np.where(classes[:, :1] < 0, 1, probabilities[:, :1])
        room = (of_answer - dense).clip(0)
        rest = (1 - dense.sum(axis=1, keepdims=True)).clip(0)
        dense += room * (rest / room.sum(axis=1, keepdims=True).clip(1e-12)).clip(max=_BELOW_ANSWER)
        dense[dense.sum(axis=1) == 0] = 1
        return dense / dense.sum(axis=1, keepdims=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With a `level`, the labels are cut to it first."""
        check_is_fitted(self)
        if level := self.model_.at_level(self.level).cut_level:
            texts = to_text_array("label", column_or_1d(y)).to_pylist()
            y = np.array([level.cut(text.strip()) for text in texts], self.classes_.dtype)
        return float(super().score(X, y, sample_weight))

    def code(self, X: Any) -> pd.DataFrame:
        """The rows that `genreconf predict` would write, with statuses and suggestions."""
        records, settings = self._records(X)
        predictor = predictor_for(self.model_, settings)
        coded = pa.Table.from_batches(records.records.map(predictor).batches()).to_pandas()
        return coded.set_axis(X.index) if isinstance(X, pd.Series | pd.DataFrame) else coded

    def save(self, folder: str) -> None:
        """Write the model as `genreconf train` does."""
        check_is_fitted(self)
        models.save(self.model_, Location.of(str(folder)))

    @classmethod
    def load(cls, folder: str) -> Self:
        """Open a model from any interface. Its labels are text."""
        model = models.load(Location.of(str(folder)))
        return cls(**model.options)._set_model(model, np.array(model.classes, object))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    @property
    def classes_(self) -> Array:
        """The labels, sorted and cut to `level`, including any that only the code book has."""
        return self._classes()[0]

    def _set_model(self, model: Model, labels: Any) -> Self:
        self.model_, self._labels = model, labels
        self._classes()  # A code that is no label of their type is reported now.
        return self

    def _classes(self) -> tuple[Array, Array]:
        """The sorted labels, and the position among them of each of the model's classes."""
        labels = self._labels
        texts = (text.strip() for text in to_text_array("label", labels).to_pylist())
        given = dict(zip(texts, labels, strict=True))
        is_number = np.asarray(labels).dtype.kind in "iuf"
        as_label = np.asarray(labels).dtype.type if is_number else str
        codes = self.model_.at_level(self.level).codes
        in_model_order = [given[code] if code in given else as_label(code) for code in codes]
        dtype = object if isinstance(in_model_order[0], str) else None
        return np.unique(np.array(in_model_order, dtype), return_inverse=True)

    def _records(self, X: Any) -> tuple[Collection, Settings]:
        check_is_fitted(self)
        frame, settings = _frame(
            X, settings_with_frames(self.get_params()), self.model_.columns[Record.text.name]
        )
        return _collection(frame, columns_for(settings, False, self.model_.columns)), settings

    def _candidates(self, X: Any) -> tuple[Array, Array]:
        """Records x candidates: class numbers with the answer first, and probabilities."""
        collection, settings = self._records(X)
        predictor = predictor_for(self.model_, replace(settings, target_accuracy=None))

        def answer(batch: pa.RecordBatch) -> pa.RecordBatch:
            classes, probabilities = predictor.candidates(batch)
            return pa.record_batch(
                {"class": classes.ravel(), "probabilities": probabilities.ravel()}
            )

        table = pa.Table.from_batches(collection.records.map(answer).batches())
        classes, probabilities = (column.to_numpy().reshape(len(X), -1) for column in table.columns)
        return classes, probabilities


def _frame(X: Any, settings: Settings, trained_on: str | None) -> tuple[pd.DataFrame, Settings]:
    """`X` as a DataFrame. A single column is the text, whatever its name."""
    if isinstance(X, str) or not hasattr(X, "__len__") or not len(X):
        raise UserError("X must be a sequence of texts or a DataFrame, with at least one record.")
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    if frame.shape[1] == 1:
        given = frame.columns[0] if isinstance(frame.columns[0], str) else "text"
        name = settings.text[0] if settings.text else trained_on or given
        return frame.set_axis([name], axis=1), replace(settings, text=settings.text or (name,))
    return frame.rename(columns=str), settings


def _collection(frame: pd.DataFrame, columns: ColumnMapping) -> Collection:
    return read_tables_on(LocalEngine(), [InMemory.of(frame, columns.wanted())], columns)
