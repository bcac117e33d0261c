"""A job's models, and which is current, as they follow from the log of trainings and rollbacks."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.errors import UserError
from genreconf.home.exports import latest_exports
from genreconf.home.folder import (
    Home,
    Json,
    next_name,
    read_all,
    read_json,
    read_table,
    write_json,
)
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.reliability.held_out import HeldOutAnswer
from genreconf.storage import models, tables

LOG = "registry"
SUMMARY = "models.json"
KEPT_MODELS = 10  # This many of the latest promoted models are kept, for a rollback.

_LEARNED, _HELD_OUT = "learned.parquet", "held_out.parquet"


class JobModel(NamedTuple):
    """A model, and what it knows of the job's decisions.

    Attributes:
        learned: A key for each decision that it was trained on.
        held_out: How the audits among those were answered while training held them out.
    """

    model: Model
    learned: Array
    held_out: HeldOutAnswer


@dataclass
class Registry:
    """The state of the log when it was read.

    Attributes:
        models: An entry for each training, oldest first.
        current: The hash of the model in use.
        chosen_by: The name of the event that made it current.
        sources: The digest of the files that were last trained from.
    """

    home: Home
    models: list[Json] = field(default_factory=list)
    current: str | None = None
    chosen_by: str = ""
    sources: str | None = None

    @classmethod
    def of(cls, home: Home) -> "Registry":
        """Replay the log.

        A new model replaces only the choice that it was compared with, so a training that was
        under way during a rollback does not undo it.
        """
        registry, files = cls(home), home.log(LOG)
        for file, event in zip(files, read_all(read_json, files), strict=True):
            registry.sources = event.get("sources") or registry.sources
            chosen = event.get("rollback")
            if entry := event.get("trained"):
                promoted = entry["promoted"] and event["replaces"] == registry.chosen_by
                registry.models.append(entry | {"promoted": promoted})
                chosen = entry["hash"] if promoted else None
            if chosen:
                registry.current, registry.chosen_by = chosen, file.name
        return registry

    def load(self, hash: str) -> JobModel:
        """One of the models that have been in use."""
        folder = self._folder(hash)
        stored = (
            [HeldOutAnswer(read_table(folder / _HELD_OUT))] if (folder / _HELD_OUT).exists() else []
        )
        learned = read_table(folder / _LEARNED)["key"].to_numpy()
        return JobModel(models.load(folder), learned, HeldOutAnswer.concatenate(stored))

    def add(self, trained: JobModel, entry: Json, sources: str | None) -> "Registry":
        """List a model that has a hash. If the entry says `promoted`, store it and use it."""
        model = trained.model
        if entry["promoted"]:
            folder = self._folder(model.hash)
            if not self.is_stored(model.hash):
                models.save(model, folder)
            tables.write_file(folder / _HELD_OUT, [trained.held_out.batch])
            tables.write_file(
                folder / _LEARNED, [pa.table({"key": trained.learned.astype(np.uint64)})]
            )
        listed = {"hash": model.hash, "compared_with": self.current} | entry
        registry = self.append({"trained": listed, "replaces": self.chosen_by, "sources": sources})
        if entry["promoted"]:
            registry._delete_old_models()
        return registry

    def is_stored(self, hash: str) -> bool:
        """Whether a model has been in use, and has not been deleted since."""
        return hash in self._used() and (self._folder(hash) / _LEARNED).exists()

    def roll_back(self, hash: str | None) -> "Registry":
        """Make an earlier model current: the named one, or the one before the current."""
        used = self._used()
        if hash is None:
            if self.current not in used[1:]:
                raise UserError(f"{self.home.place} has no earlier model. See genreconf models.")
            hash = used[used.index(self.current) - 1]
        if hash not in used:
            raise UserError(f"{self.home.place} has no model {hash}. See genreconf models.")
        if not self.is_stored(hash):
            raise UserError(
                f"The model {hash} has been deleted. A home keeps the last {KEPT_MODELS} models, "
                "and those that exports used. Choose one of them from genreconf models."
            )
        self.load(hash)
        return self.append({"rollback": hash})

    def append(self, event: Json) -> "Registry":
        """Log an event, and return the state after it and after any others that came between."""
        write_json(self.home.place / LOG / f"{next_name(self.home.log(LOG))}.json", event)
        registry = Registry.of(self.home)
        registry.write_summary()
        return registry

    def write_summary(self) -> None:
        """Write `models.json`, which people read, and whose version makes older releases stop."""
        write_json(self.home.place / SUMMARY, {"current": self.current, "models": self.models})

    def _delete_old_models(self) -> None:
        """Delete old models. An unlisted one stays: an overlapping run may be about to list it."""
        promoted = [entry["hash"] for entry in self.models if entry["promoted"]]
        kept = {self.current, *promoted[-KEPT_MODELS:]}
        kept.update(export.model for export in latest_exports(self.home).values())
        for hash in set((self.home.place / "models").names()).intersection(promoted) - kept:
            (self._folder(hash) / _LEARNED).delete()  # First, so that half a model is not loaded.
            self._folder(hash).delete()

    def _folder(self, hash: str) -> Location:
        return self.home.place / "models" / hash

    def _used(self) -> list[str]:
        return list(dict.fromkeys(entry["hash"] for entry in self.models if entry["promoted"]))
