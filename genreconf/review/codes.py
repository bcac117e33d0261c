"""What a person meant by what they typed, in tonight's edition of the classification."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from genreconf.coding.codebook import UNCODABLE, Codebook, Entry
from genreconf.coding.crosswalk import OLD, Crosswalk
from genreconf.coding.levels import Level
from genreconf.coding.parts import Template
from genreconf.errors import did_you_mean

INVALID, RETIRED, UNCONFIRMED = "invalid_decision", "retired_code", "unconfirmed_class"
WITHDRAWN = "withdrawn"

WITHDRAW = "withdraw"
_NEW_CLASS = re.compile(r"new\s*:\s*", re.IGNORECASE)

# A title has a word in it. After a code that is itself a word, one space does not set it off.
_TITLE = r"(?=.*[^\W\d_]{2})"
_BEFORE_TITLE = re.compile(rf"(\s+[-\u2013\u2014|]\s+|:\s+|\s\s+|\s\(){_TITLE}")
_AFTER_NUMBER = re.compile(rf"(?<=\d)([,;]?\s{_TITLE}|[-\u2013:](?=\D{{4,}}$))")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d.*|\d\d?[./-]\d\d?[./-]\d{2,4}|\d\d?[-. ]+[A-Z][a-z]{2}|[A-Z][a-z]{2}[- ]\d+"
)
_AS_TEXT = "Format the column as text, and type the code again."


class Meaning(NamedTuple):
    """The code that an entry stands for or, if there is none, the `reason` and what to do.

    `named` is the code as the entry gave it, and `options` are that code's successors. In a
    job with a level, `code` is cut to that level, and `whole` is the code before the cut.
    """

    code: str = ""
    named: str = ""
    options: tuple[str, ...] = ()
    reason: str = ""
    advice: str = ""
    whole: str = ""


@dataclass(frozen=True)
class Codes:
    """The codes that people may give on a day.

    Attributes:
        trained: The classes of the current model.
        has_no_list: Whether the job has no training set, index or code book. Then there is nothing
            to check a name against, and every name is a class.
        declared: New classes that people have named. Only a job without a code book has any.
        level: The level at which the job codes. A longer code is valid, and counts down to there.
    """

    trained: Collection[str]
    day: str
    book: Codebook | None
    parts: str | None
    crosswalk: Crosswalk | None
    has_no_list: bool = False
    declared: Collection[str] = ()
    level: Level | None = None

    @property
    def edition(self) -> str:
        """The version of the crosswalk in force."""
        return self.crosswalk.version if self.crosswalk else ""

    def successors(self, code: str, version: str) -> tuple[str, ...]:
        """The codes that stand today for one that was given under that version of a crosswalk.

        People type old codes from habit, so one that the new edition lacks is always converted.
        """
        return tuple(dict.fromkeys(map(self._cut, self._whole_successors(code, version))))

    def _cut(self, code: str) -> str:
        return self.level.cut(code) if self.level else code

    def _whole_successors(self, code: str, version: str) -> tuple[str, ...]:
        codes: tuple[str, ...] = (code,)
        if self.crosswalk and (
            code in self._only_old or self.crosswalk.edition_of("nights", codes, version) == OLD
        ):
            below = (old for old in self.crosswalk.pairs if self._cut(old) == code != old)
            olds = (self.level and list(below)) or [code]
            codes = tuple(new for old in olds for new in self.crosswalk.successors(old))
        current = (new for old in codes for new in self._book.successors(old, self.day))
        return tuple(dict.fromkeys(current))

    def meaning(self, entered: str, version: str) -> Meaning:
        """Read an entry that was typed under that version of a crosswalk, or under none."""
        if entered.casefold() == WITHDRAW and WITHDRAW not in self._by_folded:
            return Meaning(reason=WITHDRAWN)
        entered = _without_mark(entered)
        named = self.named(entered)
        if named not in self._known:
            return self._unknown(named)
        if named == entered and (twin := self._twin_of(named)):
            advice = f"may be {twin}, changed by a spreadsheet. {_AS_TEXT} If not, add its title."
            return Meaning(reason=INVALID, advice=advice)
        options = self.successors(named, version)
        if len(options) == 1 and options[0] in self._known:
            whole = self._whole_successors(named, version)
            return Meaning(options[0], named, options, whole=options[0] if whole[1:] else whole[0])
        choice = f"one of {', '.join(options)}" if options else "a current code"
        return Meaning("", named, options, RETIRED, f"is not in use on {self.day}. Give {choice}.")

    def named(self, entered: str) -> str:
        """An entry without the title that may follow its code, and spelled as the code is."""
        cuts = [*_BEFORE_TITLE.finditer(entered), *_AFTER_NUMBER.finditer(entered)]
        ends = sorted({len(entered), *(cut.start() for cut in cuts)}, reverse=True)
        for end in ends:
            start, rest = entered[:end], re.split(r"[\s,;/()]+", entered[end:])
            code = start if start in self._known else self._by_folded.get(start.casefold())
            has_rival = any(len(word) == len(start) and word in self._known for word in rest)
            if code and (not has_rival or entered.endswith(self._book.title(code) or "\0")):
                return code
        title = _BEFORE_TITLE.search(entered)
        start = entered[: title.start()] if title else entered
        return entered if start in self._known else start

    def declared_in(self, entries: pa.Array) -> list[str]:
        """The new classes that entries such as `new: Juggling` name, as they were first spelled."""
        names: dict[str, str] = {}
        for entered in () if self.book else entries.to_pylist():
            if self.has_no_list or _NEW_CLASS.match(entered):
                meaning = self.meaning(entered, self.edition)
                if meaning.reason == UNCONFIRMED:
                    names.setdefault(meaning.named.casefold(), meaning.named)
        return list(names.values())

    def is_class(self, code: str) -> bool:
        """Whether a model can learn a valid code. A code above the job's level is no class."""
        return code == UNCODABLE or code in self._classes

    def is_above_level(self, code: str) -> bool:
        """Whether a code is valid, but shorter than those that the job gives."""
        return code in self._valid and not self.is_class(code)

    def _unknown(self, name: str) -> Meaning:
        if _DATE.fullmatch(name):
            advice = f"looks like a date that a spreadsheet made of a code. {_AS_TEXT}"
        elif twin := self._twin_of(name):
            advice = f"may be {twin}, changed by a spreadsheet. {_AS_TEXT}"
        elif not re.search(r"\w", name):
            advice = f"is no code. Type a code, or {UNCODABLE}."
        elif self.book:
            hint = self._hint(name)
            advice = f"is not in the code book.{hint} Correct it, or add the code to the book."
        else:
            hint = self._hint(name)
            advice = f"is no known class.{hint} To add a class, type its name after 'new:'."
            return Meaning(named=name, reason=UNCONFIRMED, advice=advice)
        return Meaning(reason=INVALID, advice=advice)

    def _hint(self, name: str) -> str:
        """Suggest a class for a misspelled word. Numbers get none: near ones need not be alike."""
        if re.search(r"\d", name):
            return ""
        starting_alike = self._by_start.get(name[0].casefold(), ())
        return did_you_mean(
            name, (code for code in starting_alike if abs(len(code) - len(name)) < 3)
        )

    def _twin_of(self, name: str) -> str | None:
        """The longer class that is the same number: 0110 for 110, or 10.10 for 10.1."""
        twin = None if name in self._classes else self._by_number.get(_number(name))
        return twin if twin and (len(twin) > len(name) or name not in self._known) else None

    @cached_property
    def _only_old(self) -> set[str]:
        """The codes under `from` that the new edition lacks."""
        return self.crosswalk.only_old if self.crosswalk else set()

    @cached_property
    def _labels(self) -> set[str]:
        new_codes = self.crosswalk.new_codes if self.crosswalk else ()
        return {*self.trained, *self.declared, *new_codes} - self._only_old

    @cached_property
    def _book(self) -> Codebook:
        return self.book or Codebook({code: (Entry(""),) for code in self._labels})

    @cached_property
    def _template(self) -> Template | None:
        return Template(self.parts) if self.parts else None

    @cached_property
    def _classes(self) -> set[str]:
        classes = self._book.classes(self._labels, self._template)
        return self.level.heads(classes) if self.level else set(classes)

    @cached_property
    def _valid(self) -> set[str]:
        valid = self._book.valid_codes(self.day, self._template)
        return self.level.heads(valid) if self.level else valid

    @cached_property
    def _known(self) -> set[str]:
        return {*self._valid, *self._book.entries, *self._only_old}

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {code.casefold(): code for code in sorted(self._known)}

    @cached_property
    def _by_start(self) -> dict[str, list[str]]:
        starts = defaultdict(list)
        for code in self._valid:
            starts[code[:1].casefold()].append(code)
        return starts

    @cached_property
    def _by_number(self) -> dict[float | None, str]:
        return {_number(code): code for code in sorted(self._classes) if _NUMBER.fullmatch(code)}


def _without_mark(entered: str) -> str:
    mark = _NEW_CLASS.match(entered)
    return entered[mark.end() :] if mark else entered


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
