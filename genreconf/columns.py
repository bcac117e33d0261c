"""Declare a table's columns once, as attributes, so that mypy checks every use of them.

    class Person(Declared):
        name = Column(pa.string())
        age = Numbers(pa.int32())

`Person(batch).age` is then a NumPy array, and `Person.age` is the declaration, which serves as the
key when columns are set. A batch may have other columns too, and these travel with it.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import whole

T = TypeVar("T")
D = TypeVar("D", bound="Declaration[Any]")


class Declaration(Generic[T]):
    """A column's name and type. Its `default` stands in for nulls, and for a missing column."""

    def __init__(self, type: pa.DataType, default: object = None) -> None:
        self.type, self.default = type, default

    def __set_name__(self, owner: object, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, rows: None, owner: object) -> Self: ...
    @overload
    def __get__(self, rows: "Declared", owner: object) -> T: ...
    def __get__(self, rows: "Declared | None", owner: object) -> Self | T:
        if rows is None:
            return self
        is_present = self.name in rows.batch.schema.names
        values = rows.batch[self.name] if is_present else pa.nulls(len(rows), self.type)
        if values.null_count and self.default is not None:
            values = values.fill_null(self.default)
        return self._converted(values)

    def _converted(self, values: pa.Array) -> T:
        raise NotImplementedError


class Column(Declaration[pa.Array]):
    """A column that is read as an Arrow array."""

    def _converted(self, values: pa.Array) -> pa.Array:
        return values


class Numbers(Declaration[Array]):
    """A column of numbers or booleans, which is read as a NumPy array."""

    def __init__(self, type: pa.DataType, default: float = 0) -> None:
        super().__init__(type, bool(default) if type == pa.bool_() else default)

    def _converted(self, values: pa.Array) -> Array:
        return np.asarray(values)


class Declared:
    """An Arrow batch, seen through the columns that a subclass declares."""

    def __init__(self, rows: pa.RecordBatch | pa.Table) -> None:
        self.batch: pa.RecordBatch = whole(rows) if isinstance(rows, pa.Table) else rows

    def __len__(self) -> int:
        return len(self.batch)

    @classmethod
    def schema(cls) -> pa.Schema:
        """The declared columns, with those of base classes first."""
        attributes = (value for base in reversed(cls.__mro__) for value in vars(base).values())
        return pa.schema({one.name: one.type for one in attributes if isinstance(one, Declaration)})

    @classmethod
    def of(cls, values: Mapping[D, object]) -> Self:
        """Rows with these columns. The first must be an array, and others may be constants."""
        column, first = next(iter(values.items()))
        return cls(pa.record_batch({column.name: _array(first, column, 0)})).having(values)

    @classmethod
    def concatenate(cls, pieces: Iterable["Declared"]) -> Self:
        """The rows of all pieces, with nulls where a piece lacks a column."""
        return cls(stack([cls.schema().empty_table(), *(pa.table(one.batch) for one in pieces)]))

    def having(self, values: Mapping[D, object]) -> Self:
        """The same rows with these columns set, each to an array or to a constant."""
        columns = dict(zip(self.batch.schema.names, self.batch.columns, strict=True))
        columns |= {key.name: _array(value, key, len(self)) for key, value in values.items()}
        return type(self)(pa.record_batch(columns))

    def overwritten(self, where: Array, values: Mapping[D, object]) -> Self:
        """The same rows, of which those in the mask `where` take these values."""
        if not where.any():
            return self
        mask = pa.array(where)
        return self.having(
            {
                key: pc.if_else(mask, _array(value, key, len(self)), self.batch[key.name])
                for key, value in values.items()
            }
        )

    def take(self, rows: Array) -> Self:
        """Some of the rows, by their numbers or by a mask."""
        return type(self)(self.batch.filter(rows) if rows.dtype == bool else self.batch.take(rows))

    def only(self, names: Iterable[str]) -> Self:
        """Those of the named columns that the rows have."""
        present = [name for name in dict.fromkeys(names) if name in self.batch.schema.names]
        return type(self)(self.batch.select(present))


def stack(tables: Iterable[pa.Table]) -> pa.Table:
    """Tables one below the other, with nulls where one lacks a column."""
    return pa.concat_tables(tables, promote_options="default").replace_schema_metadata()


def equals(values: pa.Array, other: pa.Array | str) -> Array:
    """A mask of the values that equal a constant, or their counterparts. Null equals nothing."""
    return np.asarray(pc.equal(values, other).fill_null(False))


def _array(values: object, column: Declaration[Any], length: int) -> pa.Array:
    if isinstance(values, pa.Array):
        return values.cast(column.type)
    if isinstance(values, np.ndarray | list):
        return pa.array(values, column.type)
    return pa.repeat(pa.scalar(values, column.type), length)
