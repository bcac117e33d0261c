"""Read a crosswalk from any table, and refuse a row that could be misread."""

import re
from collections.abc import Sequence

from genreconf.coding.codebook import UNCODABLE, Codebook
from genreconf.coding.crosswalk import Crosswalk
from genreconf.coding.parts import Template
from genreconf.errors import UserError
from genreconf.inputs.code_cells import CodeCells, has_digit
from genreconf.inputs.editions import Statements
from genreconf.inputs.small_tables import FIRST_ROW, read_whole
from genreconf.inputs.tables.base import REJECTED, ColumnRequest, normalised_name
from genreconf.settings import Settings

_OPTION = "--crosswalk-columns"
_LAST_POSITION = 99  # A greater number, such as 2010, is a name.
_SECOND = " (the second)"  # Tells the new column from the old one if both have the same name.
_AS_ABOVE = "Repeat the old code in every row of a split. Put wholly new codes first."
_WITHDRAWN = "Leave the cell empty if the old code is withdrawn."


class _TwoColumns(ColumnRequest):
    """The old and the new column, each by its name or by its position from 1 to 99."""

    def count_in(self, header: Sequence[str]) -> int:
        """Positions name nothing, so among rows of headings the one that says "code" is taken."""
        headings = [header[index] for index in self._positions(header).values()]
        say_code = len(headings) == 2 and all(re.search(r"(?i)\bcode\b", text) for text in headings)
        return self._by_name(header).count_in(self._with_second(header)) + 2 * say_code

    def find(self, header: Sequence[str], source: object) -> dict[str, int]:
        named, positions = self._with_second(header), self._positions(header)
        for name in self.required.keys() - positions:
            same = [
                index
                for index, cell in enumerate(named, 1)
                if normalised_name(cell) == normalised_name(name)
            ]
            if len(same) > 1 and named.count(name) != 1:
                raise UserError(
                    f"{source} has {len(same)} columns named {name!r}. Give the old and the new "
                    f"column by position, as in {_OPTION} {same[0]},{same[1]}."
                )
        indices = self._by_name(header).find(named, source) | positions
        headings = [header[index] for index in positions.values()]
        if headings and all(re.fullmatch(r"[A-Z]?[\d\W]*\d[A-Z]?", text) for text in headings):
            raise UserError(
                f"{source} starts with {' and '.join(headings)}, which may be codes. Put a header "
                f"above the first pair, or give the columns' names with {_OPTION}."
            )
        return indices

    def _positions(self, header: Sequence[str]) -> dict[str, int]:
        last = min(len(header), _LAST_POSITION)
        numbers = {name: int(name) for name in self.required if name.isdecimal()}
        return {name: number - 1 for name, number in numbers.items() if 1 <= number <= last}

    def _by_name(self, header: Sequence[str]) -> ColumnRequest:
        positions = self._positions(header)
        return ColumnRequest({name: _OPTION for name in self.required if name not in positions})

    def _with_second(self, header: Sequence[str]) -> list[str]:
        old, new = [*self.required, ""][:2]
        same = [
            index
            for index, cell in enumerate(header)
            if normalised_name(cell) == normalised_name(old)
        ]
        second = same[1] if new == old + _SECOND and len(same) == 2 else None
        return [new if index == second else cell for index, cell in enumerate(header)]


def read_crosswalk(settings: Settings, codebook: Codebook | None) -> Crosswalk:
    """The settings' crosswalk. Its new codes must be in the code book, if there is one."""
    rows = _read_rows(settings)
    cells = CodeCells(
        (code for _, old, new in rows for code in (old, new)), codebook.entries if codebook else ()
    )
    are_numbered = 2 * sum(has_digit(new) for *_, new in rows) >= sum(bool(new) for *_, new in rows)
    pairs: dict[str, set[str]] = {}
    new_codes = {new for *_, new in rows if new}
    for where, old, new in rows:
        if not old and not pairs:  # Nothing is above it, so it is a code without a predecessor.
            continue
        if not old:
            raise UserError(f"{where}: {new!r} has no old code beside it. {_AS_ABOVE}")
        if fault := cells.fault(old, _AS_ABOVE) or cells.fault(new, _WITHDRAWN):
            raise UserError(f"{where}: {fault} If it is a code, give a --codebook that lists it.")
        if new not in ("", UNCODABLE):
            _check_new_code(where, new, codebook, are_numbered)
        successors = pairs.setdefault(old, set())
        successors.add(new)
        if "" in successors and len(successors) > 1:
            raise UserError(
                f"{where}: {old} has a new code in one row, and none in another. Fill in the "
                "empty cell, or delete its row."
            )
    if not pairs:
        raise UserError(f"The crosswalk {settings.crosswalk} has no codes. Check the file.")
    return Crosswalk(
        {old: tuple(sorted(pairs[old] - {""})) for old in sorted(pairs)},
        frozenset(new_codes) | _current_classes(codebook, new_codes, settings),
        Statements(settings).by_name(),
    )


def _read_rows(settings: Settings) -> list[tuple[str, str, str]]:
    """Each row's location for messages, its old code and its new code."""
    names = [name.strip() for name in settings.crosswalk_columns.split(",")]
    if len(names) != 2 or not all(names):
        raise UserError(
            f"{_OPTION} is {settings.crosswalk_columns!r}. Give the old and the new column, as in "
            "from,to or 1,3."
        )
    old, new = names[0], names[1] + _SECOND * (names[0] == names[1])
    wanted = _TwoColumns(dict.fromkeys((old, new), _OPTION), (), settings.encoding)
    rows = []
    for number, row in enumerate(
        read_whole(str(settings.crosswalk), wanted, settings.frames).to_pylist(), FIRST_ROW
    ):
        where = f"{settings.crosswalk}, row {number:,}"
        if row[REJECTED]:
            raise UserError(f"{where} cannot be read: {row[REJECTED]}. Correct that row.")
        if row[old] or row[new]:
            rows.append((where, row[old], row[new]))
    return rows


def _check_new_code(where: str, code: str, codebook: Codebook | None, are_numbered: bool) -> None:
    if codebook and code not in codebook.entries:
        raise UserError(
            f"{where}: {code!r} is not in the code book. Give the new edition's --codebook, "
            "and keep codes as text in a spreadsheet."
        )
    is_remark = not has_digit(code) or re.search(r"\s\W*[^\W\d]{3}|[*?]", code)
    if not codebook and are_numbered and is_remark:
        raise UserError(
            f"{where}: {code!r} does not look like the other codes. Give the code alone. "
            f"{_WITHDRAWN} If it is a code, give a --codebook that lists it."
        )


def _current_classes(
    codebook: Codebook | None, new_codes: set[str], settings: Settings
) -> frozenset[str]:
    """The book's codes that are in use, without its higher levels."""
    if codebook is None:
        return frozenset()
    classes = codebook.classes(new_codes, Template(settings.parts) if settings.parts else None)
    return frozenset(code for code in classes if not codebook.is_retired(code, settings.day))
