"""Undo what web forms and exports do to texts: mojibake, HTML entities and tags.

Clean texts cost a quick scan of their bytes. Only those that look damaged go further.
"""

import html
import re
from collections.abc import Callable
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers
from genreconf.kernels import kernel

# Only known names count as tags: `<refused>` is an answer.
_TAG: Final = r"</?(?:{})(?:\s+[\w:-]+\s*=[^<>]*|\s*/?)>"
_INLINE: Final = "a|b|big|em|font|i|mark|small|span|strong|sub|sup|u|wbr"
_BLOCK: Final = "body|br|div|h[1-6]|hr|html|img|li|ol|p|table|tbody|td|th|tr|ul"
_ANY_TAG: Final = re.compile(_TAG.format(f"({_INLINE})|{_BLOCK}"), re.IGNORECASE)
_ENTITY: Final = re.compile(r"&(?:amp;)?#?\w{1,8};")  # Two exports make `&amp;auml;` of `ä`.
_LONGEST_NAME: Final = 8

_AMPERSAND: Final = ord("&")
_LESS_THAN: Final = ord("<")
_ACCENTED: Final = 0xC3  # The first byte of the letters from À to ÿ.


def _byte_set(members: bytes) -> Array:
    return np.isin(np.arange(256), list(members))


_IN_NAME: Final = np.array([bytes([byte]).isalnum() for byte in range(256)])
_ENDS_TAG_NAME: Final = _byte_set(b"> /\t\r\n")
_ENDS_ENTITY: Final = _byte_set(b";")
# In UTF-8 that was read as Latin-1 or Windows-1252, an accented letter is followed by a sign such
# as ¤, œ or €. These are the first bytes of those signs.
_STARTS_SIGN: Final = _byte_set(b"\xc2\xc5\xc6\xcb\xe2")
_SIGN: Final = "[\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]"
_MOJIBAKE: Final = re.compile(f"[\xc2-\xdf]{_SIGN}|[\xe0-\xf4]{_SIGN}{{2}}")


def repair(texts: pa.Array) -> pa.Array:
    """The texts as their writers saw them."""
    texts = _mended(texts, _ACCENTED, _STARTS_SIGN, _decode_again)
    texts = _mended(texts, _AMPERSAND, _ENDS_ENTITY, _unescape)
    return _mended(texts, _LESS_THAN, _ENDS_TAG_NAME, _without_tags)


def _mended(texts: pa.Array, first: int, follows: Array, mend: Callable[[str], str]) -> pa.Array:
    """The texts after mending each distinct one that `_suspects` finds."""
    data, offsets = utf8_buffers(texts)
    is_suspect = _suspects(data, offsets, np.flatnonzero(data == first), follows)
    if not is_suspect.any():
        return texts
    suspects = texts.filter(is_suspect).dictionary_encode()
    mended = pa.array(map(mend, suspects.dictionary.to_pylist()), texts.type)
    if mended.equals(suspects.dictionary):
        return texts
    return pc.replace_with_mask(texts, pa.array(is_suspect), mended.take(suspects.indices))


def _decode_again(text: str) -> str:
    if not _MOJIBAKE.search(text):  # Czech áš is sound, and ftfy would take long to say so.
        return text
    import ftfy  # Slow to import, and seldom needed.

    return ftfy.fix_encoding(text)


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(html.unescape(entity[0])), text)


def _without_tags(text: str) -> str:
    """A tag such as `<b>` may stand inside a word. One such as `<br>` parts two."""
    return _ANY_TAG.sub(lambda tag: "" if tag[1] else " ", text)


@kernel
def _suspects(data: Array, offsets: Array, places: Array, follows: Array) -> Array:
    """The texts in which one of the `follows` comes after the letter or name at some place."""
    is_suspect, row = np.zeros(len(offsets) - 1, np.bool_), 0
    for at in places:
        while offsets[row + 1] <= at:
            row += 1
        end, stop = at + 2, offsets[row + 1]  # Past a letter, or the `/` or `#` before a name.
        if data[at] != _ACCENTED:
            while end < min(stop, at + 1 + _LONGEST_NAME) and _IN_NAME[data[end]]:
                end += 1
        if end < stop and follows[data[end]]:
            is_suspect[row] = True
    return is_suspect
