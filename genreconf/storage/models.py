"""Save and load models, and the shards of neighbour indexes too large to hold."""

import json
import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from genreconf.arrays import Matrix
from genreconf.coding.chain import Chain
from genreconf.coding.codebook import Codebook, Entry
from genreconf.errors import UserError
from genreconf.features.featuriser import Featuriser
from genreconf.features.fields import Channel
from genreconf.features.measures import Scaler
from genreconf.features.vocabulary import Vocabulary
from genreconf.learners.base import Targets
from genreconf.learners.bayes import Bayes
from genreconf.learners.forest import Forest, SideBySide
from genreconf.learners.linear import Linear
from genreconf.learners.low_rank import LowRank
from genreconf.learners.neighbours import Hits, Neighbours, Shard
from genreconf.learners.postings import Postings
from genreconf.learners.search import Index
from genreconf.locations import Location
from genreconf.model.candidates import ExactMatches
from genreconf.model.ensemble import Ensemble, View
from genreconf.model.meta_classifier import MetaClassifier
from genreconf.model.model import Model
from genreconf.model.reliability import Reliability
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability.calibration import CalibrationSet, Thresholds
from genreconf.storage import archive
from genreconf.storage.publish import new_file, new_folder

MANIFEST = "model.json"

# These names and their fields are the stored format. See docs/model-format.md before changing one.
_TYPES: dict[str, Callable[..., Any]] = {
    kind.__name__: kind
    for kind in (
        *(Model, Ensemble, View, ExactMatches, Codebook, Entry),
        *(Featuriser, Channel, Vocabulary, Scaler),
        *(Bayes, Linear, LowRank, Neighbours, Shard, Index, Postings, Targets, Chain),
        *(Forest, SideBySide, TieBreaker, Reliability, MetaClassifier, CalibrationSet, Thresholds),
    )
}
_TYPES |= {"Classifier": Ensemble, "Judge": Reliability, "Arbiter": TieBreaker}
_TYPES |= {"Meta": MetaClassifier, "HeldOut": CalibrationSet}


@dataclass(frozen=True)
class StoredShard:
    """A shard that stays in `folder`, and is mapped by the workers that search it."""

    hash: str
    arrays: str
    folder: Location = field(compare=False)

    @classmethod
    def of(cls, shard: Shard, folder: Location) -> "StoredShard":
        """Store a shard."""
        manifest = archive.write(shard, None)
        stored = cls(manifest["hash"], manifest["arrays"]["file"], folder)
        with (
            new_file(folder / stored.files[0]) as draft,
            new_file(folder / stored.arrays) as arrays,
        ):
            draft.write_text(json.dumps(archive.write(shard, arrays.parent)))
        return stored

    @property
    def files(self) -> tuple[str, str]:
        """The names of its manifest and its arrays."""
        return f"shard-{self.hash}.json", self.arrays

    def nearest(self, queries: Matrix, count: int) -> Hits:
        """Search it, and hand its pages back, so that a worker holds one shard at a time."""
        shard, data = _open_shard(self.folder, self.files[0])
        hits = shard.nearest(queries, count)
        data.madvise(mmap.MADV_DONTNEED)
        return hits


def save(model: Model, folder: Location) -> Model:
    """Write a model over any earlier one in the folder, and return it with its hash."""
    shards = list(_stored_shards(model))
    for shard in shards:
        if shard.folder != folder:
            StoredShard.of(_open_shard(shard.folder, shard.files[0])[0], folder)
    with new_folder(folder, MANIFEST, [name for shard in shards for name in shard.files]) as draft:
        manifest = archive.write(model, draft)
        (draft / MANIFEST).write_text(json.dumps(manifest))
    return replace(model, hash=manifest["hash"])


def with_hash(model: Model) -> Model:
    """A model with the hash that `save` would give it."""
    return replace(model, hash=archive.write(model, None)["hash"])


def load(folder: Location) -> Model:
    """Open a model, refusing one that is cut short, altered or of a newer format."""
    if not (folder / MANIFEST).exists():
        fault = (
            f"has no {MANIFEST}, so it is cut short or"
            if folder.exists()
            else "does not exist, so it is"
        )
        raise UserError(f"{folder} {fault} no model. Give the folder that train wrote.")
    manifest = archive.read_manifest(folder / MANIFEST)
    types = _TYPES | {StoredShard.__name__: partial(StoredShard, folder=folder)}
    model: Model = archive.read(manifest, archive.map_arrays(manifest, folder), types)
    return replace(model, hash=manifest["hash"])


def _stored_shards(model: Model) -> Iterator[StoredShard]:
    for _, learner in model.ensemble.learners(Neighbours):
        yield from (shard for shard in learner.shards if isinstance(shard, StoredShard))


@lru_cache(maxsize=1024)
def _open_shard(folder: Location, name: str) -> tuple[Shard, mmap.mmap]:
    if not (folder / name).exists():
        raise UserError(
            f"{folder / name} is missing, so the model is cut short. Copy the model again, "
            "to a place that every worker can read."
        )
    manifest = archive.read_manifest(folder / name)
    data = archive.map_arrays(manifest, folder)
    return archive.read(manifest, data, _TYPES), data
