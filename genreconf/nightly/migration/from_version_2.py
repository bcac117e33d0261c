"""Bring a home from version 2 to version 3.

Version 2 logged every record behind a decided row, and kept the text only of records on sheets. Its
published answers were final, so they become an export, which only a refutation can take back.
"""

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import whole
from genreconf.columns import Declared, Numbers, equals, stack
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.home import nights
from genreconf.home.exports import Export, ExportedRow, position_of_row, rows_place
from genreconf.home.folder import (
    Home,
    Json,
    check_version,
    day_of,
    files_of,
    position_of,
    read_json,
    read_table,
    write_json,
)
from genreconf.home.identity import record_keys
from genreconf.home.layout import KEPT, StoredRecord, with_keys
from genreconf.home.registry import Registry
from genreconf.home.row_groups import row_groups
from genreconf.nightly.inbox import RECORDS
from genreconf.nightly.migration import version_2
from genreconf.nightly.open_records import OpenRecord
from genreconf.prediction.columns import AUTO, PERSON, REJECTED, Prediction
from genreconf.records import Record, content_columns
from genreconf.review import log
from genreconf.review.codes import WITHDRAW
from genreconf.review.log import FOREVER, Entry, SheetRow, first_rows, greatest_by
from genreconf.storage import tables


class _Old(Entry):
    """An entry or a sheet's record, with the key that it had."""

    old_key = Numbers(pa.uint64())


def migrate(home: Home) -> None:
    """Convert the log, the sheets that may still come back, and the nights."""
    logged = _move_log(home)
    files = home.log(nights.LOG)
    for file in files:
        night = read_json(file)
        run = nights.run_in(night)
        places = (place for place in version_2.sheet_records(home, run) if place.exists())
        pieces = [read_table(part) for place in places for part in files_of(place)]
        on_sheets = _converted(stack([logged.batch.schema.empty_table().select(["key"]), *pieces]))
        if pieces:
            shown = _shown(on_sheets, verbatim_keys(on_sheets.ref))
            tables.write_file(home.sheet_rows(run), [shown.batch.drop_columns(_Old.old_key.name)])
        manifest = home.manifest(night["date"])
        trend = (manifest or {}).get("trend") or [{"backlog": night["counts"]["review"]}]
        night |= {"backlog": trend[-1]["backlog"], "backlog_by_date": {}, "exports_seen": ""}
        if manifest and nights.run_in(manifest) == run:
            night |= _move_night(home, night, _Old.concatenate([on_sheets, logged]))
        write_json(file, night)


def _move_log(home: Home) -> _Old:
    """Write the log with one entry for each row, and return its entries for all records."""
    files = [file for file in home.log(log.LOG, ".parquet") if not file.name.endswith(log.SUFFIX)]
    pieces, readings = [pa.schema({"key": pa.uint64()}).empty_table()], dict[str, Json]()
    for number, file in enumerate(files):
        table = read_table(file)
        notes = json.loads((table.schema.metadata or {}).get(log.NOTES, "{}"))
        check_version(notes, file)
        readings |= notes["readings"]
        if notes["files_seen"] == number:  # Then its empty rows overwrite no other run's entries.
            table = table.filter(table["key"].is_valid())
        logged = {Entry.logged_as: file.name, Entry.position: position_of(file)}
        pieces.append(pa.table(Entry(table).with_columns(logged).batch))
    entries = Entry(stack(pieces))
    slots = combine_keys([verbatim_keys(entries.sheet), verbatim_keys(entries.slot)])
    numbers = np.unique(entries.logged_as.to_pylist(), return_inverse=True)[1]
    is_current = (numbers == greatest_by(slots, numbers)) & np.asarray(
        entries.batch["key"].is_valid()
    )
    every = _converted(pa.table(entries.take(is_current).batch))
    if not files:
        return every

    # Without ids, a ruling must find the record that it is about by what that was known by.
    _, first, records = np.unique(every.old_key, return_index=True, return_inverse=True)
    shown = _shown(every.with_columns({Entry.key: every.key[first][records]}), slots[is_current])
    copies = pc.replace_substring_regex(shown.slot, "^.*#", "")
    new_slots = pc.binary_join_element_wise(pa.array(shown.key).cast(pa.string()), copies, "#")
    shown = shown.overwritten(equals(shown.ref, ""), {Entry.slot: new_slots})
    # A cleared cell took back only its own entry, so it is put before all others.
    shown = shown.overwritten(
        equals(shown.entered, ""), {Entry.entered: WITHDRAW, Entry.position: -1}
    )
    name = f"{position_of(files[-1]):08}_migrated"
    noted = {file: {name: reading | {"follows": ""}} for file, reading in readings.items()}
    log.write_file(home, name, Entry(shown.batch.drop_columns(_Old.old_key.name)), noted)
    return every


def _converted(table: pa.Table) -> _Old:
    """Records of version 2 with their new keys, and with what their `ref` used to imply."""
    rows = _Old(table)
    rows = rows.with_columns({_Old.old_key: rows.key, _Old.id: rows.id, _Old.ref: rows.ref})
    if not len(rows):
        return rows
    days = np.array([day_of(ref[:10]) if ref else 0 for ref in rows.ref.to_pylist()])
    has_id = (rows.old_key == version_2.identity_keys(rows.batch)) & ~equals(rows.id, "")
    is_review, is_audit = (np.asarray(pc.match_substring(rows.ref, mark)) for mark in ("/R", "/A"))
    described = {
        SheetRow.day: days,
        SheetRow.has_id: has_id,
        SheetRow.is_review: is_review,
        SheetRow.is_audit: is_audit,
        SheetRow.covers_until: np.where(has_id, days * is_review, FOREVER),
    }
    names = rows.batch.schema.names
    attributes = [
        *content_columns(rows.batch.schema.names),
        *(one for one in names if one.startswith(KEPT)),
    ]
    return _Old(with_keys(rows.with_columns(described), attributes).batch)


def _shown(rows: _Old, groups: np.ndarray) -> _Old:
    """Of each group's records, the one that the sheet showed: that with the lowest id."""
    order = np.asarray(pc.sort_indices(rows.id))
    return rows.take(np.sort(order[first_rows(groups[order])]))


def _move_night(home: Home, night: Json, known: _Old) -> Json:
    """Write a night's records and released answers, and return what its record gains."""
    date, run = night["date"], nights.run_in(night)
    if not (home.run_folder(date) / night["outputs"]["predictions"]).exists():
        return {}
    groups = row_groups(home, night, "predictions")
    first = Declared(whole(pa.Table.from_batches(groups[0].batches(["id"]))))
    ids = first.batch["id"].to_pylist()
    is_numbered = ids == [str(number + 1) for number in range(len(ids))]
    is_numbered &= not known.has_id[known.day == day_of(date)].any()
    known, undecided = known.take(first_rows(known.old_key)), Counter[str]()

    def converted() -> Iterator[tuple[StoredRecord, ExportedRow]]:
        row = 0
        for batch in (batch for group in groups for batch in group.batches()):
            records = _records(Prediction(batch), night, known, is_numbered)
            released = _released(Prediction(batch), records, position_of_row(day_of(date), row))
            undecided[date] += released.machine_code.filter(records.reason.is_null()).null_count
            yield records, released
            row += len(batch)

    name = f"{0:08}_{date}"
    tables.write_file(home.place / "runs" / run / RECORDS, (pair[0].batch for pair in converted()))
    undecided.clear()
    tables.write_file(rows_place(home, name), (pair[1].batch for pair in converted()))
    model, edition, target = (
        str(Registry.of(home).current),
        night["edition"],
        night["target_accuracy"],
    )
    Export(home, name, {date: run}, {date: undecided[date]}, model, edition, target, -1).record()
    outputs = night["outputs"] | {"records": f"{run.partition('/')[2]}/{RECORDS}"}
    return {"outputs": outputs, "numbered": is_numbered}


def _records(rows: Prediction, night: Json, known: _Old, is_numbered: bool) -> StoredRecord:
    """Published rows as records, with their content wherever a sheet or the log has it."""
    old_keys = rows.batch[version_2.KEY].view(pa.uint64())
    places = pc.index_in(old_keys, pa.array(known.old_key))
    lacks_text, matches = np.asarray(places.is_null()), _Old(known.batch.take(places))
    has_id = np.where(lacks_text, (np.asarray(old_keys) != 0) & (not is_numbered), matches.has_id)
    days = np.full(len(rows), day_of(night["date"]))
    dedup = np.where(lacks_text, np.asarray(old_keys), matches.dedup_key)
    content = [*content_columns(known.batch.schema.names), Record.link.name, Record.thumbnail.name]
    records = OpenRecord(matches.only([Entry.id.name, *content]).batch).with_columns(
        {
            OpenRecord.id: rows.id,
            OpenRecord.has_id: has_id,
            OpenRecord.day: days,
            OpenRecord.dedup_key: dedup,
            OpenRecord.key: record_keys(rows.id, dedup, has_id, days),
            OpenRecord.reason: pc.if_else(equals(rows.status, REJECTED), rows.reason, None),
            OpenRecord.lacks_text: lacks_text,
        }
    )
    stored = records.batch
    for name in night["keep"]:
        stored = stored.append_column(KEPT + name, rows.batch[name])
    return StoredRecord(stored)


def _released(rows: Prediction, records: StoredRecord, first: int) -> ExportedRow:
    """A person's code is in the log, unless it came from a non-answer that looked the same."""
    is_logged = equals(rows.decided_by, PERSON) & ~OpenRecord(records.batch).lacks_text
    values = {
        ExportedRow.position: np.arange(first, first + len(rows)),
        ExportedRow.key: records.key,
        ExportedRow.exported_code: None,
        ExportedRow.machine_code: pc.if_else(
            equals(rows.status, AUTO) & ~is_logged, rows.predicted, None
        ),
        ExportedRow.machine: rows.decided_by,
        ExportedRow.machine_confidence: rows.confidence,
        ExportedRow.machine_model: rows.model,
    }
    return ExportedRow.of(values)
