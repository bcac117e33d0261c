"""Find denials that training never saw, such as `not a nurse`, `ex-nurse` or `kein Koch`.

The learners weigh words one by one, so they code `not a nurse` as they code `nurse`. As in NegEx
(Chapman and others, 2001), a listed cue denies the few words after it. What we add is that a denial
is known if a training record denies the same word with the same cue, as in `non-ferrous`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.features import terms
from genreconf.features.fields import Fields
from genreconf.features.keys import EMPTY, extend
from genreconf.features.spelling import normalise
from genreconf.kernels import helper, kernel
from genreconf.tally import look_up, numbered_slots

CLAUSE_SCOPE = 6  # Words, enough for "no longer working as a staff nurse".

# These cues deny the next word.
_WORD_CUES = """
    non, ex, former, retired,
    ehemalig, ehemalige, ehemaliger, ehem, pensionierte, pensionierter,
    voormalig, voormalige, ancien, ancienne, retraité, retraitée, jubilado, jubilada,
    бывший, бывшая
"""
# These cues deny the next `CLAUSE_SCOPE` words.
_CLAUSE_CUES = """
    not, no, never, neither, nor, cannot, formerly, previously, used to,
    isn't, aren't, wasn't, weren't, ain't, don't, doesn't, didn't, haven't, hasn't, can't,
    isnt, arent, wasnt, werent, aint, dont, doesnt, didnt, havent, hasnt,
    kein, keine, keinen, keinem, keiner, nicht, nie, niemals, weder, ehemals, früher,
    geen, niet, nooit, pas, jamais, nunca, não, inte, ikke, aldrig, aldri,
    не, değil, değilim, ليس, لست, نیستم, 不是
"""


@dataclass(frozen=True)
class Cues:
    """The phrases that deny what follows them.

    Attributes:
        words: The keys of each cue's words, and then zeros.
        scopes: How many words each cue denies.
    """

    words: Array  # (cues, most words)
    scopes: Array  # (cues,)

    @classmethod
    def current(cls) -> "Cues":
        """The cues of new models."""
        of_words, of_clauses = _WORD_CUES.split(","), _CLAUSE_CUES.split(",")
        keys, starts = terms.words(normalise(pa.array(of_words + of_clauses)))
        lengths = np.diff(starts)
        words = np.zeros((len(lengths), lengths.max()), np.uint64)
        words[np.arange(lengths.max()) < lengths[:, None]] = keys
        return cls(words, np.repeat([1, CLAUSE_SCOPE], [len(of_words), len(of_clauses)]))

    def denials(self, texts: terms.Terms) -> tuple[Array, Array]:
        """For each denied word among the words of texts: its row, and a key of it and its cue."""
        places = np.flatnonzero(look_up(self._first_words, texts.keys))
        rows = np.searchsorted(texts.starts, places, side="right") - 1
        most = len(places) * int(self.scopes.max())
        return _denials(*texts, places, rows, self.words, self.scopes, most)

    @cached_property
    def _first_words(self) -> Array:
        return numbered_slots(np.unique(self.words[:, 0]))


@dataclass(frozen=True)
class KnownDenials:
    """The denials that training saw in one text field."""

    column: str
    cues: Cues
    keys: Array  # (denials,) rising

    def has_unknown(self, fields: Fields) -> Array:
        """Whether each record has a denial that is not among these."""
        rows, keys = self.cues.denials(fields.field(self.column).words)
        is_unknown = np.searchsorted(self.keys, keys) == np.searchsorted(self.keys, keys, "right")
        return np.bincount(rows[is_unknown], minlength=len(fields.batch)) > 0


@kernel
def _denials(
    words: Array, starts: Array, places: Array, rows: Array, cues: Array, scopes: Array, most: int
) -> tuple[Array, Array]:
    """A cue may start at each of the `places`. One that ends its text denies the word before it."""
    denying_rows, keys, end = np.empty(most, np.int64), np.empty(most, np.uint64), 0
    for number, at in enumerate(places):
        row = rows[number]
        for cue in range(len(cues)):
            length = _matched_length(cues[cue], words[at : starts[row + 1]])
            if length:
                denied = words[at + length : min(at + length + scopes[cue], starts[row + 1])]
                if len(denied) == 0:
                    denied = words[max(at - 1, starts[row]) :][:1]
                for word in denied:
                    denying_rows[end], keys[end] = row, extend(extend(EMPTY, words[at]), word)
                    end += 1
                break
    return denying_rows[:end], keys[:end]


@helper
def _matched_length(cue: Array, words: Array) -> int:
    """The number of the cue's words if `words` starts with them, and otherwise 0."""
    length = 0
    while length < len(cue) and cue[length]:
        if length == len(words) or words[length] != cue[length]:
            return 0
        length += 1
    return length
