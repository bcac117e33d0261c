"""The folder in which a nightly job keeps its models, runs and decisions.

    models.json                      the list of models, and which is current
    models/HASH/                     a model
    shards/                          a large neighbour index, while it is being trained
    decisions.parquet                all that people have decided
    runs/DATE/manifest.json          exists only for a complete run
    runs/DATE/ATTEMPT/               one attempt's files, never changed once they are there

Each shared file is replaced in one step and nothing is locked, so a run may be killed anywhere.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from genreconf.arrays import Array
from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.storage import models, tables
from genreconf.storage.publish import new_file

FORMAT = "genreconf nightly"
VERSION = 1

Json = dict[str, Any]

_LEARNED = "learned.parquet"


@dataclass(frozen=True)
class Home:
    """A nightly job's folder."""

    place: Location

    def run_folder(self, date: str) -> Location:
        """Where a date's manifest and attempts are."""
        return self.place / "runs" / date

    def manifest(self, date: str) -> Json | None:
        """The manifest of a complete run."""
        return _read(self.run_folder(date) / "manifest.json")

    def publish(self, date: str, manifest: Json) -> None:
        """Make a run complete."""
        _write(self.run_folder(date) / "manifest.json", manifest)

    def manifests_before(self, date: str, most: int) -> Iterator[Json]:
        """The latest complete runs before a date."""
        dates = [place.name for place, _ in (self.place / "runs").listing() if place.name < date]
        return islice(filter(None, map(self.manifest, reversed(dates))), most)

    def registry(self) -> Json:
        """`current`, the hash of the model in use, and `models`, an entry for each training."""
        return _read(self.place / "models.json") or {"current": None, "models": []}

    def load(self, hash: str) -> tuple[Model, Array]:
        """A model, and the keys of the decisions that it has learned from."""
        folder = self.place / "models" / hash
        return models.load(folder), read_table(folder / _LEARNED)["key"].to_numpy()

    def add_model(self, model: Model, learned: Array, entry: Json) -> None:
        """List a model that has a hash. If the entry says `promoted`, store it and use it."""
        if entry["promoted"]:
            folder = self.place / "models" / model.hash
            models.save(model, folder)
            tables.write_file(folder / _LEARNED, [pa.table({"key": learned.astype(np.uint64)})])
        registry = self.registry()
        registry["models"].append({"hash": model.hash} | entry)
        registry["current"] = model.hash if entry["promoted"] else registry["current"]
        _write(self.place / "models.json", registry)

    def roll_back(self, hash: str | None) -> str:
        """Make an earlier model current: the named one, or the one before the current."""
        registry = self.registry()
        stored = list(dict.fromkeys(one["hash"] for one in registry["models"] if one["promoted"]))
        if hash is None:
            if registry["current"] not in stored[1:]:
                raise UserError(f"{self.place} has no earlier model. See genreconf models.")
            hash = stored[stored.index(registry["current"]) - 1]
        if hash not in stored:
            raise UserError(f"{self.place} has no model {hash}. See genreconf models.")
        self.load(hash)
        _write(self.place / "models.json", registry | {"current": hash})
        return hash


def read_table(place: Location, **options: Any) -> pa.Table:
    """One of the home's own Parquet files."""
    try:
        with place.open() as file:
            return parquet.ParquetFile(file).read(**options)
    except (FileNotFoundError, pa.ArrowInvalid):
        raise UserError(f"{place} is missing or damaged. Restore it from a backup.") from None


def check_version(content: Json, place: Location) -> None:
    """Refuse a file that is not ours, or is of a later release."""
    if content.get("format") != FORMAT:
        raise UserError(f"{place} was not written by genreconf. Move it, or choose another home.")
    if content["version"] > VERSION:
        raise UserError(f"{place} is of a newer format than this release reads. Upgrade genreconf.")


def _read(place: Location) -> Json | None:
    if not place.exists():
        return None
    try:
        content = dict(json.loads(place.read()))
    except (ValueError, TypeError):
        raise UserError(f"{place} is damaged. Restore it from a backup.") from None
    check_version(content, place)
    return content


def _write(place: Location, content: Json) -> None:
    with new_file(place) as draft:
        stamped = {"format": FORMAT, "version": VERSION} | content
        draft.write_text(json.dumps(stamped, indent=1, ensure_ascii=False) + "\n", "utf-8")
