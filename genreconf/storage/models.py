"""Save and load models, and the shards of neighbour indexes too large to hold."""

import json
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from genreconf.arrays import Matrix
from genreconf.errors import UserError
from genreconf.learners.neighbours import Hits, Neighbours, Shard
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.model.sources import TrainingSource
from genreconf.storage import archive
from genreconf.storage.checks import check_model, check_shard
from genreconf.storage.codec import Component, OneOf, from_tree, require, to_tree
from genreconf.storage.migration import migrate
from genreconf.storage.publish import new_file, new_folder
from genreconf.storage.schema import SCHEMA, STORED_SHARD

MANIFEST = "model.json"


@dataclass(frozen=True)
class StoredShard:
    """A shard that stays in `folder`, and is mapped by the workers that search it."""

    hash: str
    arrays: str
    classes: int
    folder: Location = field(compare=False)

    def __post_init__(self) -> None:
        require(re.fullmatch(r"\w{16} arrays-\w{16}\.bin", f"{self.hash} {self.arrays}"), "a shard")

    @classmethod
    def of(cls, shard: Shard, classes: int, folder: Location) -> "StoredShard":
        """Store a shard in `folder`. `classes` is the model's number of classes."""
        tree = to_tree(shard, OneOf("shard"), SCHEMA)
        manifest = archive.write(tree, None)
        stored = cls(manifest["hash"], manifest["arrays"]["file"], classes, folder)
        with (
            new_file(folder / stored.files[0]) as draft,
            new_file(folder / stored.arrays) as arrays,
        ):
            draft.write_text(json.dumps(archive.write(tree, arrays.parent)))
        return stored

    @property
    def files(self) -> tuple[str, str]:
        """The names of its manifest and its arrays."""
        return f"shard-{self.hash}.json", self.arrays

    def nearest(self, queries: Matrix, count: int) -> Hits:
        """Search the shard, then release its memory, so that a worker holds one at a time."""
        shard, data = _open_shard(self.folder / self.files[0], queries.shape[1], self.classes)
        hits = shard.nearest(queries, count)
        data.madvise(mmap.MADV_DONTNEED)
        return hits


def save(model: Model, folder: Location) -> Model:
    """Write a model over any earlier one in the folder, and return it with its hash."""
    shards = [
        shard
        for _, learner in model.ensemble.learners(Neighbours)
        for shard in learner.shards
        if isinstance(shard, StoredShard)
    ]
    for shard in shards:
        for name in reversed(shard.files) if shard.folder != folder else ():
            with new_file(folder / name) as copy:
                copy.write_bytes((shard.folder / name).read())
    with new_folder(folder, MANIFEST, [name for shard in shards for name in shard.files]) as draft:
        manifest = archive.write(_tree(model), draft)
        (draft / MANIFEST).write_text(json.dumps(manifest))
        if model.sources:
            listed = json.dumps([source._asdict() for source in model.sources], indent=1)
            (draft / _sources_name(manifest["hash"])).write_text(listed + "\n")
    return replace(model, hash=manifest["hash"])


def with_hash(model: Model) -> Model:
    """A model with the hash that `save` would give it."""
    return replace(model, hash=archive.write(_tree(model), None)["hash"])


def load(folder: Location) -> Model:
    """Open a model, refusing one that is cut short, altered or of a newer format."""
    advice = "Give the folder that train wrote."
    if not folder.exists():
        raise UserError(f"{folder} does not exist, so it is no model. {advice}")
    if not (folder / MANIFEST).exists():
        raise UserError(f"{folder} has no {MANIFEST}, so it is cut short or no model. {advice}")
    manifest = archive.read_manifest(folder / MANIFEST)
    data = archive.map_arrays(manifest, folder)
    stored_shard = Component(partial(StoredShard, folder=folder), STORED_SHARD)
    with _reading(folder):
        tree = migrate(archive.read(manifest, data), manifest["version"])
        model: Model = from_tree(tree, OneOf("model"), SCHEMA | {"stored_shard": stored_shard})
        check_model(model)
    sources = _read_sources(folder / _sources_name(manifest["hash"]))
    return replace(model, hash=manifest["hash"], sources=sources)


def _sources_name(model_hash: str) -> str:
    """The file of a model's sources. The hash keeps it from being taken for another model's."""
    return f"sources-{model_hash}.json"


def _read_sources(location: Location) -> tuple[TrainingSource, ...]:
    """A model's list of sources. Models of formats 1 and 2 have no such file."""
    if not location.exists():
        return ()
    with _reading(location):
        sources = tuple(TrainingSource(**entry) for entry in json.loads(location.read()))
        require(all(type(value) is str for source in sources for value in source), "text")
    return sources


def _tree(model: Model) -> Any:
    stored_shard = Component(StoredShard, STORED_SHARD)
    return to_tree(model, OneOf("model"), SCHEMA | {"stored_shard": stored_shard})


@lru_cache(maxsize=1024)
def _open_shard(location: Location, terms: int, classes: int) -> tuple[Shard, mmap.mmap]:
    if not location.exists():
        raise UserError(
            f"{location} is missing, so the model is cut short. Copy the model again, "
            "to a place that every worker can read."
        )
    manifest = archive.read_manifest(location)
    data = archive.map_arrays(manifest, location.parent)
    with _reading(location):
        tree = migrate(archive.read(manifest, data), manifest["version"])
        shard: Shard = from_tree(tree, OneOf("shard"), SCHEMA)
        check_shard(shard, terms, classes)
    return shard, data


@contextmanager
def _reading(location: Location) -> Iterator[None]:
    """Report a malformed tree as an altered model. Whoever edits a file can redo its checksum."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise archive.refusal(
            location, f"was altered, and does not fit the format ({error})"
        ) from None
