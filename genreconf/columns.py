"""Declare a table's columns once, as attributes, so that mypy checks every use of them.

    class Person(Declared):
        name = Column(pa.string())
        age = Numbers(pa.int32())

`Person(batch).age` is then a NumPy array, and `Person.age` is the declaration, which serves as the
key when columns are set. A batch may have other columns too, and these travel with it.
"""

import re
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
    """A column's name and type. Its `default` stands in for nulls, and for a missing column.

    The column is named as the attribute is, unless a `name` is given.
    """

    def __init__(self, type: pa.DataType, default: object = None, name: str = "") -> None:
        self.type, self.default, self.name = type, default, name

    def __set_name__(self, owner: object, name: str) -> None:
        self.name = self.name or name

    @overload
    def __get__(self, rows: None, owner: object) -> Self: ...
    @overload
    def __get__(self, rows: "Declared", owner: object) -> T: ...
    def __get__(self, rows: "Declared | None", owner: object) -> Self | T:
        return self if rows is None else self._read(rows)

    def _read(self, rows: "Declared") -> T:
        raise NotImplementedError

    def _filled(self, rows: "Declared") -> pa.Array:
        values = rows.batch[self.name] if rows.has(self) else pa.nulls(len(rows), self.type)
        if values.null_count and self.default is not None:
            values = values.fill_null(self.default)
        return values


class Column(Declaration[pa.Array]):
    """A column that is read as an Arrow array."""

    def _read(self, rows: "Declared") -> pa.Array:
        return self._filled(rows)


class OptionalColumn(Declaration[pa.Array | None]):
    """A column whose absence matters, and which is then read as None."""

    def _read(self, rows: "Declared") -> pa.Array | None:
        return self._filled(rows) if rows.has(self) else None


class Numbers(Declaration[Array]):
    """A column of numbers or booleans, which is read as a NumPy array."""

    def __init__(self, type: pa.DataType, default: float = 0) -> None:
        super().__init__(type, bool(default) if type == pa.bool_() else default)

    def _read(self, rows: "Declared") -> Array:
        return np.asarray(self._filled(rows))


class NumberedColumns:
    """Any number of text columns of one role, named `text0`, `text1` and so on.

    They are read as a dictionary of Arrow arrays by column name, in the batch's order.
    """

    def __init__(self, role: str) -> None:
        self.role = role
        self._pattern = re.compile(rf"{role}\d+")

    @overload
    def __get__(self, rows: None, owner: object) -> Self: ...
    @overload
    def __get__(self, rows: "Declared", owner: object) -> dict[str, pa.Array]: ...
    def __get__(self, rows: "Declared | None", owner: object) -> Self | dict[str, pa.Array]:
        if rows is None:
            return self
        return {name: rows.batch[name] for name in self.among(rows.batch.schema.names)}

    def __getitem__(self, number: int) -> Column:
        return Column(pa.string(), name=f"{self.role}{number}")

    def __contains__(self, name: str) -> bool:
        return self._pattern.fullmatch(name) is not None

    def among(self, names: Iterable[str]) -> list[str]:
        """Those of the column names that have this role."""
        return [name for name in names if name in self]

    def numbered(self, values: Iterable[T]) -> dict[str, T]:
        """The values under this role's column names, from number 0."""
        return {self[number].name: value for number, value in enumerate(values)}


class Declared:
    """An Arrow batch, seen through the columns that a subclass declares."""

    def __init__(self, rows: pa.RecordBatch | pa.Table) -> None:
        self.batch: pa.RecordBatch = whole(rows) if isinstance(rows, pa.Table) else rows

    def __len__(self) -> int:
        return len(self.batch)

    def has(self, column: Declaration[Any]) -> bool:
        """Whether the batch holds this column."""
        return bool(self.batch.schema.get_field_index(column.name) >= 0)

    def get(self, column: Declaration[T]) -> T:
        """The values of a column that is chosen at run time."""
        return column._read(self)

    @classmethod
    def schema(cls) -> pa.Schema:
        """The declared columns, with those of base classes first."""
        attributes = (value for base in reversed(cls.__mro__) for value in vars(base).values())
        columns = (value for value in attributes if isinstance(value, Declaration))
        return pa.schema({column.name: column.type for column in columns})

    @classmethod
    def of(cls, values: Mapping[D, object]) -> Self:
        """Rows with these columns. The first must be an array, and others may be constants."""
        column, first = next(iter(values.items()))
        return cls(pa.record_batch({column.name: _array(first, column, 0)})).with_columns(values)

    @classmethod
    def concatenate(cls, pieces: Iterable["Declared"]) -> Self:
        """The rows of all pieces, with nulls where a piece lacks a column."""
        return cls(stack([cls.schema().empty_table(), *(pa.table(rows.batch) for rows in pieces)]))

    def with_columns(self, values: Mapping[D, object]) -> Self:
        """The same rows with these columns set, each to an array or to a constant."""
        columns = dict(zip(self.batch.schema.names, self.batch.columns, strict=True))
        columns |= {key.name: _array(value, key, len(self)) for key, value in values.items()}
        return type(self)(pa.record_batch(columns))

    def overwritten(self, where: Array, values: Mapping[D, object]) -> Self:
        """The same rows, of which those in the mask `where` take these values."""
        if not where.any():
            return self
        mask = pa.array(where)
        return self.with_columns(
            {
                key: pc.if_else(mask, _array(value, key, len(self)), self.batch[key.name])
                for key, value in values.items()
            }
        )

    def take(self, rows: Array) -> Self:
        """Some of the rows, by their numbers or by a mask."""
        return type(self)(self.batch.filter(rows) if rows.dtype == bool else self.batch.take(rows))

    def without(self, *columns: Declaration[Any]) -> Self:
        """The same rows without these columns."""
        return type(self)(self.batch.drop_columns([c.name for c in columns if self.has(c)]))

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
