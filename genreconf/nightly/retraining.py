"""Train the first model, and later ones that have to earn their place."""

import datetime
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import sliced
from genreconf.coding.codebook import Codebook
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.model.model import Model
from genreconf.nightly.home import Home
from genreconf.settings import Night, Settings
from genreconf.storage.models import with_hash
from genreconf.training.fit import fit_collection

log = logging.getLogger(__name__)

FEWEST_CHECKS = 20
MOST_CHECKS = 2000
CHECKED_SHARE = 0.25  # Of the new decisions. They are learned at the retraining after this one.


@dataclass(frozen=True)
class Trainer:
    """Trains from the job's training set, with people's decisions as extra records.

    Reviewed records are the hard cases and audited ones the easy cases. Extra records are never
    held out, so the thresholds rest on the training set alone.
    """

    settings: Settings
    night: Night
    home: Home
    codebook: Codebook | None

    def first(self) -> str:
        """Train a model with nothing to compare it to, and return its hash."""
        log.info("Training the first model")
        with self._fit(pa.record_batch({"label": pa.array([], pa.string())})) as model:
            self._list(model, np.zeros(0, np.uint64), promoted=True)
        return model.hash

    def retrain(self, current: Model, learned: Array, lessons: pa.RecordBatch) -> str | None:
        """If it is due, train again and keep the better model. Returns what happened."""
        last = max(entry["date"] for entry in self.home.registry()["models"])
        days = datetime.date.fromisoformat(self.settings.day) - datetime.date.fromisoformat(last)
        if days.days < self.night.retrain_days:
            return None
        held = _checks(lessons, learned)
        if held.sum() < FEWEST_CHECKS:
            return "Retraining is due, but waits for more decisions to compare the models on."
        log.info("Retraining")
        taught, checks = lessons.filter(~held), lessons.filter(held)
        with self._fit(taught) as candidate:
            before, after = (_right(model, checks) for model in (current, candidate))
            scores = {"checked": len(checks), "right": after, "current_right": before}
            self._list(candidate, taught["lesson"].to_numpy(), promoted=after >= before, **scores)
        verdict = "It is now the current model" if after >= before else "The current model stays"
        return (
            f"Retrained as {candidate.hash}, which got {after:,} of {len(checks):,} checked "
            f"records right against {before:,}. {verdict}."
        )

    @contextmanager
    def _fit(self, decided: pa.RecordBatch) -> Iterator[Model]:
        """A model whose shards, if it has any, are gone after the block unless it is saved."""
        settings = replace(self.settings, inputs=self.night.training, keep=())
        shard_folder = self.home.place / "shards" / uuid.uuid4().hex
        try:
            with open_collection(settings, columns_for(settings, labelled=True)) as collection:
                trained = fit_collection(collection, settings, self.codebook, shard_folder, decided)
            yield with_hash(trained.model)
        finally:
            if shard_folder.exists():
                shard_folder.files.delete_dir(shard_folder.path)

    def _list(self, model: Model, learned: Array, **verdict: int) -> None:
        entry = {
            "date": self.settings.day,
            "records": model.about["records"],
            "decisions": len(learned),
        }
        self.home.add_model(model, learned, entry | {"held_out": model.expectations()} | verdict)


def _checks(lessons: pa.RecordBatch, learned: Array) -> Array:
    """Some decisions that the current model has not learned. Equal texts stay together."""
    new = ~np.isin(lessons["lesson"].to_numpy(), learned)
    draws = combine_keys([Fields(lessons).equality_keys()], len(learned))
    wanted = int(min(max(new.sum() * CHECKED_SHARE, FEWEST_CHECKS), MOST_CHECKS))
    if new.sum() < 2 * FEWEST_CHECKS:
        return np.zeros(len(lessons), bool)
    return new & (draws <= np.sort(draws[new])[wanted - 1])


def _right(model: Model, checks: pa.RecordBatch) -> int:
    truth = np.asarray(pc.index_in(checks["label"], pa.array(model.classes)).fill_null(-2))
    answers = np.concatenate([model.answers(piece).classes[:, 0] for piece in sliced([checks])])
    return int((answers == truth).sum())
