"""Feed a reader damaged files, under a cap on memory and on the time for each.

    python scripts/fuzz.py delimited --seconds 600

A file may be read or refused with a message. Anything else, such as a traceback, a hang or a
crash, ends the run with a status other than 0, and the file is left in the folder that it names.
"""

import argparse
import faulthandler
import json
import logging
import random
import resource
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path
from unittest import mock

from genreconf.errors import UserError
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.inputs.tables.lines import Lines
from genreconf.settings import Settings

Case = Callable[[random.Random, Path], None]
"""Writes one damaged input into a folder, and uses it."""

MOST_MEMORY = 4 << 30
MOST_SECONDS = 60  # For one file.

ROWS = [
    {"id": 1, "text": "nurse, ward", "code": "0110", "w": "1,5"},
    {"id": 2, "text": 'Köchin "a"\nb\\', "code": "110", "w": 2.5},
    {"id": 3, "text": None, "code": -4, "w": "1.000"},
]
DELIMITED = [
    'id,text,code,w\n1,"nurse, ward",0110,1.5\n2,"Köchin ""a""\nb",110,2\n3,,-4,1e3\n',
    'Title\r\n\r\nid;text;code;w;\r\n1;nurse;0110;1,5;\r\n2;"a\r\nb";110;1.000;\r\n',
    'id\ttext\tcode\tw\n1\t"\t1\t1\n2\tbig\t2\t1\n3\t12"\t3\t1\n',
    'sep=|\rtext|code|w|predicted\r"a \\"b\\" \\\\"|1|1|\'=1\r',
    'id, text, code, w\n1, "a, b", 1, 1\n',
    'text\nnurse\n\n"a\nb"\n',
]
JSON = ["".join(json.dumps(row) + "\n" for row in ROWS), json.dumps(ROWS, indent=1)]
JSON += ['{"id": 1, "text": "a", "code": "1", "w": "2", "other": [{"a": null}]}\n' * 3]
TOKENS = [
    *(mark.encode() for mark in "\"',;\t|\r\n\\ \0[]{}:-.\ufeff\u00a0\u2028"),
    *(b'""', b'\\"', b"\r\n", b"sep=", b"\xff\xfe", b"\xc3", b"\\ud800", b"\\u0000", b'{"a":'),
    *(b"null", b"NaN", b"1e999", b"9" * 30, b"id", b"text", b"_rejected", b"_image", b'",x,"\n'),
]


def mutated(content: bytes, generator: random.Random) -> bytes:
    """A few insertions, deletions and repeats. Some are long, to find work that grows too fast."""
    for _ in range(generator.randint(1, 6)):
        start = generator.randint(0, len(content))
        end = start + generator.choice([0, 0, 1, 3, 40])
        piece = generator.choice(
            [generator.choice(TOKENS), generator.randbytes(1), content[start:end], b""]
        )
        (times,) = generator.choices([1, 2, 7, 300, 50_000], weights=[800, 100, 80, 19, 1])
        content = content[:start] + piece * times + content[end:]
    return content


def table_case(samples: list[str], names: list[str]) -> Case:
    """Reads a mutated sample, in blocks of any size."""

    def case(generator: random.Random, folder: Path) -> None:
        sample, path = generator.choice(samples), folder / generator.choice(names)
        encoding = generator.choice(["utf-8"] * 9 + ["utf-16"])
        path.write_bytes(content := mutated(sample.encode(encoding), generator))
        columns = {"label": "code", "weight": generator.choice(["w", None])}
        settings = Settings.of({"inputs": [str(path)]} | (columns if "code" in sample else {}))
        block = generator.choice([5 + len(content) // 20, 1 << 22])
        with (
            mock.patch.object(Lines.__init__, "__defaults__", (block,)),
            open_collection(settings, columns_for(settings, "code" in sample)) as collection,
        ):
            for batch in collection.records.batches():
                batch.validate(full=True)

    return case


TARGETS: dict[str, Callable[[], Case]] = {
    "delimited": lambda: table_case(DELIMITED, ["t.csv", "t.tsv", "part-00000-c000.csv"]),
    "json": lambda: table_case(JSON, ["t.jsonl", "part-00000-c000.json"]),
}


def fuzz(case: Case, seconds: float, first_seed: int) -> Counter[str]:
    """How many files were read, and how many refused."""
    folder = Path(tempfile.mkdtemp(prefix="genreconf-fuzz-"))
    print(f"The file in use, and its seed, are in {folder}", flush=True)
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    for seed in count(first_seed):
        (folder / "seed").write_text(str(seed))
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        try:
            case(random.Random(seed), folder)
            outcomes["read"] += 1
        except UserError:
            outcomes["refused"] += 1
        faulthandler.cancel_dump_traceback_later()
        shutil.rmtree(folder)
        if time.monotonic() > deadline:
            break
        folder.mkdir()
    return outcomes


def main() -> None:
    """The command."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="of the first file")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    outcomes = fuzz(TARGETS[arguments.target](), arguments.seconds, arguments.seed)
    print(f"{outcomes['read']:,} files were read and {outcomes['refused']:,} refused.")


if __name__ == "__main__":
    main()
