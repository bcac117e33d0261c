"""`predict --sort-into`: file a copy of each document under its genre, `review` or `rejected`."""

import filecmp
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from genreconf.engines.base import Records, Step
from genreconf.errors import UserError
from genreconf.inputs.documents.base import KINDS
from genreconf.inputs.documents.containers import DAMAGE, Address
from genreconf.inputs.documents.headings import heading_for
from genreconf.inputs.file_names import extension_of, numbered
from genreconf.locations import Location, table_named
from genreconf.records import Record
from genreconf.storage.drafts import draft_folder

_NAME_BYTES = 240  # File systems allow 255, and a number may be added.
_FILING = "_filing"  # A column of `_Filing`s, which goes with the predictions until they are filed.
_OUTCOMES = {
    "already": "were there already.",
    "elsewhere": "were filed under another heading before, and stay there. A new folder would "
    "show today's result.",
    "changed": "were not copied, because they have changed since they were read. Read them again.",
    "unreadable": "could not be copied, because they are missing or unreadable.",
}


class _Filing(NamedTuple):
    """A document's link and checksum, and the folder and the path below it for its copy."""

    link: str | None
    sha256: str | None
    heading: str
    path: str

    @property
    def usual_place(self) -> str:
        return f"{self.heading}/{self.path}"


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
        for source in (Path(given.path).resolve() for given in inputs if not given.root):
            if self._folder.is_relative_to(source) or source.is_relative_to(self._folder):
                raise UserError(
                    f"--sort-into {place} overlaps the input {source}. Choose a folder beside it."
                )
        self._earlier_headings = sorted(
            path.name for path in self._folder.glob("[!.]*") if path.is_dir()
        )
        self._roots = {str(Location("", given.root)): given.root for given in inputs if given.root}
        self._counts: Counter[str] = Counter()

    def sort(self, records: Records, predict: Step) -> Records:
        """File each document by its prediction, and return the predictions with `filed_as`."""
        predictions = records.map(partial(_with_filings, predict)).cache()
        self._folder.mkdir(parents=True, exist_ok=True)
        # Workers may write the predictions, so they are told only of copies in unusual places.
        unusual_places: dict[_Filing, str | None] = {}
        containers_filed: set[_Filing] = set()
        with draft_folder(Location(str(self._folder))) as drafts:
            for batch in predictions.batches():
                for filing in _filings_in(batch):
                    if filing in containers_filed:  # Many locked members have one container.
                        continue
                    outcome, place = self._file(filing, drafts / "copy")
                    self._counts[outcome] += 1
                    if place != filing.usual_place:
                        unusual_places[filing] = place
                    if filing.heading == "rejected":
                        containers_filed.add(filing)
        return predictions.map(partial(_with_filed_as, unusual_places))

    def summary(self) -> Iterator[str]:
        """What was copied, and what was not."""
        yield f"Copied {self._counts['copied']:,} documents into {Location(str(self._folder))}"
        for outcome, sentence in _OUTCOMES.items():
            if self._counts[outcome]:
                yield f"{self._counts[outcome]:,} {sentence}"

    def _file(self, filing: _Filing, draft: Path) -> tuple[str, str | None]:
        """What became of a document, and the path of its copy within the folder."""
        if not filing.link:
            return "unreadable", None
        source = self._address_of(filing.link)
        draft.unlink(missing_ok=True)
        with open(draft, "wb") as copy:
            try:
                sha256, _ = source.checksum(copy)
            except (FileNotFoundError, PermissionError, *DAMAGE):
                return "unreadable", None
        if filing.sha256 and sha256 != filing.sha256:
            return "changed", None
        if (modified := source.modified_ns()) is not None:
            os.utime(draft, ns=(modified, modified))
        if not source.place.root:  # A private file stays private.
            draft.chmod(os.stat(source.place.path).st_mode & 0o666)
        outcome, copy_path = self._put(draft, filing)
        return outcome, copy_path.relative_to(self._folder).as_posix()

    def _put(self, draft: Path, filing: _Filing) -> tuple[str, Path]:
        """A copy from an earlier run stays where it is, since a person may have moved it there."""
        for heading in filing.heading, *self._earlier_headings:
            places = _places_for(filing.path, self._folder / heading)
            for taken in itertools.takewhile(os.path.lexists, places):
                if taken.is_file() and filecmp.cmp(draft, taken, shallow=False):
                    return "already" if heading == filing.heading else "elsewhere", taken
        places = _places_for(filing.path, self._folder / filing.heading)
        free = next(itertools.filterfalse(os.path.lexists, places))
        free.parent.mkdir(parents=True, exist_ok=True)
        return "copied", draft.rename(free)

    def _address_of(self, link: str) -> Address:
        uri, *keys = (unquote(part, errors="surrogateescape") for part in link.split("#"))
        place = self._location_of(uri)
        return Address(place, str(place.info().mtime_ns) if keys else "", tuple(keys))

    def _location_of(self, uri: str) -> Location:
        """Links leave out a file system's options, which the inputs may have given."""
        if uri.startswith("file://"):
            return Location(uri.removeprefix("file://"))
        for shown, root in self._roots.items():
            if uri.startswith(shown + "/"):
                return Location(Location.of(root).path + uri.removeprefix(shown), root)
        return Location.of(uri)


def _with_filings(predict: Step, records: pa.RecordBatch) -> pa.RecordBatch:
    predictions = predict(records)
    outcomes = predictions.select(["status", "predicted"]).to_pylist()
    needed = Record.id, Record.filing_name, Record.format, Record.link, Record.sha256
    files = records.select([column.name for column in needed]).to_pylist()
    filings = [_filing_for(file | outcome) for file, outcome in zip(files, outcomes, strict=True)]
    return predictions.append_column(_FILING, pa.array(filings, pa.list_(pa.string())))


def _filing_for(row: dict[str, Any]) -> _Filing:
    """A mail `note.eml` is a file, so its attachments go beside it, in the folder `note`."""
    *folders, name = (row["filing_name"] or row["id"]).split("/")
    if row["format"] == "eml" and extension_of(name) not in KINDS:
        name += ".eml"
    folders = [re.sub(r"(?i)(?<=.)\.eml$", "", folder) for folder in folders]
    path = "/".join(map(_safe_name, [*folders, name]))
    heading = _safe_name(heading_for(row["status"], row["predicted"]))
    return _Filing(row["link"], row["sha256"], heading, path)


def _filings_in(predictions: pa.RecordBatch) -> Iterator[_Filing]:
    return map(_Filing._make, predictions[_FILING].to_pylist())


def _with_filed_as(
    unusual_places: dict[_Filing, str | None], predictions: pa.RecordBatch
) -> pa.RecordBatch:
    places = [unusual_places.get(filing, filing.usual_place) for filing in _filings_in(predictions)]
    rows = predictions.drop_columns(_FILING)
    # `evidence` stays the last column.
    return rows.add_column(rows.num_columns - 1, "filed_as", pa.array(places, pa.string()))


def _places_for(path: str, folder: Path) -> Iterator[Path]:
    """The paths that a copy may have, in order: `a.pdf`, `a (2).pdf` and so on."""
    *parents, name = path.split("/")
    for parent in parents:
        while (folder / parent).is_file():  # An archive may hold both `a` and `a/b`.
            parent += "_"
        folder /= parent
    return (folder / numbered(name, number) for number in itertools.count(1))


def _safe_name(name: str) -> str:
    """A name that cannot lead out of its folder, and is no longer than a file system allows."""
    if name in ("", ".", ".."):
        return f"_{name}"
    stem, ending = os.path.splitext(re.sub(r"[\x00-\x1f]", "_", name))
    ending = ending[:16]
    return stem.encode()[: _NAME_BYTES - len(ending.encode())].decode(errors="ignore") + ending
