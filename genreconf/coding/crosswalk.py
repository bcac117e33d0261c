"""From the codes of a classification's old edition to those of the new one.

Editions reuse codes: 2221 may be nurses in the old one and chefs in the new one. Nothing in the
data shows which is meant, so the user states the edition of whatever holds such a code.
"""

import hashlib
import json
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.codebook import Codebook, Entry
from genreconf.errors import UserError
from genreconf.records import Record

OLD: Final = "old"
NEW: Final = "new"
UNSTATED: Final = ""

# `Record.edition` holds `OLD`, `NEW`, or else `FROM` followed by the input's name.
FROM: Final = "from "

_SUBJECTS = {
    "input": "The input",
    "model": "The model",
    "rules": "The file of rules",
    "nights": "A decision or a published night from before this crosswalk",
}


@dataclass(frozen=True)
class Crosswalk:
    """The new codes of each old one: one, several if it was split, or none if it was withdrawn.

    Attributes:
        listed: More codes of the new edition: those without a predecessor, and its book's classes.
        stated: The edition that the user gave for each name, such as `model`.
    """

    pairs: dict[str, tuple[str, ...]]
    listed: frozenset[str] = frozenset()
    stated: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def version(self) -> str:
        """A digest of the pairs."""
        return hashlib.sha256(json.dumps(self.pairs, sort_keys=True).encode()).hexdigest()[:16]

    @cached_property
    def new_codes(self) -> set[str]:
        """The codes under `to`."""
        return {code for successors in self.pairs.values() for code in successors}

    @cached_property
    def only_old(self) -> set[str]:
        """The codes under `from` that the new edition lacks."""
        return self.pairs.keys() - self.new_codes - self.listed

    @cached_property
    def reused(self) -> set[str]:
        """The codes of both editions whose conversion depends on the edition that is meant."""
        return {code for code, new in self.pairs.items() if new != (code,)} - self.only_old

    @cached_property
    def splits(self) -> dict[str, tuple[str, ...]]:
        """The old codes that have several successors."""
        return {old: new for old, new in self.pairs.items() if len(new) > 1}

    @cached_property
    def mixed(self) -> set[str]:
        """The new codes that are the only successor of an old code, and so inherit its records."""
        return {new[0] for new in self.pairs.values() if len(new) == 1}

    def successors(self, code: str) -> tuple[str, ...]:
        """The new codes of an old one. A code that is not under `from` stands for itself."""
        return self.pairs.get(code, (code,))

    def edition_of(self, name: str, codes: Iterable[str], version: str = "") -> str:
        """The edition of a model or input with these codes, or `UNSTATED` if it cannot matter.

        Args:
            name: What the user calls it in a statement, such as `model`.
            codes: If any of them is reused, the edition must be known.
            version: The version of the crosswalk that it was made under, if any. Another version
                may be this crosswalk before a correction, or an earlier revision's. The user then
                states the edition for that version, so that a statement for `name` does not apply.
        """
        if version == self.version:
            return NEW
        stated_as = f"crosswalk:{version}" if version else name
        edition = self.stated.get(stated_as, UNSTATED)
        if edition == UNSTATED and (reused := self.reused.intersection(codes)):
            raise self._refusal(_SUBJECTS[name], stated_as, min(reused))
        return edition

    def refuse_misspelled(self, old_codes: Iterable[str]) -> None:
        """Refuse a row whose old code a spreadsheet has damaged, since it would convert nothing.

        For example, 0110 becomes 110, and 2221 becomes 2.221.
        """
        for code in sorted(set(old_codes) - self.pairs.keys() - self.new_codes - self.listed):
            if written := self._by_bare_code.get(_bare(code)):
                raise UserError(
                    f"The crosswalk has {written!r}, which may be the code {code}. Write it so, "
                    f"and keep codes as text in a spreadsheet. If {code} is another code, which "
                    f"stays as it is, add the row {code},{code}."
                )

    def old_labels(self, batch: pa.RecordBatch) -> pa.Array:
        """The labels that are to be converted, and null for those of the new edition."""
        records = Record(batch)
        editions = records.edition
        assert editions is not None
        is_unstated = pc.invert(pc.is_in(editions, pa.array([OLD, NEW])))
        is_reused = pc.is_in(records.label, pa.array(self.reused, pa.string()))
        if len(ambiguous := pc.indices_nonzero(pc.and_(is_unstated, is_reused))):
            row = ambiguous[0].as_py()
            name = editions[row].as_py().removeprefix(FROM)
            raise self._refusal(_SUBJECTS.get(name, name), name, records.label[row].as_py())
        labels = pc.if_else(pc.equal(editions, NEW), None, records.label)
        self.refuse_misspelled(pc.unique(labels).drop_null().to_pylist())
        return labels

    def converted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records with labels of the new edition: null where a code was split or withdrawn."""
        records, old = Record(batch), self.old_labels(batch)
        labels = pc.if_else(old.is_valid(), sole_successors(old, self.successors), records.label)
        return records.with_columns({Record.label: labels}).without(Record.edition).batch

    def known(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records whose new code is known, with that as their label."""
        if (split := Record(batch).split) is not None:  # Training has converted these already.
            return batch.filter(pc.less(split, 0))
        batch = self.converted(batch)
        return batch.filter(Record(batch).label.is_valid())

    def converted_codebook(self, old: Codebook) -> Codebook:
        """A code book for the new edition, with the old book's entries for the unchanged codes."""
        kept = {
            code: entries for code, entries in old.entries.items() if code in self.successors(code)
        }
        return Codebook({code: (Entry(""),) for code in sorted(self.new_codes)} | kept)

    @cached_property
    def _by_bare_code(self) -> dict[str, str]:
        return {_bare(code): code for code in self.pairs}

    def _refusal(self, subject: str, name: str, code: str) -> UserError:
        successors, typed = self.pairs[code], shlex.quote(name)
        fate = f"becomes {' or '.join(successors)}" if successors else "is withdrawn"
        return UserError(
            f"{subject} has the code {code}, which both editions use: the old {code} {fate}. Say "
            f"which edition its codes are in, with --old-edition {typed} or --new-edition {typed}. "
            "Both options repeat, and are lists in a config file. Do the same for any other "
            "labelled file, index or file of rules, and in a nightly job for model and nights. If "
            f"a table mixes the editions, give it a column edition with {OLD} or {NEW}."
        )


def _bare(code: str) -> str:
    """A code without its case, its separators and its leading zeros."""
    return re.sub(r"[\s.,'-]", "", unicodedata.normalize("NFKC", code)).casefold().lstrip("0")


def sole_successors(codes: pa.Array, successors: Callable[[str], Sequence[str]]) -> pa.Array:
    """Each code's only successor, or null where it has several or none."""
    encoded = codes.dictionary_encode()
    successor_lists = map(successors, encoded.dictionary.to_pylist())
    sole = [new[0] if len(new) == 1 else None for new in successor_lists]
    return pa.array(sole, pa.string()).take(encoded.indices)
