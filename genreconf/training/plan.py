"""Every choice that the stats decides: classes, features, learners and samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Subclasses, Template
from genreconf.errors import UserError
from genreconf.features.fields import Channel
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.locations import Location
from genreconf.settings import FEATURES, Settings
from genreconf.training.statistics import DatasetStats, record_keys
from genreconf.training.views import ViewPlan, choose_views, is_short

MAX_CLASSES = 100_000
WORKER_TERMS = 32_000_000  # The most terms that one task holds: about 400,000 short answers.
VOCABULARY_TERMS = 100_000_000  # Past this many terms, the vocabulary comes from a sample.
CLASS_FLOOR = 20  # A sample keeps about this many records of every class that has them.

_TERMS_PER_BYTE = {"words": 1 / 6, "pairs": 1 / 6, "chars": 2.5, "image": 1}
_TERMS_PER_RECORD = 8
_TERMS_PER_STYLED_RECORD = 400  # Style has about this many measures, however short the text.


@dataclass(frozen=True)
class Plan:
    """How to fit a classifier to a collection, or to some folds of it.

    Attributes:
        extra: Records that are learned from but never held out: code book titles and decisions.
        recall: Whether to keep the codes of known texts.
        shard_folder: Where workers store the shards of a large neighbour index.
    """

    settings: Settings
    stats: DatasetStats
    classes: tuple[str, ...]
    views: tuple[ViewPlan, ...]
    extra: pa.RecordBatch
    recall: bool
    shard_folder: Location | None

    @classmethod
    def of(
        cls,
        settings: Settings,
        stats: DatasetStats,
        codebook: Codebook | None,
        shard_folder: Location | None,
        decided: pa.RecordBatch | None = None,
    ) -> "Plan":
        """Choose, or refuse records that nothing can be learned from.

        A nightly job gives the records that people have `decided`, even while there are none: its
        models keep the codes of known texts, to which later decisions are added.
        """
        _require_learnable(stats)
        template = Template(settings.parts) if settings.parts else None
        if template:
            Subclasses(template, sorted(stats.sizes)).require_fit()
            template.positions(settings.order.split(",") if settings.order else [])
        extras = [_titles(stats, codebook, template), *([decided] if decided else [])]
        extra = pa.concat_batches([_as_records(one, stats) for one in extras])
        classes = tuple(sorted({*stats.sizes, *extra["label"].to_pylist()}))
        return cls(
            settings,
            stats,
            classes,
            choose_views(settings, stats),
            extra,
            settings.learner == "auto" or decided is not None,
            shard_folder,
        )

    @cached_property
    def subclasses(self) -> Subclasses | None:
        """The parts of the classes."""
        parts = self.settings.parts
        return Subclasses(Template(parts), self.classes) if parts else None

    @property
    def part_numbers(self) -> Array:
        """Classes x parts."""
        return self.subclasses.numbers if self.subclasses else np.zeros((len(self.classes), 0), int)

    @property
    def channels(self) -> list[Channel]:
        """The channels of all views."""
        return list(dict.fromkeys(channel for view in self.views for channel in view.channels))

    @property
    def features(self) -> str:
        """The kinds of feature, as `--features` would name them."""
        kinds = (channel.kind for channel in self.channels if channel.kind != "category")
        return "+".join(sorted(set(kinds), key=FEATURES.index))

    @cached_property
    def terms(self) -> int:
        """About how many terms the records have in the largest view."""
        sizes = (
            sum(self.stats.bytes[one.column] * _TERMS_PER_BYTE.get(one.kind, 0) for one in channels)
            for channels, _, _ in self.views
        )
        styled = any(channel.kind == "style" for channel in self.channels)
        per_record = _TERMS_PER_STYLED_RECORD if styled else _TERMS_PER_RECORD
        return int(max(sizes)) + per_record * self.stats.records

    def fits_a_worker(self, share: float = 1) -> bool:
        """Whether one task can hold this share of the records."""
        return self.terms * share <= WORKER_TERMS

    def class_numbers(self, batch: pa.RecordBatch | pa.Table) -> Array:
        """Each record's place in `classes`."""
        return np.asarray(pc.index_in(batch["label"], self._labels)).astype(np.int64)

    def weights(self, batch: pa.RecordBatch | pa.Table) -> Array:
        """Record weights as integers, with `WEIGHT_UNIT` for the mean."""
        if "weight" not in batch.schema.names:
            return np.full(len(batch), WEIGHT_UNIT, np.int64)
        scaled = np.asarray(batch["weight"]) * (WEIGHT_UNIT / self.stats.mean_weight)
        return np.maximum(scaled.round(), 1).astype(np.int64)

    def sample(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """As many records as fit a worker: the same share of each class, but some of every one."""
        return self._draw(batch, WORKER_TERMS)

    def vocabulary_sample(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records whose terms make up the vocabulary: a larger sample of the same kind."""
        return self._draw(batch, VOCABULARY_TERMS)

    def _draw(self, batch: pa.RecordBatch, terms: int) -> pa.RecordBatch:
        if self.terms <= terms:
            return batch
        keys = record_keys(batch, self.stats.numbered, self.stats.seed)
        floors = self._class_floors[self.class_numbers(batch)]
        return batch.filter((keys < np.uint64((terms << 64) // self.terms)) | (keys <= floors))

    @cached_property
    def _labels(self) -> pa.Array:
        return pa.array(self.classes, pa.string())

    @cached_property
    def _class_floors(self) -> Array:
        """For each class, a key that about `CLASS_FLOOR` of its records lie below, never none."""
        floors = []
        for code in self.classes:
            even = (CLASS_FLOOR << 64) // max(self.stats.sizes[code], 1)
            floors.append(min(max(even, self.stats.lowest_keys.get(code, 0)), 2**64 - 1))
        return np.array(floors, np.uint64)


def _require_learnable(stats: DatasetStats) -> None:
    if not stats.records:
        report = stats.report()
        raise UserError(
            f"The training set is empty: of {report['read']:,} records, "
            f"{stats.read_stats.rejected.total():,} were rejected and "
            f"{report['without_label_or_weight']:,} have no label or no weight. "
            "Check the input and --label."
        )
    if not stats.filled.total():
        raise UserError("All the training texts are empty. Check --text.")
    if len(stats.sizes) > MAX_CLASSES:
        raise UserError(
            f"There are {len(stats.sizes):,} different labels, and the limit is {MAX_CLASSES:,}. "
            "Check that --label names the column of codes."
        )


def _titles(
    stats: DatasetStats, codebook: Codebook | None, template: Template | None
) -> pa.RecordBatch:
    """Titles resemble short answers. Among documents only a code without records needs its own."""
    codes = codebook.classes(stats.sizes, template) if codebook else []
    if not is_short(stats, "text0"):
        codes = [code for code in codes if code not in stats.sizes]
    titled = {code: codebook.title(code) for code in codes if codebook and codebook.title(code)}
    columns = {
        "id": ["code book"] * len(titled),
        "label": list(titled),
        "text0": list(titled.values()),
    }
    return pa.record_batch(columns)


def _as_records(given: pa.RecordBatch, stats: DatasetStats) -> pa.RecordBatch:
    """With the training records' columns, and the mean weight."""
    columns = [
        given[one.name]
        if one.name in given.schema.names
        else pa.repeat(stats.mean_weight if one.name == "weight" else None, len(given))
        for one in stats.schema
    ]
    return pa.record_batch(columns, stats.schema.names).cast(stats.schema)
