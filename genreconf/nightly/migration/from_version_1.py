"""Bring a home from version 1 to version 2."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from genreconf.batches import whole, with_columns
from genreconf.columns import stack
from genreconf.errors import UserError
from genreconf.home import nights, registry
from genreconf.home.folder import Home, Json, check_version, read_table, stamped, write_json
from genreconf.inputs.tables.base import ColumnRequest
from genreconf.inputs.tables.formats import open_table
from genreconf.locations import Location
from genreconf.nightly.migration.version_2 import KEY, identity_keys, sheet_records
from genreconf.nightly.provenance import digest, returned_sheets
from genreconf.prediction.columns import MODEL, PERSON
from genreconf.review import log
from genreconf.review.returned_sheet import slot
from genreconf.settings import Night
from genreconf.storage import tables

_UNKNOWN_SHEET = "an earlier sheet"


def migrate(home: Home, night: Night, listed: Json) -> None:
    """`listed` is the content of `models.json`."""
    manifests = [home.manifest(folder.name) for folder, _ in (home.place / "runs").listing()]
    old = {one["date"]: one for one in manifests if one and one["version"] == 1}
    for manifest in old.values():
        _move_night(home, manifest)
    for folder, _ in (home.place / "runs").listing():
        for attempt, _ in folder.listing():
            _move_sheet_records(home, attempt, old.get(folder.name))
    _move_decisions(home, night, old)
    _move_models(home, listed)


def _move_models(home: Home, listed: Json) -> None:
    names = [f"{0:08}_{number:08}.json" for number in range(len(listed["models"]) + 1)]
    chosen_by = ""
    for name, entry in zip(names, listed["models"], strict=False):
        write_json(home.place / registry.LOG / name, {"trained": entry, "replaces": chosen_by})
        chosen_by = name if entry["promoted"] else chosen_by
    write_json(home.place / registry.LOG / names[-1], {"rollback": listed["current"]})


def _move_night(home: Home, manifest: Json) -> None:
    """Record the night, with a copy of its predictions that has the columns `export` needs."""
    run, folder = nights.run_in(manifest), home.run_folder(manifest["date"])
    old = folder / manifest["outputs"]["predictions"]
    new = f"{old.parent.name}/predictions-2.parquet"
    if old.exists():
        tables.write_file(folder / new, _with_keys(old))
    added = {
        "hold": None,
        "edition": "",
        "rules": [],
        "keep": manifest["settings"]["keep"],
        "decisions_seen": -1,
    }
    added |= {"problem_keys": [digest(one) for one in manifest["sheet_problems"]], "clears": []}
    record = nights.record_of(manifest) | added | {"outputs": {"predictions": new}}
    write_json(home.place / nights.LOG / nights.record_name(f"{0:08}_", run), record)


def _with_keys(predictions: Location) -> Iterator[pa.RecordBatch]:
    """Only the records that were on a sheet left their content, and so get a key."""
    on_sheets = whole(read_table(predictions.parent / "sheet_records.parquet"))
    keys = pa.array(identity_keys(on_sheets).view(np.int64))
    with predictions.open() as opened:
        file = parquet.ParquetFile(opened)
        for batch in chain([whole(file.schema_arrow.empty_table())], file.iter_batches()):
            places = pc.index_in(_id_and_code(batch), _id_and_code(on_sheets))
            batch = batch.append_column("decided_by", pc.if_else(batch["by_person"], PERSON, MODEL))
            yield batch.append_column(KEY, keys.take(places).fill_null(0))


def _move_sheet_records(home: Home, attempt: Location, manifest: Json | None) -> None:
    if (attempt / "sheet_records.parquet").exists():
        records = whole(read_table(attempt / "sheet_records.parquet"))
        records = records.append_column("key", pa.array(identity_keys(records)))
        place, _ = sheet_records(home, f"{attempt.parent.name}/{attempt.name}")
        tables.write_file(place, [_described(home, records, manifest)])


def _move_decisions(home: Home, night: Night, manifests: dict[str, Json]) -> None:
    """The latest decision on a record stood, so it becomes a ruling on any earlier ones."""
    store = home.place / "decisions.parquet"
    if not store.exists():
        return
    rows = read_table(store)
    notes = json.loads((rows.schema.metadata or {}).get(log.NOTES, "{}"))
    check_version(notes, store)
    sheets = _sheets_of_refs(night, list(notes["sheets"]))
    refs, keys = rows["ref"].to_pylist(), rows["key"].to_numpy()
    owners = [sheets.get(ref, _UNKNOWN_SHEET) for ref in refs]
    slots = [slot(ref or str(key)) for ref, key in zip(refs, keys.tolist(), strict=True)]
    numbers = np.arange(len(rows))
    is_last = numbers == log.greatest_by(keys, numbers)
    is_ruling = is_last & np.isin(keys, keys[~is_last])
    added = {"sheet": owners, "where": owners, "slot": slots}
    rows = rows.rename_columns({"label": "entered"})
    for name, values in added.items():
        rows = rows.append_column(name, pa.array(values, pa.string()))
    rows = rows.append_column("overrules", pa.array(np.zeros(len(rows), np.int64), mask=~is_ruling))
    dates = pc.utf8_slice_codeunits(rows["ref"], 0, len("YYYY-MM-DD"))
    for position, chosen in enumerate([~is_last, is_last]):
        pieces = [
            _described(
                home,
                whole(rows.filter(pc.and_(chosen, pc.equal(dates, date)))),
                manifests.get(date),
            )
            for date in pc.unique(dates).to_pylist()
        ]
        notes = {log.NOTES: json.dumps(stamped({"readings": {}, "files_seen": position}))}
        table = stack([rows.schema.empty_table(), *pieces]).replace_schema_metadata(notes)
        tables.write_file(home.place / log.LOG / f"{position:08}_.parquet", [table])


def _sheets_of_refs(night: Night, paths: list[str]) -> dict[str, str]:
    """Which file filled in each row, as far as the files that were read are still there."""
    folder, present = Location.of(night.corrections), returned_sheets(night.corrections)
    sheets: dict[str, str] = {}
    for name in (name for path in paths for name in present if path.endswith(f"/{name}")):
        with suppress(UserError):
            place = folder / name if folder.is_folder() else folder
            pieces = open_table(place, ColumnRequest({"ref": "", "decision": ""}, (), "latin-1"))
            rows = (row for one in pieces for batch in one.batches() for row in batch.to_pylist())
            sheets |= {row["ref"].strip(): name for row in rows if row["ref"] and row["decision"]}
    return sheets


def _described(home: Home, records: pa.RecordBatch, manifest: Json | None) -> pa.Table:
    """With their night's model and target, and their confidence.

    Without a manifest these are unknown: such audits are counted, but no target is held to them.
    """
    confidence = pa.nulls(len(records), pa.float64())
    place = manifest and home.run_folder(manifest["date"]) / manifest["outputs"]["predictions"]
    if place and place.exists():
        with place.open() as file:
            columns = ["id", "predicted", "confidence"]
            published = whole(parquet.ParquetFile(file).read(columns))
        places = pc.index_in(_id_and_code(records), _id_and_code(published))
        confidence = published["confidence"].take(places)
    added = {
        "confidence": confidence.fill_null(0),
        "was_auto": pc.match_substring(records["ref"], "/A"),
        "model": pa.repeat(manifest["model"] if manifest else "", len(records)),
        "target": pa.repeat(manifest["target_accuracy"] if manifest else 0.0, len(records)),
        "edition": pa.repeat("", len(records)),
    }
    return pa.table(with_columns(records, **added))


def _id_and_code(batch: pa.RecordBatch) -> pa.Array:
    return pc.binary_join_element_wise(batch["id"].fill_null(""), batch["predicted"], "\0")
