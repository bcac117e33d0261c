"""What follows from the log: which decisions stand, and which records need a person again.

A record's decision stands if all its valid entries agree. If they do not, if none is left, or if a
lone auditor contradicts a firm answer of the model, the record is *reopened*: it goes on the next
review sheet. What is entered there is a ruling, which replaces the entries that the sheet showed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import Column, Numbers, equals
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.review.codes import RETIRED, WITHDRAWN, Codes, Meaning
from genreconf.review.intake import last_reading
from genreconf.review.log import Entry, Log, first_rows, greatest_by
from genreconf.review.returned_sheet import MOST_PROBLEMS
from genreconf.review.sheets import ReviewRow

DISPUTED = "disputed"
UNDECIDED = "(undecided)"


class Decision(Entry):
    """An entry, with the code that it stands for today."""

    label = Column(pa.string(), "")  # Empty if it stands for none.
    whole_label = Column(pa.string(), "")  # The same before it was cut to the job's level.
    agrees_with_model = Numbers(pa.bool_())  # With its answer when the sheet was written.


@dataclass(frozen=True)
class Decisions:
    """The log's entries, read under one day's codes.

    Attributes:
        meanings: What the distinct entries mean.
        meaning_numbers: For each entry, the place of its meaning among them.
    """

    log: Log
    codes: Codes
    meanings: list[Meaning]
    meaning_numbers: Array

    @classmethod
    def of(cls, log: Log, codes: Codes) -> "Decisions":
        """Read the entries. Each distinct one is read once."""
        keys = _keys_of(log.entries.entered, log.entries.edition)
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        distinct = log.entries.take(first)
        codes = replace(codes, declared=codes.declared_in(log.entries.take(np.sort(first)).entered))
        meanings = map(codes.meaning, distinct.entered.to_pylist(), distinct.edition.to_pylist())
        return cls(log, codes, list(meanings), numbers)

    @cached_property
    def standing(self) -> Decision:
        """The first entry for each record whose decision stands, by rising key."""
        rows = np.flatnonzero(self._counts & self._stands)
        return self._entries.take(rows[first_rows(self._keys[rows])])

    @cached_property
    def reopened(self) -> ReviewRow:
        """The records that go back to review, each as a row on which to rule.

        A withdrawn audit or correction reopens nothing: the model's answer holds again.
        """
        is_open = ~self._stands & self._any(self._is_live | self._entries.is_review)
        by_record = self._by_record(is_open)
        reasons, suggestions, earlier = [], [], []
        for rows in by_record:
            live = [self._meaning(row) for row in rows if self._is_live[row]]
            answers = {self._entries.predicted[row].as_py() for row in rows if self._contests[row]}
            is_disputed = bool(answers) or len({meaning.code for meaning in live} - {""}) > 1
            reasons.append(DISPUTED if is_disputed else live[-1].reason if live else WITHDRAWN)
            suggestions.append(sorted(answers.union(*(meaning.options for meaning in live))))
            typed = (row for row in rows if self._meaning(row).reason != WITHDRAWN)
            earlier.append(
                "; ".join(
                    sorted(answers.union(self._entries.entered[row].as_py() for row in typed))
                )
            )
        last_entries = self._entries.take(np.array([rows[-1] for rows in by_record], np.int64))
        described = {
            ReviewRow.review_reason: reasons,
            ReviewRow.suggestions: suggestions,
            ReviewRow.earlier: earlier,
            ReviewRow.overrules: self.log.position,
            ReviewRow.is_audit: False,
            ReviewRow.is_firm: False,
        }
        return ReviewRow(last_entries.batch).with_columns(described)

    @cached_property
    def audits(self) -> Decision:
        """One entry for each audited record, oldest first, with the label that counts for it.

        Until a ruling, that is the auditor's code. It is empty, and so an error, if the entry is
        no code or if auditors disagree. An audit whose code has been split says nothing, and
        nor does one from a time when the job coded at a higher level.
        """
        rows = np.flatnonzero(self._entries.is_audit & ~self._has_reason(WITHDRAWN))
        rows = rows[self._any(self._is_live & ~self._has_reason(RETIRED))[rows]]
        answers = self._entries.predicted.take(rows)
        higher = filter(self.codes.is_above_level, answers.unique().to_pylist())
        rows = rows[~np.asarray(pc.is_in(answers, pa.array(higher, pa.string())))]
        rows = np.sort(rows[first_rows(self._keys[rows])])
        counted = np.flatnonzero(self._counts & ~self._any(self._differs))
        labels = self._entries.label.take(counted).take(
            pc.index_in(pa.array(self._keys[rows]), pa.array(self._keys[counted]))
        )
        audits = self._entries.take(rows).with_columns({Decision.label: labels})
        return audits.with_columns({Decision.agrees_with_model: self._agree_with_model(audits)})

    @cached_property
    def reviewed_twins(self) -> Array:
        """The keys of the audits that would have been reviewed by now, had nobody audited them."""
        return np.asarray(self._entries.audit_twins.flatten())

    def agreement(self) -> dict[str, int]:
        """How many rows were coded in more than one sheet, and on how many all agreed."""
        entries = self._entries
        entries = entries.take(self._is_valid & ~equals(entries.ref, "") & (entries.overrules < 0))
        # A row is coded twice if it is in two copies of a sheet, or twice in one.
        copies = pc.replace_substring_regex(entries.slot, "^.*#", "")
        is_double = _differ(entries.key, _keys_of(entries.sheet, copies))
        differs = _differ(entries.key, verbatim_keys(entries.label))
        rows = np.flatnonzero(is_double)[first_rows(entries.key[is_double])]
        return {"rows": len(rows), "agreed": int((~differs[rows]).sum())}

    def problems(self, present: Collection[str]) -> list[str]:
        """What is wrong in the files that are `present`, and which entries disagree.

        A problem names its row and never what was typed there, which may be about a person.
        """
        readings = [last_reading(self.log, name) for name in present]
        unread = (problem for reading in readings for problem in reading.get("problems", ()))
        sheets = [reading["sheet"] for reading in readings if reading]
        return list(dict.fromkeys([*unread, *self._unusable(sheets), *self._disputes()]))

    def _unusable(self, sheets: list[str]) -> Iterator[str]:
        entries, listed = self._entries, Counter[str]()
        is_unusable = self._is_live & ~self._is_valid
        is_present = np.asarray(pc.is_in(entries.sheet, pa.array(sheets, pa.string())))
        for row in np.flatnonzero(is_unusable & (is_present | ~self._stands)).tolist():
            listed[sheet := entries.sheet[row].as_py()] += 1
            if listed[sheet] <= MOST_PROBLEMS:
                yield f"{entries.where[row].as_py()}: the decision {self._meaning(row).advice}"

    def _disputes(self) -> Iterator[str]:
        for rows in self._by_record(self._counts & self._any(self._differs))[:MOST_PROBLEMS]:
            entries = self._entries.take(np.array(rows))
            sides = dict(zip(entries.label.to_pylist(), entries.where.to_pylist(), strict=True))
            said = ", but ".join(f"{where} says {code}" for code, where in sides.items())
            yield f"{said}. The record is on the review sheet for a ruling."

    def _agree_with_model(self, audits: Decision) -> Array:
        """Whether each label is, today, the code that the model gave when the sheet was written."""
        columns = audits.label, audits.predicted, audits.edition
        _, first, numbers = np.unique(_keys_of(*columns), return_index=True, return_inverse=True)
        distinct = zip(*(column.take(first).to_pylist() for column in columns), strict=True)
        same = [
            bool(label and predicted) and label in self.codes.successors(predicted, edition)
            for label, predicted, edition in distinct
        ]
        return np.array(same, bool)[numbers]

    def _meaning(self, row: int) -> Meaning:
        return self.meanings[self.meaning_numbers[row]]

    def _has_reason(self, reason: str) -> Array:
        matches = [meaning.reason == reason for meaning in self.meanings]
        return np.array(matches, bool)[self.meaning_numbers]

    def _by_record(self, where: Array) -> list[list[int]]:
        """The numbers of the entries in a mask, grouped by their record."""
        groups: dict[int, list[int]] = defaultdict(list)
        for row in np.flatnonzero(where).tolist():
            groups[self._keys[row]].append(row)
        return list(groups.values())

    def _any(self, flags: Array) -> Array:
        """For each entry, whether any entry of the same record has the flag."""
        return np.asarray(pc.is_in(self._keys, pa.array(self._keys[flags])))

    @cached_property
    def _entries(self) -> Decision:
        entries = self.log.entries
        labels = pa.array([meaning.code for meaning in self.meanings], pa.string())
        whole = pa.array([meaning.whole for meaning in self.meanings], pa.string())
        return Decision(entries.batch).with_columns(
            {
                Decision.label: labels.take(self.meaning_numbers),
                Decision.whole_label: whole.take(self.meaning_numbers),
                Decision.covers_until: greatest_by(entries.key, entries.covers_until),
            }
        )

    @cached_property
    def _keys(self) -> Array:
        return self.log.entries.key

    @cached_property
    def _is_valid(self) -> Array:
        return ~equals(self._entries.label, "")

    @cached_property
    def _is_live(self) -> Array:
        """Whether an entry has been neither withdrawn, nor replaced by a ruling."""
        entries, withdraws = self._entries, self._has_reason(WITHDRAWN)
        overruled = greatest_by(
            self._keys, np.where(withdraws, entries.position, entries.overrules)
        )
        return ~withdraws & (entries.position > overruled)

    @cached_property
    def _counts(self) -> Array:
        return self._is_live & self._is_valid

    @cached_property
    def _differs(self) -> Array:
        """Whether an entry counts, and another that counts gives its record another code."""
        differs, labels = np.zeros(len(self._keys), bool), verbatim_keys(self._entries.label)
        differs[self._counts] = _differ(self._keys[self._counts], labels[self._counts])
        return differs

    @cached_property
    def _contests(self) -> Array:
        """Whether an entry is an audit that alone contradicts a firm answer of the model."""
        _, records = np.unique(self._keys, return_inverse=True)
        is_alone = np.bincount(records, self._counts)[records] == 1
        contests = self._counts & is_alone & self._entries.is_audit & self._entries.is_firm
        contests[contests] = ~self._agree_with_model(self._entries.take(contests))
        return contests

    @cached_property
    def _stands(self) -> Array:
        """Whether the entry's record has a decision that stands."""
        return self._any(self._counts) & ~self._any(self._differs | self._contests)


def _keys_of(*columns: pa.Array) -> Array:
    return combine_keys(map(verbatim_keys, columns))


def _differ(keys: Array, values: Array) -> Array:
    """For each row, whether the rows with its key have more than one value."""
    is_other = values.astype(np.int64) != greatest_by(keys, values)
    return np.asarray(pc.is_in(keys, pa.array(keys[is_other])))
