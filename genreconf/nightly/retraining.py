"""Train the first model, and later ones that have to earn their place."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.coding.codebook import UNCODABLE
from genreconf.columns import stack
from genreconf.engines.local import LocalRecords
from genreconf.home.folder import Json, day_of
from genreconf.home.registry import JobModel, Registry
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import Collection, columns_for, open_collection, with_optional
from genreconf.inputs.documents.featurised import reading_for
from genreconf.inputs.documents.folder import FINDINGS
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.monitoring.samples import Audit
from genreconf.nightly.assessment import Assessment
from genreconf.nightly.job import with_subgroups
from genreconf.records import content_columns
from genreconf.reliability.held_out import HeldOutAnswer
from genreconf.reliability.thresholds import RISK
from genreconf.settings import Settings
from genreconf.storage.models import with_hash
from genreconf.training.decided import JobState
from genreconf.training.examples import pieces
from genreconf.training.fit import fit_collection
from genreconf.training.plan import DecidedRecord

log = logging.getLogger(__name__)

FEWEST_NEW_DECISIONS = 20

# What is left of earlier nights is what the current model was sure of, which favours that model. So
# models are also compared on this many more nights like tonight.
_NIGHTS_AHEAD = 30

# The options that say what kind of model the job wants. If one changes, the model is replaced.
_MODEL_OPTIONS = (
    *("learner", "features", "encoder", "weighting", "neighbours", "parts", "hierarchy", "order"),
    *("reliability", "seed", "text", "category", "weight", "group", "ocr", "level", "by"),
)
_NO_ONES_WORD = "nothinglearnedyet"


@dataclass
class Trainer:
    """Trains from the job's training set, index and code book, and from people's decisions.

    Attributes:
        registry: As it was when the night began, or after its own training.
        sources: The digest of the files to train from.
    """

    settings: Settings
    registry: Registry
    sources: str | None
    shard_folder: Location

    def current(self) -> JobModel:
        """The model in use. The first is trained if need be."""
        if self.registry.current is None:
            log.info("Training the first model")
            with self._fit(DecidedRecord.concatenate([]), np.zeros(0, np.uint64)) as first:
                self._list(first, {"promoted": True})
        if self.sources and self.registry.sources is None:
            self.registry.append({"sources": self.sources})
        return self.registry.load(str(self.registry.current))

    def retrain_if_due(self, current: Assessment) -> tuple[Assessment, str | None]:
        """The assessment of the model that codes tonight, and what became of any retraining."""
        examples, learned = current.examples, current.job.current.learned
        is_other_kind = self._wants_another_kind(current.job.current)
        has_new_sources = bool(self.sources and self.registry.sources not in (None, self.sources))
        has_unlearned = not np.isin(learned, examples.example_key).all()
        if not (is_other_kind or has_new_sources):
            if not self._is_due(current):
                return current, None
            if len(examples) - self._last["decisions"] < FEWEST_NEW_DECISIONS and not has_unlearned:
                return current, "Retraining is due, but waits for more decisions."

        log.info("Retraining")
        restored = current.job.layout.restored(examples, current.job.layout.content)
        records = DecidedRecord(with_subgroups(restored, tuple(dict.fromkeys(self.settings.by))))
        is_audit = np.isin(
            examples.key, current.decisions.audits.key[current.decisions.audits.samples_all]
        )
        records = records.with_columns({DecidedRecord.is_audit: is_audit})
        earlier = None if is_other_kind or has_new_sources else current.job.current.model
        with self._fit(records, examples.example_key, earlier) as trained:
            training_set = self.sources or current.training_set
            candidate = replace(
                current, job=replace(current.job, current=trained), training_set=training_set
            )
            scores = _compared(candidate, current)
            if is_other_kind:
                promoted = True
            elif has_new_sources or has_unlearned or not scores["current_auto_share"]:
                promoted = not _is_clearly_worse(candidate.evidence.audits, current.evidence.audits)
            else:
                promoted = (scores["auto_share"], scores["right"]) > (
                    scores["current_auto_share"],
                    scores["current_right"],
                )
            self._list(trained, scores | {"promoted": promoted})
        said = (
            f"Retrained as {trained.model.hash}, which codes {scores['auto_share']:.1%} of the "
            f"records at the target, against {scores['current_auto_share']:.1%}."
        )
        if not promoted:
            return current, f"{said} The current model stays."
        if self.registry.current == trained.model.hash:
            said += " It is now the current model."
        else:
            said += f" Meanwhile {self.registry.current} was made current, and it stays."
        return replace(candidate, job=replace(current.job, current=self.current())), said

    @property
    def _last(self) -> Json:
        return self.registry.models[-1]

    @property
    def _options(self) -> Json:
        values = {name: getattr(self.settings, name) for name in _MODEL_OPTIONS}
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
        }

    def _wants_another_kind(self, current: JobModel) -> bool:
        """Whether the options differ from the last training's, or else from the model's own."""
        if "options" in self._last:
            recorded = {"level": None, "by": []} | self._last["options"]  # Old entries lack these.
            return any(self._options[name] != value for name, value in recorded.items())
        model, wanted = current.model, columns_for(self.settings, labelled=True)
        trained = columns_for(replace(self.settings, text=(), category=()), True, model.columns)
        differs = any(self._options[name] != value for name, value in model.options.items())
        now, before = (columns.empty().schema.names for columns in (wanted, trained))
        return differs or content_columns(now) != content_columns(before)

    def _is_due(self, current: Assessment) -> bool:
        """Whether enough days have passed, the coded records have doubled, or a bound failed."""
        decisions, target = len(current.examples), self.settings.target
        refutations = (bound.refuted for bound in current.thresholds.values() if not bound.is_shown)
        if any(refutation and refutation.accuracy < target for refutation in refutations):
            return True
        days = day_of(self.settings.day) - max(day_of(row["date"]) for row in self.registry.models)
        has_doubled = decisions >= self._last["records"] + 2 * self._last["decisions"]
        return days >= self.settings.night.retrain_days or (has_doubled and decisions > 0)

    @contextmanager
    def _fit(
        self, decided: DecidedRecord, learned: Array, earlier: Model | None = None
    ) -> Iterator[JobModel]:
        """A model whose shards, if it has any, are gone after the block unless it is saved."""
        settings = replace(self.settings, inputs=self.settings.night.training, keep=())
        codebook = codebook_of(settings)
        has_titles = codebook and any(map(codebook.title, codebook.entries))
        if not (settings.inputs or settings.index or has_titles or len(decided)):
            # A model of one word that nobody uses sends every record to review.
            decided = DecidedRecord(
                pa.record_batch({"text0": [_NO_ONES_WORD], "label": [UNCODABLE]})
            )
            settings = replace(
                settings,
                features="words",
                encoder=None,
                parts=None,
                hierarchy="flat",
                order=None,
                level=None,
            )
        opened: AbstractContextManager[Collection]
        if settings.inputs:
            opened, beside = (
                open_collection(settings, columns_for(settings, labelled=True), with_leaves=False),
                decided,
            )
        else:
            opened, beside = (
                nullcontext(_as_training_set(decided, settings)),
                DecidedRecord.concatenate([]),
            )
        job = JobState(beside, decided.take(decided.is_audit), earlier)
        try:
            with opened as collection:
                trained = fit_collection(collection, settings, codebook, self.shard_folder, job)
            held_out = trained.audit_answers or HeldOutAnswer.concatenate([])
            yield JobModel(with_hash(trained.model), learned, held_out)
        finally:
            self.shard_folder.delete()

    def _list(self, trained: JobModel, verdict: Json) -> None:
        entry = {
            "date": self.settings.day,
            "records": trained.model.about["records"] if self.settings.night.training else 0,
            "decisions": len(trained.learned),
            "held_out": trained.model.expectations(),
            "options": self._options,
        }
        self.registry = self.registry.add(trained, entry | verdict, self.sources)


def _as_training_set(decided: DecidedRecord, settings: Settings) -> Collection:
    """Without a training set, the decisions take its place."""
    columns = columns_for(settings, labelled=True).without("weight", "group")
    if not FINDINGS.keys().isdisjoint(decided.batch.schema.names):
        columns = with_optional(columns, FINDINGS)
    schema = columns.empty().schema.append(pa.field(DecidedRecord.is_audit.name, pa.bool_()))
    rows = whole(stack([schema.empty_table(), pa.table(decided.only(schema.names).batch)]))
    records = LocalRecords([list(pieces([rows])).copy], pa.cpu_count())
    reading = reading_for([], None, settings.ocr).recorded()
    return Collection(records, columns, numbered=False, reading=reading)


def _compared(candidate: Assessment, current: Assessment) -> Json:
    """Both models on the same records: the share coded, and audits that each had not learned."""
    right, current_right = _paired(candidate.evidence.audits, current.evidence.audits)
    return {
        "auto_share": candidate.auto_share(_NIGHTS_AHEAD),
        "current_auto_share": current.auto_share(_NIGHTS_AHEAD),
        "checked": len(right),
        "right": int(right.sum()),
        "current_right": int(current_right.sum()),
    }


def _paired(audits: Audit, others: Audit) -> tuple[Array, Array]:
    _, places, other_places = np.intersect1d(audits.key, others.key, return_indices=True)
    return audits.is_right[places], others.is_right[other_places]


def _is_clearly_worse(audits: Audit, others: Audit) -> bool:
    """A sign test on the audits that only one of two models gets right."""
    from scipy.special import bdtr  # Slow to import.

    right, other_right = _paired(audits, others)
    return bool(bdtr((right & ~other_right).sum(), (right != other_right).sum(), 0.5) < RISK)
