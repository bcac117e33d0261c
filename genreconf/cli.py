"""The command line. Commands are imported only once the arguments are known to be good."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from genreconf import __version__
from genreconf.commands.arguments import OneValue, OnOrOff
from genreconf.commands.option_groups import option_groups
from genreconf.config import read_config
from genreconf.errors import StoreError, UserError, did_you_mean, exit_status_of
from genreconf.settings import GRID, OPTIONS, Settings, flag

log = logging.getLogger("genreconf")

_FLAGS_ONLY = "config", "status_file"  # They act before a config file is read.


class Command(NamedTuple):
    """A command is the function of its name in `module`, whose `summary` is then printed.

    `common` names the options that its help lists first.
    """

    module: str
    help: str
    example: str
    common: str = ""


COMMANDS = {
    "train": Command(
        "train",
        "Fit a model, and say how accurate it is and how much it will code automatically.",
        "coded.csv --label code --model model",
        "inputs model label text target_accuracy codebook parts",
    ),
    "predict": Command(
        "predict",
        "Code records: one output row for each, with a confidence and a status.",
        "new.csv --model model --out coded.csv",
        "inputs model out keep target_accuracy",
    ),
    "evaluate": Command(
        "evaluate",
        "Cross-validate classifiers, or test a --model, and analyse their confusion.",
        "coded.csv --label code --learner bayes,neighbours --weighting tf,tfidf --out results",
        "inputs out model label text target_accuracy learner",
    ),
    "confusion": Command(
        "confusion",
        "Work out belief and error impact from any classifier's predictions or counts.",
        "answers.csv --label code --predicted guess --out results",
        "inputs out label predicted",
    ),
    "featurise": Command(
        "featurise",
        "Parse a collection once, into a folder that the other commands take as INPUT.",
        "archive --out parsed",
        "inputs out",
    ),
    "nightly": Command(
        "nightly",
        "Take in decisions, code the night's records, write sheets, audit, retrain and publish.",
        "--config nightly.toml",
        "date again",
    ),
    "export": Command(
        "export",
        "Join a nightly job's results with later decisions, and estimate the totals.",
        "--config nightly.toml --out final",
        "out from_ to by level weight",
    ),
    "models": Command("registry", "List a nightly job's models.", "--config nightly.toml"),
    "rollback": Command(
        "registry",
        "Make a nightly job's earlier model current.",
        "--config nightly.toml",
        "to",
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def main(arguments: Sequence[str] | None = None, engine: str | None = None) -> int:
    """Run a command and return its exit status. `engine` replaces the default one."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A scheduler may give us a locale of ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return _run_with_status_file(sys.argv[1:] if arguments is None else arguments, engine)
    except (UserError, StoreError, OSError) as error:
        log.error("genreconf: %s", error)
        return exit_status_of(error)
    except KeyboardInterrupt:
        return 1
    finally:
        log.removeHandler(handler)


def _run_with_status_file(arguments: Sequence[str], engine: str | None) -> int:
    """Read `--status-file` first, so that the file also records a mistake in other options."""
    parser = _Parser(prog="genreconf", add_help=False, allow_abbrev=False)
    parser.add_argument("--status-file", action=OneValue)
    status_file = parser.parse_known_args(arguments)[0].status_file
    if not status_file:
        return _run(arguments, engine)[0]
    from genreconf.status_file import recording

    with recording(status_file) as status:
        exit_status, status.message = _run(arguments, engine)
        status.exit_status = exit_status
    return exit_status


def _run(arguments: Sequence[str], engine: str | None) -> tuple[int, str]:
    """The exit status, and the summary that was printed."""
    parsed, unknown = _parser().parse_known_args(arguments)
    given = {name: value for name, value in vars(parsed).items() if value not in (None, [])}
    name, config = given.pop("command"), given.pop("config", None)
    status_file = given.pop("status_file", None)
    for word in unknown:
        if word.startswith("-"):
            hint = did_you_mean(word.partition("=")[0], map(flag, [*OPTIONS, *_FLAGS_ONLY]))
            raise UserError(f"{word} is not an option.{hint} See genreconf {name} --help.")
        given.setdefault("inputs", []).append(word)
    for option in given:
        if name not in OPTIONS[option].commands:
            log.warning("%s has no effect on %s", flag(option), name)
    configured = read_config(config) if config else {}
    if name == "nightly":  # Its `out` is under [nightly], since commands share the file.
        configured.pop("out", None)
    settings = Settings.of({"engine": engine} | configured | given)
    module = import_module(f"genreconf.commands.{COMMANDS[name].module}")
    from genreconf.engines.choice import one_session

    has_engine = name in OPTIONS["engine"].commands
    with one_session(name, settings, status_file) if has_engine else nullcontext():
        result = getattr(module, name)(settings)
    summary = "\n".join(module.summary(result, settings))
    print(summary)
    return getattr(result, "exit_status", 0), summary


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="genreconf",
        description="Classify records and documents, and say how far each answer can be trusted.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"genreconf {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(
            name,
            help=command.help,
            description=command.help,
            usage=f"genreconf {name} {command.example} [options]",
            epilog="Defaults are in brackets.",
            add_help=False,
            allow_abbrev=False,
        )
        _add_options(subparser, name)
    return parser


def _add_options(parser: argparse.ArgumentParser, command: str) -> None:
    """Every command takes every option, but its help shows only those that have an effect."""
    groups = []
    for heading, names in option_groups(COMMANDS[command].common.split()):
        groups.append(group := parser.add_argument_group(heading))
        for name in names:
            if name == "inputs":
                group.add_argument(name, **_argument(name, command))
            else:
                group.add_argument(flag(name), dest=name, **_argument(name, command))
    for group, name, text in (
        (groups[0], "--config", "a TOML file of options; flags win"),
        (groups[-1], "--status-file", "write how the job ended, as JSON, for a scheduler"),
    ):
        group.add_argument(name, action=OneValue, metavar="FILE", help=text)
    groups[-1].add_argument("-h", "--help", action="help", help="show this help")


def _argument(name: str, command: str) -> dict[str, Any]:
    option, default = OPTIONS[name], getattr(Settings, name)
    text = f"{', '.join(option.choices)}: {option.help}" if option.choices else option.help
    if name in GRID and command == "evaluate":
        text += "; a comma list makes a grid"
    if default not in (None, ()) and option.kind is not bool:
        text += f" ({default})"
    described = {"help": text if command in option.commands else argparse.SUPPRESS}
    if option.kind is bool:
        return described | {"action": OnOrOff}
    if option.kind is list or (name, command) == ("model", "evaluate"):
        repeats = {"nargs": "*"} if name == "inputs" else {"action": "append"}
        return described | repeats | {"metavar": option.metavar}
    return described | {"action": OneValue, "type": option.kind, "metavar": option.metavar}
