"""The stored form of models and shards: a JSON manifest, and one file of raw arrays.

The manifest holds a tree of plain values, in which a record is `{"type": name, "fields": {...}}`
and an array is its type, shape and offset. Reading builds only the listed types, and runs no code
from the file.
"""

import dataclasses
import hashlib
import json
import mmap
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from genreconf.errors import UserError
from genreconf.locations import Location

Types: TypeAlias = Mapping[str, Callable[..., Any]]

FORMAT = "genreconf model"
VERSION = 1

_ALIGNMENT = 64


def write(value: object, folder: Path | None) -> dict[str, Any]:
    """Write a value's arrays into a folder, unless it is None, and return its manifest."""
    arrays: list[bytes | memoryview] = []
    tree = _encode(value, arrays)
    digest = hashlib.sha256()
    for piece in arrays:
        digest.update(piece)
    name = f"arrays-{digest.hexdigest()[:16]}.bin"
    if folder:
        with open(folder / name, "wb") as file:
            file.writelines(arrays)
    stored = {"file": name, "bytes": sum(map(len, arrays)), "sha256": digest.hexdigest()}
    manifest = {"format": FORMAT, "version": VERSION, "arrays": stored, "content": tree}
    return {"hash": _hash(manifest)} | manifest


def read_manifest(place: Location) -> dict[str, Any]:
    """A manifest, checked against its own hash."""
    try:
        manifest: dict[str, Any] = json.loads(place.read())
        kind, version = manifest["format"], int(manifest["version"])
    except (ValueError, RecursionError):
        raise _refusal(place, "is cut short or is not JSON") from None
    except (KeyError, TypeError):
        kind, version = None, 0
    if kind != FORMAT:
        raise UserError(f"{place} is not a genreconf model. Give the folder that train wrote.")
    if version > VERSION:
        raise UserError(
            f"{place} is of a newer format ({version}) than this release reads ({VERSION}). "
            "Upgrade genreconf."
        )
    if manifest.get("hash") != _hash(manifest):
        raise _refusal(place, "was altered: its checksum does not match")
    return manifest


def map_arrays(manifest: Mapping[str, Any], folder: Location) -> mmap.mmap:
    """A manifest's file of arrays, checked and mapped into memory."""
    stored = manifest["arrays"]
    place = folder / Path(stored["file"]).name
    if not place.exists():
        raise _refusal(place, "is missing, so the model is cut short")
    if place.info().size < stored["bytes"]:
        raise _refusal(place, "is cut short")
    data = _map(place)
    if hashlib.sha256(data).hexdigest() != stored["sha256"]:
        raise _refusal(place, "was altered: its checksum does not match")
    return data


def read(manifest: Mapping[str, Any], data: mmap.mmap, types: Types) -> Any:
    """The value of a manifest, whose arrays are in `data`."""
    return _decode(manifest["content"], data, types)


def _refusal(place: Location, fault: str) -> UserError:
    return UserError(f"{place} {fault}. Copy the model again, or train a new one.")


def _hash(manifest: Mapping[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "hash"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _map(place: Location) -> mmap.mmap:
    """Copy on write, so that arrays are writable in type and kernels are compiled only once."""
    with tempfile.TemporaryFile() if place.root else open(place.path, "rb") as file:
        if place.root:
            with place.open() as source:
                shutil.copyfileobj(source, file, 16 << 20)
            file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def _encode(value: Any, arrays: list[bytes | memoryview]) -> Any:
    if isinstance(value, np.ndarray):
        offset = sum(map(len, arrays))
        little = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        arrays.append(little.reshape(-1).view(np.uint8).data)
        arrays.append(bytes(_ALIGNMENT - value.nbytes % _ALIGNMENT))
        return {"array": little.dtype.str, "shape": value.shape, "offset": offset}
    if isinstance(value, pa.Array):
        texts = pa.concat_arrays([value.cast(pa.large_string())])
        offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
        data = np.frombuffer(texts.buffers()[2], np.uint8, offsets[-1])
        return {"strings": [_encode(offsets, arrays), _encode(data, arrays)]}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
    else:
        names = getattr(value, "_fields", [])
    if names:
        fields = {name: _encode(getattr(value, name), arrays) for name in names}
        return {"type": type(value).__name__, "fields": fields}
    if isinstance(value, dict):
        return {"items": [[key, _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    return value


def _decode(node: Any, data: mmap.mmap, types: Types) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, data, types) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        count = int(np.prod(node["shape"]))
        return np.frombuffer(data, node["array"], count, node["offset"]).reshape(node["shape"])
    if "strings" in node:
        offsets, text = _decode(node["strings"], data, types)
        return pa.LargeStringArray.from_buffers(
            len(offsets) - 1, *map(pa.py_buffer, (offsets, text))
        )
    if "items" in node:
        return {key: _decode(item, data, types) for key, item in node["items"]}
    fields = {name: _decode(item, data, types) for name, item in node["fields"].items()}
    if node["type"] == "Model" and "judge" in fields:
        fields |= {"ensemble": fields.pop("classifier"), "reliability": fields.pop("judge")}
    return types[node["type"]](**fields)
