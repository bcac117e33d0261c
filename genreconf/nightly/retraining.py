"""Train the first model, and later ones that have to earn their place."""

import datetime
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import sliced
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.nightly.registry import Registry
from genreconf.reliability.thresholds import RISK
from genreconf.settings import Settings
from genreconf.storage.models import with_hash
from genreconf.training.fit import fit_collection

log = logging.getLogger(__name__)

FEWEST_CHECKS = 20
MOST_CHECKS = 2000
CHECKED_SHARE = 0.25  # Of the new decisions. They are learned at the retraining after this one.


@dataclass
class Trainer:
    """Trains from the job's training set, with people's decisions as extra records.

    Reviewed records are the hard cases and audited ones the easy cases. Extra records are never
    held out, so the thresholds rest on the training set alone.

    Attributes:
        registry: As it was when the night began, or after its own training.
        sources: The digest of the files to train from.
    """

    settings: Settings
    registry: Registry
    sources: str | None
    shard_folder: Location

    def current(self) -> tuple[Model, Array]:
        """The model in use and the decisions it has learned. The first is trained if need be."""
        if self.registry.current is None:
            log.info("Training the first model")
            with self._fit(pa.record_batch({"label": pa.array([], pa.string())})) as model:
                self._list(model, np.zeros(0, np.uint64), promoted=True)
        if self.sources and self.registry.sources is None:
            self.registry.append({"sources": self.sources})
        return self.registry.load(str(self.registry.current))

    @property
    def has_new_sources(self) -> bool:
        """Whether the training set, the index or the crosswalk differs from that last used."""
        return bool(self.sources and self.registry.sources not in (None, self.sources))

    @property
    def is_due(self) -> bool:
        """Whether enough days have passed since the last training."""
        last = max(entry["date"] for entry in self.registry.models)
        days = datetime.date.fromisoformat(self.settings.day) - datetime.date.fromisoformat(last)
        return days.days >= self.settings.night.retrain_days

    def retrain(self, current: Model, learned: Array, lessons: pa.RecordBatch) -> str:
        """Train again, keep the better model, and say what happened.

        If the current one rests on files or decisions that have changed since, it stays only if
        it is better beyond chance.
        """
        held = _checks(lessons, learned)
        is_outdated = self.has_new_sources or not np.isin(learned, lessons["lesson"]).all()
        if not held.any() and not is_outdated:
            return "Retraining is due, but waits for more decisions to compare the models on."
        log.info("Retraining")
        taught, checks = lessons.filter(~held), lessons.filter(held)
        with self._fit(taught) as candidate:
            before, after = (_right(model, checks) for model in (current, candidate))
            promoted = after.sum() >= before.sum() or (is_outdated and not _is_worse(after, before))
            scores = {"checked": len(checks), "right": after.sum(), "current_right": before.sum()}
            listed = {name: int(score) for name, score in scores.items()} if len(checks) else {}
            self._list(candidate, taught["lesson"].to_numpy(), promoted=bool(promoted), **listed)
        text = f"Retrained as {candidate.hash}"
        if len(checks):
            text += (
                f", which got {after.sum():,} of {len(checks):,} checked records right against "
                f"{before.sum():,}"
            )
        if not promoted:
            return f"{text}. The current model stays."
        if self.registry.current != candidate.hash:
            return f"{text}. Meanwhile {self.registry.current} was made current, and it stays."
        return f"{text}. It is now the current model."

    @contextmanager
    def _fit(self, decided: pa.RecordBatch) -> Iterator[Model]:
        """A model whose shards, if it has any, are gone after the block unless it is saved."""
        settings = replace(self.settings, inputs=self.settings.night.training, keep=())
        codebook = codebook_of(settings)
        try:
            with open_collection(settings, columns_for(settings, labelled=True)) as collection:
                trained = fit_collection(collection, settings, codebook, self.shard_folder, decided)
            yield with_hash(trained.model)
        finally:
            self.shard_folder.delete()

    def _list(self, model: Model, learned: Array, **verdict: int) -> None:
        entry = {
            "date": self.settings.day,
            "records": model.about["records"],
            "decisions": len(learned),
            "held_out": model.expectations(),
        }
        self.registry = self.registry.add(model, learned, entry | verdict, self.sources)


def _checks(lessons: pa.RecordBatch, learned: Array) -> Array:
    """Some decisions that the current model has not learned. Equal texts stay together."""
    new = ~np.isin(lessons["lesson"].to_numpy(), learned)
    if new.sum() < 2 * FEWEST_CHECKS:
        return np.zeros(len(lessons), bool)
    draws = combine_keys([Fields(lessons).equality_keys()], len(learned))
    wanted = int(min(max(new.sum() * CHECKED_SHARE, FEWEST_CHECKS), MOST_CHECKS))
    return new & (draws <= np.sort(draws[new])[wanted - 1])


def _right(model: Model, checks: pa.RecordBatch) -> Array:
    if not len(checks):
        return np.zeros(0, bool)
    answers = np.concatenate([model.answers(piece).classes[:, 0] for piece in sliced([checks])])
    codes = pa.array(model.classes).take(pa.array(answers, mask=answers < 0))
    return np.asarray(pc.equal(codes, checks["label"]).fill_null(False))


def _is_worse(right: Array, other_right: Array) -> bool:
    """A sign test on the records that only one of two models gets right."""
    from scipy.special import bdtr  # Slow to import.

    return bool(bdtr((right & ~other_right).sum(), (right != other_right).sum(), 0.5) < RISK)
