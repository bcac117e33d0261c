"""Actions for `argparse`, whose own keep an option's last value and drop the others in silence."""

import argparse
from typing import Any


class OneValue(argparse.Action):
    """Stores an option's value, and refuses a different second one."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        """Take one occurrence of the option."""
        if getattr(namespace, self.dest) not in (None, value):
            parser.error(f"{option_string} takes one value, but is given more than once. Keep one")
        setattr(namespace, self.dest, value)


class OnOrOff(argparse.BooleanOptionalAction):
    """Stores `--name` or `--no-name`, and refuses both together."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: Any = None) -> None:
        """Take one occurrence of the option."""
        earlier = getattr(namespace, self.dest)
        super().__call__(parser, namespace, value, option_string)
        if earlier not in (None, getattr(namespace, self.dest)):
            parser.error(f"{' and '.join(self.option_strings)} are both given. Keep one")
