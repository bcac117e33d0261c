"""Whether a PDF's text layer is the document's text, and not a stamp, a notice or nonsense."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

STAMP_LETTERS = 300  # A stamp or a notice is seldom longer.

_SAMPLE = 1500  # Characters.
_FILLER = re.compile(r"[\s._\-]+")  # Tables and forms are full of these.
# These are half or more of the Latin letters in any of Europe's languages, and 31% of the alphabet.
_COMMON, _FEWEST_COMMON = "aeinorst", 0.42


def is_nonsense(text: str) -> bool:
    """Whether it is what a font without a map to Unicode gives: signs, or shuffled letters."""
    signs = Counter(_FILLER.sub("", unicodedata.normalize("NFKD", text[:_SAMPLE])).lower())
    written = sum(count for sign, count in signs.items() if unicodedata.category(sign)[0] in "LMN")
    if written < signs.total() / 2:
        return True
    letters = sum(count for sign, count in signs.items() if sign.isalpha())
    latin = sum(count for sign, count in signs.items() if "a" <= sign <= "z")
    common = sum(signs[letter] for letter in _COMMON)
    return latin > max(0.9 * letters, 100) and common < _FEWEST_COMMON * latin


def is_ample(texts: Sequence[str]) -> bool:
    """Whether pages have more text than a cover in front and a stamp on each could give."""
    if len(texts) < 2:
        return False
    samples = (re.sub(r"\d", "", text[:_SAMPLE]) for text in texts[1:])  # Stamps count pages.
    lines = Counter(line for sample in samples for line in set(sample.splitlines()))
    unrepeated = "\n".join(line for line, pages in lines.items() if pages == 1)
    return len(unrepeated) > STAMP_LETTERS and not is_nonsense(unrepeated)
