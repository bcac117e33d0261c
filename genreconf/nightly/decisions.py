"""What follows from the log: which decisions stand, and which records need a person again.

A record's decision stands if all its valid entries agree. If they do not, or if none is left, the
record is *reopened*: it goes on the next review sheet. What is entered there is a ruling, which
replaces the entries that the sheet showed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.nightly.codes import UNCONFIRMED, Codes, Meaning
from genreconf.nightly.intake import MOST_PROBLEMS
from genreconf.nightly.layout import EARLIER
from genreconf.nightly.log import Log, firsts, greatest_by

DISPUTED, WITHDRAWN = "disputed", "withdrawn"
UNDECIDED = "(undecided)"
ROWS_TO_CONFIRM = 3  # A new class is confirmed by this many rows of a sheet, or by a second sheet.


@dataclass(frozen=True)
class Decisions:
    """The log's entries, read under one day's codes. Each array has a value for each entry.

    Attributes:
        meanings: What the distinct entries mean, and `meaning` the place of each among them.
    """

    log: Log
    codes: Codes
    meanings: list[Meaning]
    meaning: Array

    @classmethod
    def of(cls, log: Log, codes: Codes) -> "Decisions":
        """Read the entries. Each distinct one is read once."""
        entries = log.entries
        keys = _keys_of(entries, "entered", "edition")
        _, first, meaning = np.unique(keys, return_index=True, return_inverse=True)
        distinct = entries.select(["entered", "edition"]).take(first).to_pylist()

        def read(codes: Codes) -> list[Meaning]:
            return [
                codes.meaning(one["entered"], one["edition"])
                if one["entered"]
                else Meaning(reason=WITHDRAWN)
                for one in distinct
            ]

        meanings = read(codes)
        if confirmed := _confirmed(entries, meanings, meaning):
            codes = replace(codes, confirmed=confirmed)
            meanings = read(codes)
        return cls(log, codes, meanings, meaning)

    @cached_property
    def standing(self) -> pa.RecordBatch:
        """The first entry for each record whose decision stands, with `label`, by rising key."""
        rows = np.flatnonzero(self._counts & self._stands)
        return self._entries.take(rows[firsts(self._keys[rows])])

    @cached_property
    def reopened(self) -> pa.RecordBatch:
        """The records that go back to review, with a `reason`, `suggestions` and `EARLIER`.

        A cleared audit or correction reopens nothing: the model's answer holds again.
        """
        was_for_review = _has(self._entries["ref"], "/R")
        is_open = ~self._stands & self._any(self._is_filled | was_for_review)
        by_key = self._group(is_open)
        reasons, suggestions, earlier = [], [], []
        for rows in by_key:
            live = [self.meanings[self.meaning[row]] for row in rows if self._is_live[row]]
            is_disputed = len({one.code for one in live} - {""}) > 1
            reasons.append(DISPUTED if is_disputed else live[-1].reason if live else WITHDRAWN)
            suggestions.append(sorted({code for one in live for code in one.options}))
            entered = {self._entries["entered"][row].as_py() for row in rows}
            earlier.append("; ".join(sorted(entered - {""})))
        return (
            self._entries.take(pa.array([rows[-1] for rows in by_key], pa.int64()))
            .append_column("reason", pa.array(reasons, pa.string()))
            .append_column("suggestions", pa.array(suggestions, pa.list_(pa.string())))
            .append_column(EARLIER, pa.array(earlier, pa.string()))
        )

    def lessons(self) -> pa.RecordBatch:
        """The standing decisions to learn from, with a `lesson` key that covers the code too.

        One row of a review sheet is one judgement, however many equal records it stood for.
        """
        rows = self.standing
        classes = filter(self.codes.is_class, pc.unique(rows["label"]).to_pylist())
        rows = rows.filter(pc.is_in(rows["label"], pa.array(classes, pa.string())))
        by_row = pc.if_else(pc.equal(rows["ref"], ""), rows["id"], rows["ref"])
        judgements = combine_keys([verbatim_keys(by_row), Fields(rows).exact_keys()])
        keys = combine_keys([judgements, verbatim_keys(rows["label"])])
        return rows.append_column("lesson", pa.array(keys)).take(firsts(judgements))

    def audits(self) -> pa.RecordBatch:
        """A row for each audited record, with `date`, `label` and `right`, oldest night first.

        Anything but the machine's code is an error: so is an entry that is no code, and a
        disagreement between auditors, until it is corrected or ruled on.
        """
        rows = np.flatnonzero(_has(self._entries["ref"], "/A") & self._is_filled)
        audits = self._entries.take(rows)
        ruled = pc.index_in(audits["key"], self.standing["key"])
        own = pc.if_else(self._counts[rows], audits["label"], None)
        label = pc.coalesce(own, self.standing["label"].take(ruled), UNDECIDED)
        named = pa.array([one.named for one in self.meanings], pa.string()).take(self.meaning[rows])
        # An entry whose code has been retired since is still compared as it was given.
        is_same = np.asarray(pc.equal(named, audits["predicted"])) & self._is_live[rows]
        right = is_same | self._stand_for(label, audits)
        audits = audits.drop_columns("label").append_column("label", label)
        audits = audits.append_column("right", pa.array(right))
        audits = audits.append_column("date", pc.utf8_slice_codeunits(audits["ref"], 0, 10))
        audits = audits.sort_by([("date", "ascending"), ("right", "ascending")])
        return audits.take(np.sort(firsts(_keys_of(audits, "date", "model", "id", "key"))))

    def agreement(self) -> dict[str, int]:
        """How many rows were coded in more than one sheet, and on how many all agreed."""
        is_first_hand = self._is_valid & ~_has(self._entries["ref"], "^$") & (self._overrules < 0)
        entries = self._entries.filter(is_first_hand)
        records = _keys_of(entries, "id", "key")
        # A row is coded twice if it is in two copies of a sheet, or twice in one.
        copy = pc.replace_substring_regex(entries["slot"], "^.*#", "")
        coders = combine_keys([verbatim_keys(entries["sheet"]), verbatim_keys(copy)])
        is_double = _differ(records, coders)
        differs = _differ(records, verbatim_keys(entries["label"]))
        rows = np.flatnonzero(is_double)[firsts(records[is_double])]
        rows = rows[firsts(verbatim_keys(entries["ref"])[rows])]
        return {"rows": len(rows), "agreed": int((~differs[rows]).sum())}

    def problems(self, present: Collection[str]) -> list[str]:
        """What is wrong in the files that are `present`, and why records were reopened."""
        readings = self.log.readings
        unread = (one for name in present for one in readings.get(name, {}).get("problems", ()))
        return list(dict.fromkeys([*unread, *self._unusable(present), *self._disputes()]))

    def _unusable(self, present: Collection[str]) -> Iterator[str]:
        sheets = [one["sheet"] for name, one in self.log.readings.items() if name in present]
        is_present = np.asarray(pc.is_in(self._entries["sheet"], pa.array(sheets, pa.string())))
        rows = np.flatnonzero(self._is_live & ~self._is_valid & (is_present | ~self._stands))
        rows = np.sort(rows[firsts(_keys_of(self._entries, "sheet", "slot")[rows])])
        entries = self._entries.select(["sheet", "where", "entered"]).take(rows).to_pylist()
        listed = Counter[str]()
        for row, entry in zip(rows, entries, strict=True):
            listed[entry["sheet"]] += 1
            if listed[entry["sheet"]] <= MOST_PROBLEMS:
                advice = self.meanings[self.meaning[row]].advice
                yield f"{entry['where']}: {entry['entered']!r} {advice}"

    def _disputes(self) -> Iterator[str]:
        for rows in self._group(self._counts & ~self._stands)[:MOST_PROBLEMS]:
            entries = self._entries.select(["where", "label"]).take(rows).to_pylist()
            sides = {entry["label"]: entry["where"] for entry in entries}
            said = ", but ".join(f"{where} says {code}" for code, where in sides.items())
            yield f"{said}. The record is on the review sheet for a ruling."

    def _stand_for(self, labels: pa.Array, audits: pa.RecordBatch) -> Array:
        """Whether each label is, today, the code that the machine gave."""
        keys = combine_keys([verbatim_keys(labels), _keys_of(audits, "predicted", "edition")])
        _, first, distinct = np.unique(keys, return_index=True, return_inverse=True)
        given = labels, audits["predicted"], audits["edition"]
        columns = (column.take(first).to_pylist() for column in given)
        same = [
            label in self.codes.successors(predicted, edition)
            for label, predicted, edition in zip(*columns, strict=True)
        ]
        return np.array(same, bool)[distinct]

    def _group(self, where: Array) -> list[list[int]]:
        """The numbers of some entries, by record."""
        groups: dict[int, list[int]] = defaultdict(list)
        for row in np.flatnonzero(where).tolist():
            groups[self._keys[row]].append(row)
        return list(groups.values())

    def _any(self, flags: Array) -> Array:
        """Whether any entry of the same record has the flag."""
        return np.asarray(pc.is_in(self._keys, pa.array(self._keys[flags])))

    @cached_property
    def _entries(self) -> pa.RecordBatch:
        labels = pa.array([one.code for one in self.meanings], pa.string())
        return self.log.entries.append_column("label", labels.take(self.meaning))

    @cached_property
    def _keys(self) -> Array:
        return self._entries["key"].to_numpy()

    @cached_property
    def _overrules(self) -> Array:
        return self._entries["overrules"].fill_null(-1).to_numpy()

    @cached_property
    def _is_filled(self) -> Array:
        return np.asarray(pc.not_equal(self._entries["entered"], ""))

    @cached_property
    def _is_valid(self) -> Array:
        return np.asarray(pc.not_equal(self._entries["label"], ""))

    @cached_property
    def _is_live(self) -> Array:
        """Neither cleared, nor replaced by a ruling."""
        overruled = greatest_by(self._keys, np.where(self._is_filled, self._overrules, -1))
        return self._is_filled & (self._entries["position"].to_numpy() > overruled)

    @cached_property
    def _counts(self) -> Array:
        return self._is_live & self._is_valid

    @cached_property
    def _stands(self) -> Array:
        """Whether the entry's record has entries that count, and they agree."""
        differs = np.zeros(len(self._keys), bool)
        labels = verbatim_keys(self._entries["label"])
        differs[self._counts] = _differ(self._keys[self._counts], labels[self._counts])
        return self._any(self._counts) & ~self._any(differs)


def _confirmed(entries: pa.RecordBatch, meanings: list[Meaning], meaning: Array) -> set[str]:
    """The new classes that have been named often enough, each as it was first spelled."""
    is_new = np.array([one.reason == UNCONFIRMED for one in meanings], bool)[meaning]
    naming = entries.select(["sheet", "position", "slot"]).filter(is_new).to_pylist()
    spelling: dict[str, str] = {}
    sheets, rows = defaultdict(set), defaultdict(set)
    for entry, number in zip(naming, meaning[is_new], strict=True):
        name = spelling.setdefault(meanings[number].named.casefold(), meanings[number].named)
        sheets[name].add((entry["sheet"], entry["position"]))
        rows[name].add(entry["slot"])
    return {name for name in rows if len(sheets[name]) > 1 or len(rows[name]) >= ROWS_TO_CONFIRM}


def _keys_of(batch: pa.RecordBatch, *names: str) -> Array:
    columns = (batch[name] for name in names)
    return combine_keys(
        one.to_numpy() if one.type == pa.uint64() else verbatim_keys(one) for one in columns
    )


def _has(texts: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _differ(keys: Array, values: Array) -> Array:
    """For each row, whether the rows with its key have more than one value."""
    is_other = values.astype(np.int64) != greatest_by(keys, values)
    return np.asarray(pc.is_in(keys, pa.array(keys[is_other])))
