"""A level of the classification: codes cut off after one of their parts, as `--level` asks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import pyarrow as pa

from genreconf.coding.codebook import UNCODABLE
from genreconf.coding.parts import Template
from genreconf.errors import UserError, did_you_mean


@dataclass(frozen=True)
class Level:
    """The first `depth` parts of the codes that fit a template."""

    template: Template
    depth: int

    @classmethod
    def of(cls, parts: str | None, name: str | None) -> "Level | None":
        """The level that ends with the named part. None stands for whole codes."""
        if not name:
            return None
        if not parts:
            raise UserError(f"--level {name} needs --parts, which says how a code divides.")
        template = Template(parts)
        if name not in template.names:
            raise UserError(
                f"--level names {name!r}, but the parts are {', '.join(template.names)}."
                + did_you_mean(name, template.names)
            )
        return None if name == template.names[-1] else cls(template, template.names.index(name) + 1)

    @property
    def name(self) -> str:
        """The name of its last part."""
        return self.template.names[self.depth - 1]

    @cached_property
    def parts(self) -> str:
        """The template of the codes at this level."""
        return "}".join(self.template.text.split("}")[: self.depth]) + "}"

    def cut(self, code: str) -> str:
        """A code down to this level. One that does not fit the template stays whole."""
        return _cut(self.template, self.depth, code)

    def heads(self, codes: Iterable[str]) -> set[str]:
        """The codes, whole and cut after each part from this level down."""
        depths = range(self.depth, len(self.template.names) + 1)
        return {_cut(self.template, depth, code) for code in codes for depth in depths}

    def cut_all(self, codes: pa.Array) -> pa.Array:
        """`cut` for a column. Nulls stay."""
        encoded = codes.dictionary_encode()
        distinct = pa.array(map(self.cut, encoded.dictionary.to_pylist()), pa.string())
        return distinct.take(encoded.indices)


@lru_cache(maxsize=1 << 16)
def _cut(template: Template, depth: int, code: str) -> str:
    values = None if code == UNCODABLE else template.split(code)
    return template.merge(values[:depth] + ("",) * (len(values) - depth)) if values else code
