"""The types that a schema is declared in, and how values become plain trees and come back.

Reading builds only the declared components, and raises a `ValueError` for anything else.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa


class Numbers(NamedTuple):
    """An array of one of these types. Within a component, axes of one name have one length."""

    dtypes: str
    axes: str


class ListOf(NamedTuple):
    """A sequence, which is read back as a tuple."""

    item: Any


class MapOf(NamedTuple):
    """A dictionary, stored as a list of pairs."""

    key: Any
    value: Any


class Maybe(NamedTuple):
    """A value, or None."""

    value: Any


class OneOf(NamedTuple):
    """A component of one of these kinds, whose names are separated by spaces."""

    kinds: str


class Component(NamedTuple):
    """A dataclass or a named tuple, and the stored name and type of each field, in its order."""

    build: Callable[..., Any]
    fields: dict[str, Any]


TEXTS = "a column of text"
SCALAR = "a number or text"

Schema = Mapping[str, Component]


def to_tree(value: Any, kind: Any, schema: Schema) -> Any:
    """A value as plain values and arrays."""
    match kind:
        case Numbers(dtypes, _):
            return value if value.dtype.str in dtypes.split() else value.astype(dtypes.split()[-1])
        case ListOf(item):
            return [to_tree(element, item, schema) for element in value]
        case MapOf(_, item):
            return [[key, to_tree(element, item, schema)] for key, element in value.items()]
        case Maybe(item):
            return None if value is None else to_tree(value, item, schema)
        case OneOf(names):
            (name,) = (name for name in names.split() if schema[name].build is type(value))
            fields = zip(schema[name].fields.items(), _values_of(value), strict=True)
            trees = {key: to_tree(field, declared, schema) for (key, declared), field in fields}
            return {"kind": name} | trees
    if kind is TEXTS:
        texts = pa.concat_arrays([value.cast(pa.large_string())])
        offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
        return [offsets, np.frombuffer(texts.buffers()[2] or b"", np.uint8, offsets[-1])]
    return value if kind is SCALAR else kind(value)


def from_tree(node: Any, kind: Any, schema: Schema) -> Any:
    """The inverse of `to_tree`."""
    match kind:
        case Numbers(dtypes, axes):
            require(isinstance(node, np.ndarray), "an array is missing")
            require(node.dtype.str in dtypes.split(), "an array's type")
            require(node.ndim == len(axes.split()), "an array's axes")
            require(node.dtype.kind != "f" or np.isfinite(node).all(), "a number is not finite")
            return node
        case ListOf(item):
            require(isinstance(node, list), "a list is missing")
            return tuple(from_tree(child, item, schema) for child in node)
        case MapOf(key, item):
            require(isinstance(node, list), "a list is missing")
            return {from_tree(k, key, schema): from_tree(v, item, schema) for k, v in node}
        case Maybe(item):
            return None if node is None else from_tree(node, item, schema)
        case OneOf(names):
            require(node["kind"] in names.split(), f"a component is not of the kind {names}")
            return _component(node, schema[node["kind"]], schema)
    if kind is TEXTS:
        offsets = from_tree(node[0], Numbers("<i8", "rows"), schema)
        data = from_tree(node[1], Numbers("|u1", "bytes"), schema)
        require(len(offsets) > 0, "a column has no offsets")
        texts = pa.LargeStringArray.from_buffers(
            len(offsets) - 1, *map(pa.py_buffer, (offsets, data))
        )
        texts.validate(full=True)
        return texts.cast(pa.string())
    require(type(node) in ((int, float, str) if kind is SCALAR else (kind,)), "a value's type")
    require(type(node) is not float or math.isfinite(node), "a number is not finite")
    if type(node) is str:
        node.encode()  # Raises on a lone surrogate, which JSON can hold.
    return node


def require(condition: object, what: str) -> None:
    """Stop reading unless the condition holds."""
    if not condition:
        raise ValueError(what)


def _values_of(component: Any) -> list[Any]:
    if isinstance(component, tuple):
        return list(component)
    fields = dataclasses.fields(component)
    return [getattr(component, field.name) for field in fields if field.compare]


def _component(node: dict[str, Any], component: Component, schema: Schema) -> Any:
    require(node.keys() - {"kind"} == component.fields.keys(), f"the fields of {node['kind']}")
    values = []
    lengths: dict[str, int] = {}
    for name, kind in component.fields.items():
        values.append(from_tree(node[name], kind, schema))
        if isinstance(kind, Numbers):
            for axis, length in zip(kind.axes.split(), values[-1].shape, strict=True):
                require(lengths.setdefault(axis, length) == length, f"the {axis} of {node['kind']}")
    return component.build(*values)
