"""Read rules from any table, and refuse the faulty ones by row."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.codebook import UNCODABLE, Codebook
from genreconf.coding.crosswalk import NEW
from genreconf.coding.current_codes import CurrentCodes
from genreconf.coding.levels import Level
from genreconf.coding.rules import REVIEW, Rules
from genreconf.errors import UserError
from genreconf.inputs.codebook import crosswalk_of
from genreconf.inputs.rule_faults import Fault, doubtful_conditions, faulty_cells, format_faults
from genreconf.inputs.small_tables import FIRST_ROW, read_whole
from genreconf.inputs.tables.base import REJECTED, ColumnRequest, normalised_name
from genreconf.records import Record
from genreconf.settings import Settings

log = logging.getLogger(__name__)

_NOTE = "#"  # A column whose name starts with this holds notes, and is ignored.


class _EveryColumn(ColumnRequest):
    """Also requests every other column of the header, under its normalised name."""

    def find(self, header: Sequence[str], source: object) -> dict[str, int]:
        names = {
            name for name in map(normalised_name, header) if name and not name.startswith(_NOTE)
        }
        others = tuple(sorted(names - {*self.required, REJECTED}))
        return ColumnRequest(self.required, others, self.encoding).find(header, source)


def with_conditions(names: dict[str, str], settings: Settings) -> dict[str, str]:
    """Column names by role, where the conditions of the settings' rules replace a model's."""
    if not settings.rules:
        return names
    others = {role: name for role, name in names.items() if role not in Record.conditions}
    return others | Record.conditions.numbered(_conditions(_read(settings)))


def rules_of(settings: Settings, codes: CurrentCodes, stored: Rules | None = None) -> Rules | None:
    """The settings' rules, or else a model's, checked and with their codes brought up to date."""
    if not settings.rules:
        if stored is None:
            return None
        source = "The model's rules are out of date. Correct their file, and give it with --rules"
        return _checked(stored, codes, source, [], codes.edition)
    table = _read(settings)
    conditions = _conditions(table)
    cells = {name: table[name].combine_chunks() for name in ("text", "code", REJECTED, *conditions)}
    kept = np.flatnonzero(np.any([pc.not_equal(column, "") for column in cells.values()], axis=0))
    if not len(kept):
        return None
    texts, given, unreadable, *others = (column.take(kept) for column in cells.values())
    lower = pc.utf8_lower(given)
    given = pc.if_else(pc.is_in(lower, pa.array([REVIEW, UNCODABLE])), lower, given)
    rules = Rules(kept + FIRST_ROW, texts, given, dict(zip(conditions, others, strict=True)))
    source = f"{settings.rules} has faulty rules. Correct these rows"
    edition = codes.crosswalk.edition_of("rules", given.to_pylist()) if codes.crosswalk else NEW
    rules = _checked(rules, codes, source, faulty_cells(rules, unreadable), edition)
    if warnings := doubtful_conditions(rules):
        log.warning(
            "Rules in %s that may never match:\n%s", settings.rules, format_faults(rules, warnings)
        )
    about = f", with conditions on {', '.join(conditions)}" if conditions else ""
    log.info("Read %s rules%s", f"{len(kept):,}", about)
    return rules


def rules_for_training(
    settings: Settings, labels: Collection[str], codebook: Codebook | None
) -> Rules | None:
    """The settings' rules, checked against the codes that a model of these new labels will have."""
    crosswalk = crosswalk_of(settings)
    level = Level.of(settings.parts, settings.level)
    codes = CurrentCodes(
        sorted(labels), settings.day, codebook, settings.parts, crosswalk, level=level
    )
    return rules_of(settings, codes)


def _read(settings: Settings) -> pa.Table:
    wanted = _EveryColumn(dict.fromkeys(("text", "code"), "--rules"), (), settings.encoding)
    return read_whole(str(settings.rules), wanted, settings.frames)


def _conditions(table: pa.Table) -> list[str]:
    others = sorted(set(table.column_names) - {"text", "code", REJECTED})
    return [name for name in others if pc.any(pc.not_equal(table[name], "")).as_py()]


def _checked(
    rules: Rules, codes: CurrentCodes, source: str, faults: list[Fault], edition: str
) -> Rules:
    encoded = rules.codes.dictionary_encode()
    given, numbers = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    successors = [(code,) if code == REVIEW else codes.of_rule(code, edition) for code in given]
    is_invalid = np.array([len(new) != 1 for new in successors])
    faults = faults + [
        (rule, _why_invalid(given[numbers[rule]], successors[numbers[rule]], codes))
        for rule in np.flatnonzero(is_invalid[numbers])
    ]
    if not faults:
        rules = replace(rules, codes=pa.array([new[0] for new in successors]).take(numbers))
        faults = [
            (rule, f"it gives {rules.codes[rule]}, but row {rules.rows[earlier]:,} gives "
             f"{rules.codes[earlier]} for the same text and conditions.")
            for rule, earlier in rules.conflicts()
        ]  # fmt: skip
    if faults:
        raise UserError(f"{source}:\n{format_faults(rules, faults)}")
    return rules


def _why_invalid(code: str, successors: Collection[str], codes: CurrentCodes) -> str:
    if not code:
        return f"it has no code. Give one, or {UNCODABLE}, or {REVIEW}."
    if successors:
        return f"{code} was split into {', '.join(successors)}. Give one of them, or {REVIEW}."
    if codes.book is None:
        return f"{code!r} is not among the model's codes. A new code needs a --codebook."
    return f"{code!r} is not a valid code on {codes.day}. In a spreadsheet, keep codes as text."
