"""What people have decided: taken in from filled-in sheets, checked, and kept."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.coding.decision import identity_keys
from genreconf.errors import UserError
from genreconf.features.fields import Fields, content_columns
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.inputs.files import open_table
from genreconf.inputs.tables.base import REJECTED, Wanted
from genreconf.locations import Location
from genreconf.nightly.home import FORMAT, VERSION, Home, check_version, read_table
from genreconf.nightly.sheets import RECORDS
from genreconf.storage import tables

_REF = re.compile(r"(\d{4}-\d\d-\d\d/[0-9a-f]{8})/[RA]\d+")
_NOTES = b"genreconf"
_STORE = "decisions.parquet"


@dataclass(frozen=True)
class Rules:
    """What a sheet is checked against. `version` changes whenever the valid codes do."""

    codes: Collection[str]
    version: str
    columns: dict[str, str]
    encoding: str


@dataclass(frozen=True)
class Decisions:
    """A row for each decided record, oldest first, and what is known of each sheet by its name.

    A row has `id`, the content, `label`, `ref`, the machine's `predicted`, and `key`. `ref` ends
    in A and a number for an audit, and in R for a review. Rows of a plain table of corrections
    have neither `ref` nor `predicted`.
    """

    rows: pa.RecordBatch
    sheets: dict[str, dict[str, Any]]

    @classmethod
    def load(cls, home: Home, empty: pa.RecordBatch) -> "Decisions":
        """The stored decisions. `empty` is a batch of records, for its columns."""
        fields = [empty.schema.field(name) for name in ("id", *content_columns(empty.schema))]
        texts = [(name, pa.string()) for name in ("label", "ref", "predicted")]
        schema = pa.schema([*fields, *texts, ("key", pa.uint64())])
        if not (home.place / _STORE).exists():
            return cls(whole(schema.empty_table()), {})
        table = read_table(home.place / _STORE)
        notes = json.loads((table.schema.metadata or {}).get(_NOTES, "{}"))
        check_version(notes, home.place / _STORE)
        return cls(whole(table.replace_schema_metadata()), notes["sheets"])

    def take_in(self, home: Home, stamps: dict[Location, str], rules: Rules) -> "Decisions":
        """Read the sheets that are new or changed, in the order given, and store the result."""
        sheets, pieces = {}, [pa.table(self.rows)]
        for place, stamp in stamps.items():
            known = self.sheets.get(str(place), {})
            if known.get("stamp") != stamp or (
                known["problems"] and known["rules"] != rules.version
            ):
                problems: list[str] = []
                pieces += _read_sheet(place, home, rules, self.rows.schema, problems)
                known = {"stamp": stamp, "rules": rules.version, "problems": problems}
            sheets[str(place)] = known
        if sheets == self.sheets:
            return self
        rows = whole(pa.concat_tables(pieces))
        # A later decision on the same row of a sheet replaces the earlier one.
        same = combine_keys([rows["key"].to_numpy(), verbatim_keys(rows["ref"])])
        rows = rows.take(np.sort(_last_of_each(same)))
        notes = json.dumps({"format": FORMAT, "version": VERSION, "sheets": sheets})
        tables.write_file(home.place / _STORE, [rows.replace_schema_metadata({_NOTES: notes})])
        return Decisions(rows, sheets)

    @property
    def problems(self) -> list[str]:
        """The rows that were not taken in, of the sheets that are still there."""
        return [problem for sheet in self.sheets.values() for problem in sheet["problems"]]

    def standing(self) -> pa.RecordBatch:
        """The latest decision on each record, by rising key."""
        return self.rows.take(_last_of_each(self.rows["key"].to_numpy()))

    def lessons(self) -> pa.RecordBatch:
        """The standing decisions to learn from, with a `lesson` key that covers the code too.

        One row of a review sheet is one judgement, however many equal records it stood for.
        """
        rows = self.standing()
        by_row = pc.if_else(pc.equal(rows["ref"], ""), rows["id"], rows["ref"])
        judgements = combine_keys([verbatim_keys(by_row), Fields(rows).exact_keys()])
        keys = combine_keys([judgements, verbatim_keys(rows["label"])])
        return rows.append_column("lesson", pa.array(keys)).take(_last_of_each(judgements))

    def audits(self) -> pa.RecordBatch:
        """The audited records, oldest night first."""
        audits = self.rows.filter(pc.match_substring(self.rows["ref"], "/A"))
        return audits.take(pc.sort_indices(audits["ref"]))


def _last_of_each(keys: Array) -> Array:
    return len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]


def _read_sheet(
    place: Location, home: Home, rules: Rules, schema: pa.Schema, problems: list[str]
) -> list[pa.Table]:
    """A sheet's sound decisions. Whatever is wrong with it is added to `problems`."""
    by_run: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    plain = []
    try:
        for number, row in enumerate(_rows(place, rules), start=2):
            where, ref = f"{place.name}, row {number}", (row.get("ref") or "").strip()
            decision = (row.get("decision") or row.get(rules.columns["label"]) or "").strip()
            # A suggestion may be copied with its title.
            code = decision if decision in rules.codes else decision.partition("  ")[0]
            if row[REJECTED]:
                problems.append(f"{where}: the row cannot be read ({row[REJECTED]}).")
            elif not decision:
                continue
            elif code not in rules.codes:
                problems.append(
                    f"{where}: {decision!r} is not a valid code. If a spreadsheet changed it, "
                    "format the column as text and type it again."
                )
            elif run := _REF.fullmatch(ref):
                by_run[run[1]][ref] = code, where
            elif "ref" in row:
                problems.append(f"{where}: {ref!r} is not a ref of ours. Restore it.")
            else:
                own = {role: row.get(name) for role, name in rules.columns.items()}
                plain.append(
                    own | {"id": own["id"] or "", "label": code, "ref": "", "predicted": ""}
                )
    except UserError as error:
        problems.append(str(error))
        return []
    found = [pa.Table.from_pylist(plain, schema)]
    found += [_resolve(home, run, decided, problems) for run, decided in by_run.items()]
    columns = schema.names[:-1]
    batches = [whole(table.select(columns)) for table in found if len(table)]
    return [
        pa.table(one.append_column("key", pa.array(identity_keys(one)))).cast(schema)
        for one in batches
    ]


def _rows(place: Location, rules: Rules) -> Iterator[dict[str, Any]]:
    """The rows of one of our sheets or, failing that, of a table with the training's columns."""
    try:
        pieces = open_table(place, Wanted({"ref": "", "decision": ""}, (), rules.encoding))
    except UserError as first:
        names = rules.columns
        needed = {name: "" for role, name in names.items() if role not in ("id", "image")}
        try:
            pieces = open_table(place, Wanted(needed, (names["id"],), rules.encoding))
        except UserError as second:
            if str(first) == str(second):
                raise
            raise UserError(
                f"{place} needs the columns 'ref' and 'decision' of a review or audit sheet, or "
                f"else {', '.join(map(repr, needed))}."
            ) from None
    return (row for piece in pieces for batch in piece.batches() for row in batch.to_pylist())


def _resolve(
    home: Home, run: str, decided: dict[str, tuple[str, str]], problems: list[str]
) -> pa.Table:
    """The records behind the decided rows of one run's sheets."""
    place, refs = home.run_folder(run) / RECORDS, pa.array(decided)
    records = read_table(place) if place.exists() else pa.table({"ref": refs[:0]})
    records = records.filter(pc.is_in(records["ref"], refs))
    found = set(records["ref"].to_pylist())
    problems += [
        f"{where}: no run has {ref!r}." for ref, (_, where) in decided.items() if ref not in found
    ]
    codes = pa.array([code for code, _ in decided.values()])
    return records.append_column("label", codes.take(pc.index_in(records["ref"], refs)))
