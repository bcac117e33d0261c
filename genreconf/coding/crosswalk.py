"""From the codes of a classification's old edition to those of the new one."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import with_columns
from genreconf.coding.codebook import Codebook, Entry


@dataclass(frozen=True)
class Crosswalk:
    """The new codes of each old one: one, several if it was split, or none if it was withdrawn.

    Editions reuse codes, so a crosswalk is one step, and must be applied exactly once.
    """

    pairs: dict[str, tuple[str, ...]]

    @cached_property
    def version(self) -> str:
        """A digest of the pairs."""
        return hashlib.sha256(json.dumps(self.pairs, sort_keys=True).encode()).hexdigest()[:16]

    @cached_property
    def new_codes(self) -> set[str]:
        """The codes under `to`."""
        return {code for successors in self.pairs.values() for code in successors}

    @cached_property
    def splits(self) -> dict[str, tuple[str, ...]]:
        """The old codes that have several successors."""
        return {old: new for old, new in self.pairs.items() if len(new) > 1}

    @cached_property
    def mixed(self) -> set[str]:
        """The new codes under which records of the new edition cannot be told from old ones."""
        carried = {new[0] for new in self.pairs.values() if len(new) == 1}
        return carried | (self.new_codes & self.pairs.keys())

    def successors(self, code: str) -> tuple[str, ...]:
        """The new codes of an old one. A code that is not under `from` stands for itself."""
        return self.pairs.get(code, (code,))

    def carry(self, codes: pa.Array) -> pa.Array:
        """The new code of each, or null where it was split or withdrawn."""
        return sole_successors(codes, self.successors)

    def known(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records whose new code is known, with that as their label."""
        if "split" in batch.schema.names:  # Training has carried these records over already.
            return batch.filter(pc.less(batch["split"], 0))
        labels = self.carry(batch["label"])
        return with_columns(batch, label=labels).filter(labels.is_valid())

    def applies_to(self, codes: Collection[str], version: str = "") -> bool:
        """Whether a whole list of codes, such as a model's classes, is in the old edition.

        `version` is that of a crosswalk that the codes have been through. Otherwise the codes
        that only one of the editions has must tell.
        """
        if version == self.version:
            return False
        only_old, only_new = self.pairs.keys() - self.new_codes, self.new_codes - self.pairs.keys()
        is_new = only_old.isdisjoint(codes) and 2 * len(only_new & set(codes)) > len(only_new)
        return not is_new

    def carry_book(self, old: Codebook) -> Codebook:
        """What the old edition's book says of the new one: nothing about the codes that changed."""
        kept = {code: one for code, one in old.entries.items() if code in self.successors(code)}
        return Codebook({code: (Entry(""),) for code in sorted(self.new_codes)} | kept)


def sole_successors(codes: pa.Array, successors: Callable[[str], Sequence[str]]) -> pa.Array:
    """The one code that stands for each, or null where there are several or none."""
    encoded = codes.dictionary_encode()
    found = map(successors, encoded.dictionary.to_pylist())
    carried = [new[0] if len(new) == 1 else None for new in found]
    return pa.array(carried, pa.string()).take(encoded.indices)
