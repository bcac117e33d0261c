"""The words of a web page.

Kreuzberg drops text that stands outside a paragraph, and joins the words of HTML in mail, so the
standard library's parser does this.
"""

import re
from html.parser import HTMLParser

_UNSEEN = {"script", "style", "template", "title", "xml", "svg"}
_CELLS = {"td", "th"}
# Any other element starts a new line.
_INLINE = set(
    "a abbr b bdi bdo big cite code del dfn em font i ins kbd mark nobr q s samp small span "  # noqa: SIM905
    "strike strong sub sup time tt u var wbr".split()
)
_STEP = 1 << 18  # Characters that are parsed at a time.


def visible_text(html: str, enough: int) -> str:
    """What a browser would show. It stops soon after `enough` characters."""
    collector = _TextCollector()
    for start in range(0, len(html), _STEP):
        collector.feed(html[start : start + _STEP])
        if collector.characters > enough:
            break
    else:
        collector.close()
    lines = (" ".join(line.split()) for line in "".join(collector.pieces).split("\n"))
    return "\n".join(filter(None, lines))


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.characters = 0
        self._unseen: str | None = None  # The element whose end tag will show text again.
        self._is_preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "body":  # An element of the head may have been left open.
            self._unseen = None
        elif tag in _UNSEEN:
            self._unseen = self._unseen or tag
        self._is_preformatted |= tag == "pre"
        self._separate(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._unseen:
            self._unseen = None
        self._is_preformatted &= tag != "pre"
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(data if self._is_preformatted else re.sub(r"\s+", " ", data))
            self.characters += len("".join(data.split()))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Word writes `<![if ...]>`, and the parser fails on other such marks. Skip to the `>`."""
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def _separate(self, tag: str) -> None:
        if tag not in _INLINE and ":" not in tag:  # Word adds inline tags such as `st1:City`.
            self.pieces.append(" " if tag in _CELLS else "\n")
