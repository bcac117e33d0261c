"""A `pyspark.ml` Estimator, its Model, and an Evaluator for labels that are text."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar, Self

import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param import Param, Params
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F  # noqa: N812
from pyspark.sql.types import NumericType, StructType

from genreconf.batches import sliced
from genreconf.coding.levels import Level
from genreconf.engines.columns import spark_schema
from genreconf.engines.spark import SparkEngine
from genreconf.errors import UserError, did_you_mean
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import Collection, columns_for, with_edition_columns, with_editions
from genreconf.inputs.frames import is_frame, settings_with_frames
from genreconf.inputs.records import ColumnMapping
from genreconf.inputs.spark_tables import column_named, read_frame
from genreconf.inputs.tables.base import batch_of
from genreconf.inputs.tables.memory import to_text_array
from genreconf.locations import Location
from genreconf.model import model as core
from genreconf.prediction.factory import predictor_for
from genreconf.prediction.predictor import Predictor
from genreconf.records import Record
from genreconf.settings import OPTIONS, TABLE_OPTIONS, Settings, TrainingOptions
from genreconf.storage import models
from genreconf.training.fit import fit_collection

_OpenModel = Callable[[], core.Model]

# By the `id` of a model, which cannot be hashed. An entry is removed when its model is.
_SHIPPED: dict[int, dict[SparkSession, _OpenModel]] = {}


class _Keywords(Params):
    """Params that are set by keyword. `_DECLARED` has each one's name and description."""

    _DECLARED: ClassVar[dict[str, str]]

    def __init__(self, **keywords: Any) -> None:
        super().__init__()
        for name, about in self._DECLARED.items():
            setattr(self, name, Param(self, name, about))
        self.setParams(**keywords)

    def setParams(self, **keywords: Any) -> Self:  # noqa: N802
        """Set some params."""
        for name, value in keywords.items():
            if not self.hasParam(name):
                hint = did_you_mean(name, self._DECLARED)
                raise UserError(f"{name!r} is not a parameter of {type(self).__name__}.{hint}")
            self.set(self.getParam(name), value)
        return self

    def _given(self, name: str, default: Any) -> Any:
        return self.getOrDefault(name) if self.isSet(name) else default


class _Options(_Keywords):
    """The options of `genreconf train`, under the same names."""

    _DECLARED: ClassVar = {f.name: OPTIONS[f.name].help for f in fields(TrainingOptions)} | {
        "prefix": "put before the names of the added columns"
    }

    def _keywords(self) -> dict[str, Any]:
        return {param.name: value for param, value in self.extractParamMap().items()}

    def _settings(self) -> Settings:
        return settings_with_frames(self._keywords() | {"prefix": None})

    def _require_no_frames(self) -> None:
        """Spark saves params as JSON."""
        for name, value in self._keywords().items():
            if any(map(is_frame, value if isinstance(value, list | tuple) else [value])):
                raise UserError(
                    f"{type(self).__name__} cannot be saved while {name} is a DataFrame. Give a "
                    "path, or save the model that fit returns."
                )


class GenreConfModel(_Options, Model, MLReadable["GenreConfModel"], MLWritable):
    """Adds the columns of `genreconf predict` to a DataFrame, and keeps the existing columns.

    If the DataFrame has a numeric label column, `prediction` is added too, for MLlib's evaluators.
    """

    model: core.Model

    def _transform(self, dataset: DataFrame) -> DataFrame:
        settings, prefix = self._settings(), self._given("prefix", "")
        columns = columns_for(settings, False, self.model.columns)
        columns = ColumnMapping(columns.names, (Record.id.name, Record.image.name))
        positions = columns.wanted().find(dataset.columns, "The DataFrame")
        predictor = predictor_for(self.model, settings)
        added = predictor(columns.empty()).drop_columns(Record.id.name).schema
        names = [prefix + name for name in added.names]
        if clashes := sorted(set(names) & set(dataset.columns)):
            raise UserError(f"The DataFrame has a column {clashes[0]!r} already. Set prefix.")
        new_fields = spark_schema(pa.schema(zip(names, added.types, strict=True))).fields
        shipped = _shipped(self.model, dataset.sparkSession)
        work = partial(
            _add_predictions, shipped, predictor.without_model(), columns, positions, names
        )
        # `mapInArrow` takes a dot in a name for the field of a struct.
        plain = dataset.toDF(*(f"_{index}" for index in range(len(dataset.columns))))
        coded = plain.mapInArrow(work, StructType([*plain.schema.fields, *new_fields]))
        coded = coded.toDF(*dataset.columns, *names)
        label = settings.label or self.model.columns[Record.label.name]
        if label in dataset.columns and isinstance(dataset.schema[label].dataType, NumericType):
            text = column_named(prefix + "predicted")
            number = F.when(text == "", -1.0).otherwise(text.cast("double"))
            return coded.withColumn(prefix + "prediction", number)
        return coded

    def write(self) -> MLWriter:
        """A writer of a folder that the command and the scikit-learn classifier also open."""
        self._require_no_frames()
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> "_ModelReader":
        """A reader of a model from any interface."""
        return _ModelReader()


class GenreConfClassifier(
    _Options,
    Estimator[GenreConfModel],
    DefaultParamsReadable["GenreConfClassifier"],
    DefaultParamsWritable,
):
    """Fits a `GenreConfModel` to columns of text. The keywords are the options of `train`."""

    def write(self) -> MLWriter:
        """A writer of the params."""
        self._require_no_frames()
        return super().write()

    def _fit(self, dataset: DataFrame) -> GenreConfModel:
        settings = self._settings()
        settings.require_one_model()
        with closing(SparkEngine(dataset.sparkSession)) as engine:
            columns = with_edition_columns(columns_for(settings, labelled=True), settings)
            records, numbered = read_frame(engine, dataset, columns)
            collection = with_editions(Collection(records, columns, numbered), settings)
            trained = fit_collection(collection, settings, codebook_of(settings), None)
        # The fitted model no longer needs these files.
        files = *TABLE_OPTIONS, "old_edition", "new_edition"
        keywords = self._keywords().items()
        fitted = GenreConfModel(**{name: value for name, value in keywords if name not in files})
        fitted.model = models.with_hash(trained.model)
        return fitted


class GenreConfEvaluator(
    _Keywords, Evaluator, DefaultParamsReadable["GenreConfEvaluator"], DefaultParamsWritable
):
    """Scores a transformed DataFrame, for `CrossValidator`."""

    _DECLARED: ClassVar = {
        "label": OPTIONS["label"].help,
        "prefix": "the model's prefix",
        "parts": "the model's parts, if it has a level",
        "level": "the model's level, to which the labels are then cut",
        "metric": "accuracy (the default), or auto_share: the share coded automatically",
    }

    def _evaluate(self, dataset: DataFrame) -> float:
        prefix, metric = self._given("prefix", ""), self._given("metric", "accuracy")
        label = column_named(self._given("label", "label"))
        if metric not in ("accuracy", "auto_share"):
            raise UserError(f"metric cannot be {metric!r}. Choose accuracy or auto_share.")
        if metric == "auto_share":
            good = column_named(prefix + "status") == "auto"
        elif level := Level.of(self._given("parts", None), self._given("level", None)):
            return _accuracy_at(level, dataset.select(label, column_named(prefix + "predicted")))
        elif prefix + "prediction" in dataset.columns:
            good = column_named(prefix + "prediction") == label
        else:
            good = column_named(prefix + "predicted") == F.trim(label)
        return float(dataset.select(F.avg(good.cast("double"))).collect()[0][0] or 0)


def _accuracy_at(level: Level, pairs: DataFrame) -> float:
    """The share of (label, answer) pairs that agree down to a level. Spark sends only counts."""
    labelled = pairs.toDF("label", "answer").dropna()
    rows = labelled.groupBy("label", "answer").count().collect()
    labels = to_text_array("label", [row[0] for row in rows]).to_pylist()
    right = (
        row[2]
        for label, row in zip(labels, rows, strict=True)
        if level.cut(label.strip()) == row[1]
    )
    return float(sum(right) / max(sum(row[2] for row in rows), 1))


class _ModelWriter(MLWriter):
    def __init__(self, instance: GenreConfModel) -> None:
        super().__init__()
        self._instance = instance

    def saveImpl(self, path: str) -> None:  # noqa: N802
        DefaultParamsWriter(self._instance).saveImpl(path)
        models.save(self._instance.model, Location.of(path))


class _ModelReader(MLReader[GenreConfModel]):
    def load(self, path: str) -> GenreConfModel:
        loaded = GenreConfModel()
        if (Location.of(path) / "metadata").exists():
            loaded = DefaultParamsReader(GenreConfModel).load(path)  # type: ignore[arg-type]
        loaded.model = models.load(Location.of(path))
        return loaded


def _shipped(model: core.Model, spark: SparkSession) -> _OpenModel:
    """A function that returns the model on a worker. The model is sent once for each session.

    Spark frees the executors' copies once the model and its DataFrames have been garbage collected.
    Spark Connect has no broadcasts, so there the model is a file that lasts as long as the session.
    """
    if id(model) not in _SHIPPED:
        _SHIPPED[id(model)] = {}
        weakref.finalize(model, _SHIPPED.pop, id(model))
    by_session = _SHIPPED[id(model)]
    if spark not in by_session:
        by_session.clear()
        with closing(SparkEngine(spark)) as engine:
            if context := engine.jobs.context:
                by_session[spark] = partial(getattr, context.broadcast(model), "value")
            else:
                by_session[spark] = engine.ship(model).open
    return by_session[spark]


def _add_predictions(
    shipped: _OpenModel,
    build_predictor: Callable[[core.Model], Predictor],
    columns: ColumnMapping,
    positions: dict[str, int],
    names: list[str],
    partition: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    predict = build_predictor(shipped())
    for rows in sliced(partition):
        records = columns.records(
            batch_of({name: rows[index] for name, index in positions.items()}, len(rows))
        )
        added = predict(records).drop_columns(Record.id.name).columns
        yield pa.record_batch([*rows.columns, *added], [*rows.schema.names, *names])
