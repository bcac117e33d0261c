"""Undo what web forms and exports do to texts: mojibake, HTML entities and tags.

Clean texts cost a quick scan of their bytes. Only the spans that look damaged go further.
"""

import html
import re
from typing import Final

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, places_of, utf8_buffers
from genreconf.features.spans import Utf8, rewritten
from genreconf.kernels import helper, kernel

# Only known names count as tags: `<refused>` is an answer.
_TAG: Final = r"</?(?:{})(?:\s+[\w:-]+\s*=[^<>]*|\s*/?)>"
_INLINE: Final = "a|b|big|em|font|i|mark|small|span|strong|sub|sup|u|wbr"
_BLOCK: Final = "body|br|div|h[1-6]|hr|html|img|li|ol|p|table|tbody|td|th|tr|ul"
_ANY_TAG: Final = re.compile(_TAG.format(f"({_INLINE})|{_BLOCK}"), re.IGNORECASE)
_ENTITY: Final = re.compile(r"&(?:amp;)?#?\w{1,8};")  # Two exports make `&amp;auml;` of `ä`.
_LONGEST_NAME: Final = 8

_AMPERSAND: Final = ord("&")
_SEMICOLON: Final = ord(";")
_LESS_THAN: Final = ord("<")
_GREATER_THAN: Final = ord(">")
_ACCENTED: Final = 0xC3  # The first byte of the letters from À to ÿ.


def _byte_set(members: bytes) -> Array:
    return np.isin(np.arange(256), list(members))


_IN_NAME: Final = np.array([bytes([byte]).isalnum() for byte in range(256)])
_STARTS_NAME: Final = _IN_NAME | _byte_set(b"/#")
_ENDS_TAG_NAME: Final = _byte_set(b"> /\t\r\n")
# In UTF-8 that was read as Latin-1 or Windows-1252, an accented letter is followed by a sign such
# as ¤, œ or €. These are the first bytes of those signs.
_STARTS_SIGN: Final = _byte_set(b"\xc2\xc5\xc6\xcb\xe2")
_SIGN: Final = "[\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]"
_MOJIBAKE: Final = re.compile(f"[\xc2-\xdf]{_SIGN}|[\xe0-\xf4]{_SIGN}{{2}}")


def repair(texts: pa.Array) -> pa.Array:
    """The texts as their writers saw them. A null is an empty text."""
    utf8 = Utf8(*utf8_buffers(texts))
    for first_byte, find_spans, repair_span in (
        (_ACCENTED, _garbled_texts, _decode_again),
        (_AMPERSAND, _entities, _unescape),
        (_LESS_THAN, _tags, _without_tags),
    ):
        positions = places_of(utf8.data, first_byte, first_byte)
        utf8 = rewritten(utf8, find_spans(*utf8, positions), repair_span)
    return utf8.array()


def _decode_again(text: str) -> str:
    if not _MOJIBAKE.search(text):  # Czech áš is valid, and ftfy would take long to say so.
        return text
    import ftfy  # Slow to import, and seldom needed.

    return ftfy.fix_encoding(text)


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(html.unescape(entity[0])), text)


def _without_tags(text: str) -> str:
    """Remove tags. An inline tag such as `<b>` leaves nothing, and `<br>` leaves a space."""
    return _ANY_TAG.sub(lambda tag: "" if tag[1] else " ", text)


@kernel
def _garbled_texts(data: Array, offsets: Array, positions: Array) -> Array:
    """The spans of the whole texts in which a sign follows an accented letter."""
    spans, span_count, row, end = np.empty((len(positions), 2), np.int64), 0, 0, 0
    for position in positions:
        if position >= end and position + 2 < len(data) and _STARTS_SIGN[data[position + 2]]:
            while offsets[row + 1] <= position:
                row += 1
            if position + 2 < offsets[row + 1]:
                end = offsets[row + 1]
                spans[span_count, 0], spans[span_count, 1] = offsets[row], end
                span_count += 1
    return spans[:span_count]


@kernel
def _entities(data: Array, offsets: Array, positions: Array) -> Array:
    """The spans from an ampersand to the semicolon after its name, or after a second name."""
    spans, span_count, row, end = np.empty((len(positions), 2), np.int64), 0, 0, 0
    for position in positions:
        if position >= end:
            while offsets[row + 1] <= position:
                row += 1
            end = position + 1
            for _ in range(2):
                name_end = _name_end(data, end, offsets[row + 1])
                if name_end < offsets[row + 1] and data[name_end] == _SEMICOLON:
                    end = name_end + 1
            if end > position + 1:
                spans[span_count, 0], spans[span_count, 1] = position, end
                span_count += 1
    return spans[:span_count]


@kernel
def _tags(data: Array, offsets: Array, positions: Array) -> Array:
    """The spans in angle brackets that start with a short name."""
    spans, span_count, row = np.empty((len(positions), 2), np.int64), 0, 0
    for position in positions:
        while offsets[row + 1] <= position:
            row += 1
        stop = offsets[row + 1]
        end = _name_end(data, position + 1, stop)
        if end < stop and _ENDS_TAG_NAME[data[end]]:
            while end < stop and data[end] != _LESS_THAN and data[end] != _GREATER_THAN:
                end += 1
            if end < stop and data[end] == _GREATER_THAN:
                spans[span_count, 0], spans[span_count, 1] = position, end + 1
                span_count += 1
    return spans[:span_count]


@helper
def _name_end(data: Array, start: int, stop: int) -> int:
    """The end of the short tag or entity name at `start`, or `stop` if there is no name."""
    if start >= stop or not _STARTS_NAME[data[start]]:
        return stop
    end = start + 1
    while end < min(stop, start + _LONGEST_NAME) and _IN_NAME[data[end]]:
        end += 1
    return end
