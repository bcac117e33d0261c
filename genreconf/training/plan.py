"""Every choice that the statistics decide: classes, features, learners and samples."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.coding.codebook import Codebook
from genreconf.coding.crosswalk import Crosswalk
from genreconf.coding.levels import Level
from genreconf.coding.parts import Subclasses, Template
from genreconf.coding.rules import Rules
from genreconf.columns import Column, Declared, Numbers
from genreconf.errors import UserError
from genreconf.features.fields import with_cached_terms, without_cached_terms
from genreconf.features.keys import verbatim_keys
from genreconf.features.kinds import KINDS, Channel, Dense
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.locations import Location
from genreconf.records import Record, content_columns
from genreconf.reliability.levels import representatives
from genreconf.reliability.subgroups import Subgroups
from genreconf.settings import FEATURES, Settings
from genreconf.tally import look_up, numbered_slots
from genreconf.training.near_copies import NearCopies
from genreconf.training.statistics import DatasetStats, record_keys
from genreconf.training.views import ViewPlan, choose_views, is_short

MAX_CLASSES = 100_000
WORKER_TERMS = 32_000_000  # The most terms that one task holds: about 400,000 short answers.
VOCABULARY_TERMS = 100_000_000  # Past this many terms, the vocabulary comes from a sample.
CLASS_FLOOR = 20  # A sample keeps about this many records of every class that has them.

CARRIED_TERMS = 8_000_000  # Up to this many terms are made once, and kept beside their records.

_TERMS_PER_RECORD = 8  # What a record takes in memory apart from its terms.
_MOST_SINGLETONS = 5000  # Classes with one record. Every record is compared with them all.
# A field is required if the records that lack it are below both this share and this number.
_RARELY_EMPTY = 0.01, 100


class DecidedRecord(Declared):
    """A record that a person decided in a nightly job. It has the training set's columns too."""

    label = Column(pa.string())
    key = Numbers(pa.uint64())
    is_audit = Numbers(pa.bool_())  # It was drawn at random, for an audit.


@dataclass(frozen=True)
class Plan:
    """How to fit an ensemble to a collection, or to some folds of it.

    Attributes:
        stats: The statistics of all the records.
        learned: Those of the records that the members learn from, in which repeats may be joined.
        index: The records of `--index`, and the code book's titles.
        decided: What people have decided in a nightly job, if that also has a training set.
        is_audit: For each of those decisions, whether it was drawn at random.
        keep_exact_matches: Whether a text that training saw gets the code that it had there.
        shard_folder: Where workers store the shards of a large neighbour index.
        near_copies: The families of texts that are held out together, once they are known.
        fitted_share: In a fold, the share of the final model's examples that are left to fit.
    """

    settings: Settings
    stats: DatasetStats
    learned: DatasetStats
    classes: tuple[str, ...]
    views: tuple[ViewPlan, ...]
    index: pa.RecordBatch
    decided: pa.RecordBatch
    is_audit: Array
    keep_exact_matches: bool
    shard_folder: Location | None
    rules: Rules | None = None
    crosswalk: Crosswalk | None = None
    near_copies: NearCopies = field(default_factory=NearCopies)
    fitted_share: float = 1.0

    @classmethod
    def of(
        cls,
        settings: Settings,
        stats: DatasetStats,
        codebook: Codebook | None,
        shard_folder: Location | None,
        decisions: DecidedRecord | None = None,
        index: pa.RecordBatch | None = None,
    ) -> "Plan":
        """Make a plan, or refuse records that nothing can be learned from.

        A nightly job always passes `decisions`, even if there are none yet. Its models then keep
        the codes of seen texts, so that later decisions can be added to them.
        """
        template = Template(settings.parts) if settings.parts else None
        Level.of(settings.parts, settings.level)  # A wrong name is refused before any fitting.
        with_index = DatasetStats(stats.numbered, stats.seed)
        with_index.add(index := _as_records(index, stats))
        with_index.merge(stats)
        titles = _as_records(_titles(with_index, codebook, template), stats)
        if not with_index.records:
            with_index.add(titles)
        _require_learnable(stats, with_index)
        if template:
            Subclasses(template, sorted(with_index.sizes)).require_fit()
            template.positions(settings.order.split(",") if settings.order else [])
        keep_exact_matches = settings.learner == "auto" or decisions is not None
        decisions = decisions or DecidedRecord.concatenate([])
        decided = _as_records(decisions.batch, stats)
        labels = {
            *with_index.sizes,
            *Record(titles).label.to_pylist(),
            *decisions.label.to_pylist(),
        }
        return cls(
            settings=settings,
            stats=stats,
            learned=stats,
            classes=tuple(sorted(labels)),
            views=choose_views(settings, with_index),
            index=pa.concat_batches([index, titles]),
            decided=decided,
            is_audit=decisions.is_audit,
            keep_exact_matches=keep_exact_matches,
            shard_folder=shard_folder,
        )

    def learning_from(self, learned: DatasetStats) -> "Plan":
        """The plan for records with the statistics `learned`, which have a weight column."""
        index, decided = (
            _as_records(rows, self.stats, learned.schema) for rows in (self.index, self.decided)
        )
        return replace(self, learned=learned, index=index, decided=decided)

    @cached_property
    def extra_records(self) -> pa.RecordBatch:
        """The index and the decisions, which every fold learns from beside its training records."""
        return with_cached_terms(
            self.cached_channels, pa.concat_batches([self.index, self.decided])
        )

    @cached_property
    def cached_channels(self) -> list[Channel]:
        """The channels whose terms are cached beside the records: none, if there are too many."""
        columns = content_columns(self.index.schema.names)
        index_bytes = sum(self.index[name].nbytes for name in columns)
        text_channels = [channel for channel in self.channels if channel.kind != "image"]
        per_byte = sum(KINDS[channel.kind].terms_per_byte for channel in text_channels)
        return text_channels if self.term_count + index_bytes * per_byte <= CARRIED_TERMS else []

    @property
    def encoder(self) -> str | None:
        """The encoder to fine-tune. Only `auto` has one, so a grid can compare it with others."""
        return self.settings.encoder if self.settings.learner == "auto" else None

    @property
    def required_fields(self) -> list[str]:
        """The fields that the features come from, and that hardly any record lacks."""
        share, number = _RARELY_EMPTY
        fewest = self.stats.records - min(share * self.stats.records, number)
        columns = sorted({channel.column for channel in self.channels})
        return [column for column in columns if self.stats.filled[column] > fewest]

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
    def level(self) -> Level | None:
        """The level at which the model is to answer."""
        return Level.of(self.settings.parts, self.settings.level)

    @cached_property
    def representatives(self) -> Array | None:
        """For each class, the first with the same code at the level. None for whole codes."""
        return representatives(self.part_numbers, self.level.depth) if self.level else None

    @cached_property
    def subgroups(self) -> Subgroups:
        """The values of `--by` that may get separate thresholds."""
        sizes = self.stats.subgroup_sizes
        return Subgroups.of(sizes[name] for name in sorted(sizes))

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
    def term_count(self) -> int:
        """About how many terms the records have in the largest view."""
        return int(max(sum(map(self._terms_of, view.channels)) for view in self.views)) + (
            _TERMS_PER_RECORD * self.learned.records
        )

    @property
    def worker_count(self) -> int:
        """How many tasks it takes to hold all the records."""
        return math.ceil(self.term_count / WORKER_TERMS)

    def fits_a_worker(self, share: float = 1) -> bool:
        """Whether one task can hold this share of the records."""
        return self.term_count * share <= WORKER_TERMS

    def class_numbers(self, batch: pa.RecordBatch) -> Array:
        """Each record's place in `classes`."""
        return look_up(self._label_slots, verbatim_keys(Record(batch).label)).astype(np.int64) - 1

    def weights(self, batch: pa.RecordBatch) -> Array:
        """Record weights as integers, with `WEIGHT_UNIT` for the mean."""
        if (weights := Record(batch).weight) is None:
            return np.full(len(batch), WEIGHT_UNIT, np.int64)
        scaled = np.asarray(weights) * (WEIGHT_UNIT / self.stats.mean_weight)
        return np.maximum(scaled.round(), 1).astype(np.int64)

    def left_to_model(self, batch: pa.RecordBatch) -> Array:
        """Whether each record may set a threshold.

        It may not if a rule decides it, or if it was chosen for review and not drawn at random.
        """
        is_left = self.rules.undecided(batch) if self.rules else np.ones(len(batch), bool)
        rows = DecidedRecord(batch)  # Without a training set, a nightly job trains on decisions.
        return is_left & rows.is_audit if rows.has(DecidedRecord.is_audit) else is_left

    def sample(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """As many records as fit a worker: the same share of each class, but some of every one."""
        return self._sample_up_to(batch, WORKER_TERMS)

    def vocabulary_sample(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records whose terms make up the vocabulary: a larger sample of the same kind."""
        return self._sample_up_to(batch, VOCABULARY_TERMS)

    def _terms_of(self, channel: Channel) -> float:
        kind = KINDS[channel.kind]
        per_record = kind.terms_per_record if isinstance(kind, Dense) else 0
        return (
            self.learned.bytes[channel.column] * kind.terms_per_byte
            + self.learned.records * per_record
        )

    def _sample_up_to(self, batch: pa.RecordBatch, terms: int) -> pa.RecordBatch:
        if self.term_count <= terms:
            return batch
        keys = record_keys(batch, self.stats.numbered, self.stats.seed)
        floors = self._class_floors[self.class_numbers(batch)]
        return batch.filter((keys < np.uint64((terms << 64) // self.term_count)) | (keys <= floors))

    @cached_property
    def _label_slots(self) -> Array:
        return numbered_slots(verbatim_keys(pa.array(self.classes, pa.string())))

    @cached_property
    def _class_floors(self) -> Array:
        """For each class, the key below which lie about `CLASS_FLOOR` records, and at least one."""
        floors = []
        for code in self.classes:
            even = (CLASS_FLOOR << 64) // max(self.learned.sizes[code], 1)
            floors.append(min(max(even, self.learned.lowest_keys.get(code, 0)), 2**64 - 1))
        return np.array(floors, np.uint64)


def require_reliability_for_target(settings: Settings) -> None:
    """Refuse a target accuracy that nothing would aim at."""
    if settings.reliability == "none" and settings.target_accuracy is not None:
        raise UserError(
            "With --reliability none every answer is coded automatically, so --target-accuracy "
            "cannot be met. Leave out one of the two."
        )


def _require_learnable(stats: DatasetStats, with_index: DatasetStats) -> None:
    if not with_index.records or (stats.read_stats.read and not stats.records):
        report = stats.report()
        raise UserError(
            f"The training set is empty: of {report['read']:,} records, "
            f"{stats.read_stats.rejected.total():,} were rejected and "
            f"{report['without_label_or_weight']:,} have no label, or a weight of zero. "
            "Check the input and --label."
        )
    if not any(count for name, count in with_index.filled.items() if name not in Record.categories):
        raise UserError("All the training texts are empty. Check --text.")
    if len(with_index.sizes) > MAX_CLASSES:
        raise UserError(
            f"There are {len(with_index.sizes):,} different labels, and the limit is "
            f"{MAX_CLASSES:,}. Check that --label names the column of codes."
        )
    singletons = sum(size == 1 for size in stats.sizes.values())
    if singletons > max(_MOST_SINGLETONS, stats.records / 2):
        raise UserError(
            f"{singletons:,} of the {stats.records:,} records are alone in their class, so no "
            "held-out record could be coded right. Check that --label names the column of codes. "
            "Give a list of codes and their titles as --codebook or --index."
        )


def _titles(
    stats: DatasetStats, codebook: Codebook | None, template: Template | None
) -> pa.RecordBatch:
    """The code book's titles as records. Among documents, only codes without records get one."""
    codes = codebook.classes(stats.sizes, template) if codebook else []
    if not is_short(stats, Record.text.name):
        codes = [code for code in codes if code not in stats.sizes]
    titled = {code: codebook.title(code) for code in codes if codebook and codebook.title(code)}
    rows = Record.of({Record.label: list(titled), Record.text: list(titled.values())})
    return rows.with_columns({Record.id: "code book"}).batch


def _as_records(
    given: pa.RecordBatch | None, stats: DatasetStats, schema: pa.Schema | None = None
) -> pa.RecordBatch:
    """Give rows the columns of the training records: the mean weight, and otherwise nulls."""
    empty = without_cached_terms(whole((schema or stats.schema).empty_table()))
    if given is None:
        return empty
    columns = [
        given[name]
        if name in given.schema.names
        else pa.repeat(stats.mean_weight if name == Record.weight.name else None, len(given))
        for name in empty.schema.names
    ]
    return pa.record_batch(columns, empty.schema.names).cast(empty.schema)
