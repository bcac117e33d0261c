"""The form of an alarm, which a manifest holds as one string."""

from typing import NamedTuple

_BEFORE_ADVICE = " What to do: "


class Alarm(NamedTuple):
    """A title without a colon, sentences on what was seen, and sentences on what to do."""

    title: str
    finding: str
    advice: str = ""

    @classmethod
    def parse(cls, text: str) -> "Alarm":
        """The parts of an alarm. Those of earlier releases have no advice, and some no title."""
        text, advice = text.rsplit(_BEFORE_ADVICE, 1) if _BEFORE_ADVICE in text else (text, "")
        title, _, finding = text.partition(": ")
        return cls(title, finding, advice)

    @property
    def text(self) -> str:
        """As the manifest holds it, and the command prints it."""
        return f"{self.title}: {self.finding}{_BEFORE_ADVICE}{self.advice}"

    @property
    def is_missed_target(self) -> bool:
        """Whether it comes from audits, and not from a change in the records."""
        return self.title.endswith(" is missed")
