"""`predict --sort-into`: file a copy of each document under its genre, `review` or `rejected`."""

import filecmp
import itertools
import os
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from genreconf.engines.base import Records, Step
from genreconf.errors import UserError
from genreconf.inputs.documents import zips
from genreconf.inputs.documents.folder import PREVIEWS
from genreconf.locations import Location, table_named
from genreconf.storage.drafts import PREFIX as DRAFT_PREFIX

REVIEW, REJECTED = "review", "rejected"

_NAME_BYTES = 240  # File systems allow 255, and a number may be added.
_LINK = PREVIEWS["link"]
_OUTCOMES = {
    "already": "were there already.",
    "elsewhere": "were filed under another heading before, and stay there. A new folder would "
    "show today's result.",
    "unreadable": "could not be copied: they are unreadable, or inside a refused archive.",
}


def with_links(predict: Step, batch: pa.RecordBatch) -> pa.RecordBatch:
    """The predictions, with the column that a `Sorter` needs."""
    return predict(batch).append_column(_LINK, batch["link"])


def without_links(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The predictions alone."""
    return batch.drop_columns(_LINK)


class Sorter:
    """Copies documents into a local folder. Nothing that is there already is touched."""

    def __init__(self, folder: str, named: Sequence[str]) -> None:
        place = Location.of(folder)
        inputs = [Location.of(name) for name in named if not table_named(name)]
        if place.root:
            raise UserError(f"--sort-into takes a local folder, and {place} is not one.")
        if place.exists() and not place.is_folder():
            raise UserError(f"{place} is a file, but a folder is needed. Choose another path.")
        self._folder = Path(place.path).resolve()
        for source in (Path(one.path).resolve() for one in inputs if not one.root):
            if self._folder.is_relative_to(source) or source.is_relative_to(self._folder):
                raise UserError(
                    f"--sort-into {place} overlaps the input {source}. Choose a folder beside it."
                )
        self._earlier = sorted(path for path in self._folder.glob("*") if path.is_dir())
        self._roots = {str(Location("", one.root)): one.root for one in inputs if one.root}
        self._counts: Counter[str] = Counter()

    def sort(self, records: Records, predict: Step) -> Records:
        """File each document by its prediction, and return the predictions."""
        coded = records.map(partial(with_links, predict)).cache()
        self.file_all(coded.batches())
        return coded.map(without_links)

    def file_all(self, predictions: Iterable[pa.RecordBatch]) -> None:
        """File each document in what `with_links` gives."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for batch in predictions:
            for row in batch.select(["id", "status", "predicted", _LINK]).to_pylist():
                # A member of an archive may name any path, and must stay inside the folder.
                path = Path(*(_safe(part) for part in row["id"].split("/")))
                self._counts[self._file(row[_LINK], _folder_for(row), path)] += 1

    def summary(self) -> Iterator[str]:
        """What was copied, and what was not."""
        yield f"Copied {self._counts['copied']:,} documents into {Location(str(self._folder))}"
        for outcome, sentence in _OUTCOMES.items():
            if self._counts[outcome]:
                yield f"{self._counts[outcome]:,} {sentence}"

    def _file(self, link: str | None, folder: str, path: Path) -> str:
        if not link:
            return "unreadable"
        uri, *names = (unquote(part, errors="surrogateescape") for part in link.split("#"))
        source = self._located(uri)
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=self._folder) as drafts:
            draft = Path(drafts, "copy")
            changed = source.info().mtime_ns
            with open(draft, "wb") as copy:
                try:
                    zips.copy_out(source, str(changed), tuple(names), copy)
                except (FileNotFoundError, PermissionError, zipfile.BadZipFile):
                    return "unreadable"
            if changed:
                os.utime(draft, ns=(changed, changed))
            if not source.root:  # A private file stays private.
                draft.chmod(os.stat(source.path).st_mode & 0o666)
            return self._put(draft, self._folder / folder, path)

    def _put(self, draft: Path, folder: Path, path: Path) -> str:
        """A copy from an earlier run stays where it is, since a person may have moved it there."""
        for earlier in self._earlier:
            if earlier != folder and _is_same(draft, earlier / path):
                return "elsewhere"
        for part in path.parent.parts:
            while (folder / part).is_file():  # An archive may hold both `a` and `a/b`.
                part += "_"
            folder /= part
        folder.mkdir(parents=True, exist_ok=True)
        numbers = itertools.count(2)
        target = folder / path.name
        while os.path.lexists(target):
            if _is_same(draft, target):
                return "already"
            target = folder / f"{path.stem} ({next(numbers)}){path.suffix}"
        draft.rename(target)
        return "copied"

    def _located(self, uri: str) -> Location:
        """Links leave out a file system's options, which the inputs may have given."""
        if uri.startswith("file://"):
            return Location(uri.removeprefix("file://"))
        for shown, root in self._roots.items():
            if uri.startswith(shown + "/"):
                return Location.of(root) / uri.removeprefix(shown + "/")
        return Location.of(uri)


def _folder_for(row: dict[str, str]) -> str:
    if row["status"] != "auto":
        return REJECTED if row["status"] == "rejected" else REVIEW
    genre = _safe(row["predicted"].replace("/", "%2F"))
    return f"{genre} (genre)" if genre.lower() in (REVIEW, REJECTED) else genre


def _safe(name: str) -> str:
    """A name that is one step down, and no longer than a file system allows."""
    if name in ("", ".", ".."):
        return f"_{name}"
    stem, ending = os.path.splitext(re.sub(r"[\x00-\x1f]", "_", name))
    ending = ending[:16]
    return stem.encode()[: _NAME_BYTES - len(ending.encode())].decode(errors="ignore") + ending


def _is_same(draft: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(draft, other, shallow=False)
