"""Options from a TOML file."""

import os
import re
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from genreconf.errors import UserError, did_you_mean
from genreconf.settings import OPTIONS, Night, convert, is_edition_word, option_name


def read_config(path: str) -> dict[str, Any]:
    """The keys of a TOML file, with relative paths resolved against its folder."""
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read --config {path}: {error}") from None
    config = _by_option_name(table, path)
    for name in config.keys() - {"nightly"}:
        config[name] = value = convert(name, config[name], f" in {path}")
        if name in ("old_edition", "new_edition"):
            config[name] = [
                item if is_edition_word(item) else _resolve_path(path, item) for item in value
            ]
        elif OPTIONS[name].is_path:
            paths = [
                _resolve_path(path, item) for item in ([value] if isinstance(value, str) else value)
            ]
            config[name] = paths[0] if isinstance(value, str) else paths
    if "nightly" in config:
        config["nightly"] = _read_nightly_table(config["nightly"], path)
    return config


def _by_option_name(table: dict[str, Any], config: str) -> dict[str, Any]:
    """TOML refuses a repeated key, but a key can be spelled with hyphens or with underscores."""
    keys: dict[str, str] = {}
    for key in table:
        if (earlier := keys.setdefault(option_name(key), key)) != key:
            raise UserError(f"{earlier!r} and {key!r} in {config} are the same option. Keep one.")
    return {name: table[key] for name, key in keys.items()}


def _resolve_path(config: str, path: str) -> str:
    """Resolve a relative path against the folder of the config file. URLs and tables stay."""
    if re.match(r"table:|[A-Za-z][\w+.-]+:/", path):
        return path
    return os.path.join(Path(config).parent, os.path.expanduser(path))  # Keeps a closing slash.


def _read_nightly_table(table: Any, config: str) -> Night:
    """Check the `[nightly]` table, and resolve its paths against the config file's folder."""
    kinds = {field.name: int if field.type is int else str for field in fields(Night)}
    if not isinstance(table, dict):
        raise UserError(f"nightly in {config} must be a table, headed [nightly].")
    values: dict[str, Any] = {}
    for name, value in _by_option_name(table, config).items():
        where = f"{name!r} under [nightly] in {config}"
        if name not in kinds:
            hint = " Move it above [nightly]." if name in OPTIONS else did_you_mean(name, kinds)
            raise UserError(f"{where} is not one of its keys.{hint}")
        items = value if name == "training" and isinstance(value, list) else [value]
        if name == "unique_ids":
            if type(value) is not bool:
                raise UserError(f"{where} must be true or false.")
        elif kinds[name] is int:
            if type(value) is not int or not 0 <= value <= 1_000_000:
                raise UserError(f"{where} must be a whole number from 0 to 1000000.")
        elif all(isinstance(path, str) and path for path in items):
            paths = tuple(_resolve_path(config, path) for path in items)
            value = paths if name == "training" else paths[0]
        else:
            raise UserError(f"{where} must be a path.")
        values[name] = value
    if missing := [name for name in ("home", "inbox") if not values.get(name)]:
        raise UserError(f"[nightly] in {config} lacks {', '.join(missing)}. Add it.")
    return Night(**values)
