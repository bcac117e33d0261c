"""The files of a model or a shard: a JSON manifest, and one file of raw arrays.

The manifest holds a tree of plain values, in which an array is its type, shape and offset. What
the tree means is for `schema.py` to say.
"""

import hashlib
import json
import math
import mmap
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from genreconf.arrays import Array
from genreconf.errors import UserError
from genreconf.locations import Location

FORMAT = "genreconf model"
VERSION = 3

_ALIGNMENT = 64
_ARRAY_KEYS = {"array", "shape", "offset"}
_NUMBERS = re.compile(r"[<|][biuf][1248]")


def write(content: object, folder: Path | None) -> dict[str, Any]:
    """Write a tree's arrays into a folder, unless it is None, and return its manifest."""
    packer = _Packer()
    tree, arrays = packer.encode(content), packer.pieces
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


def read_manifest(location: Location) -> dict[str, Any]:
    """A manifest, checked against its own hash."""
    try:
        manifest: dict[str, Any] = json.loads(location.read())
        kind, version = manifest["format"], int(manifest["version"])
    except (ValueError, OverflowError, RecursionError):
        raise refusal(location, "is cut short or is not JSON") from None
    except (KeyError, TypeError):
        kind, version = None, 0
    if kind != FORMAT:
        raise UserError(f"{location} is not a genreconf model. Give the folder that train wrote.")
    if version > VERSION:
        raise UserError(
            f"{location} is of a newer format ({version}) than this release reads ({VERSION}). "
            "Upgrade genreconf."
        )
    if manifest.get("hash") != _hash(manifest):
        raise refusal(location, "was altered: its checksum does not match")
    return manifest


def map_arrays(manifest: Mapping[str, Any], folder: Location) -> mmap.mmap:
    """A manifest's file of arrays, checked and mapped into memory."""
    stored = manifest.get("arrays")
    kinds = {"file": str, "bytes": int, "sha256": str}
    if not isinstance(stored, dict) or {key: type(stored[key]) for key in stored} != kinds:
        raise refusal(folder, "was altered: its manifest names no arrays")
    location = folder / Path(stored["file"]).name
    if not location.exists():
        raise refusal(location, "is missing, so the model is cut short")
    if location.info().size < max(stored["bytes"], 1):
        raise refusal(location, "is cut short")
    data = _map(location)
    if hashlib.sha256(data).hexdigest() != stored["sha256"]:
        raise refusal(location, "was altered: its checksum does not match")
    return data


def read(manifest: Mapping[str, Any], data: mmap.mmap) -> Any:
    """The tree of a manifest, whose arrays are in `data`."""
    return _decode(manifest["content"], data)


def refusal(location: Location, fault: str) -> UserError:
    """The message about a model that cannot be used."""
    return UserError(f"{location} {fault}. Copy the model again, or train a new one.")


def _hash(manifest: Mapping[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "hash"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _map(location: Location) -> mmap.mmap:
    """Copy on write, so that arrays are writable in type and kernels are compiled only once."""
    with tempfile.TemporaryFile() if location.root else open(location.path, "rb") as file:
        if location.root:
            with location.open() as source:
                shutil.copyfileobj(source, file, 16 << 20)
            file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


class _Packer:
    """Concatenates arrays. Equal arrays, such as the terms that views share, are stored once."""

    def __init__(self) -> None:
        self.pieces: list[bytes | memoryview] = []
        self._written: dict[int, list[tuple[Array, int]]] = {}  # Bytes and offsets, by length.
        self._end = 0

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            little_endian = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
            offset = self._offset(little_endian.reshape(-1).view(np.uint8))
            return {"array": little_endian.dtype.str, "shape": value.shape, "offset": offset}
        if isinstance(value, dict):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        return value

    def _offset(self, data: Array) -> int:
        same_length = self._written.setdefault(len(data), [])
        for other, offset in same_length:
            if np.array_equal(data, other):
                return offset
        same_length.append((data, self._end))
        padding = bytes(_ALIGNMENT - len(data) % _ALIGNMENT)
        self.pieces += data.data, padding
        self._end += len(data) + len(padding)
        return same_length[-1][1]


def _decode(node: Any, data: mmap.mmap) -> Any:
    if isinstance(node, list):
        return [_decode(item, data) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() != _ARRAY_KEYS:
        return {key: _decode(item, data) for key, item in node.items()}
    dtype, shape, offset = node["array"], node["shape"], node["offset"]
    if not _NUMBERS.fullmatch(dtype) or min(shape) < 0 or offset % _ALIGNMENT:
        raise ValueError("an array is not one of numbers")
    return np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
