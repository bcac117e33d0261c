"""Feed a reader damaged files, under a cap on memory and on the time for each.

    python scripts/fuzz.py delimited --seconds 600

A file may be read or refused with a message. Anything else, such as a traceback, a hang or a
crash, ends the run with a status other than 0, and the file is left in the folder that it names.
For models, NUMBA_BOUNDSCHECK=1 with an empty NUMBA_CACHE_DIR also finds reads that go astray.
"""

import argparse
import atexit
import copy
import csv
import faulthandler
import json
import logging
import random
import resource
import runpy
import shutil
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from genreconf.commands.predict import predict
from genreconf.commands.train import train
from genreconf.errors import UserError
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.inputs.tables.lines import Lines
from genreconf.locations import Location
from genreconf.settings import Settings
from genreconf.storage import archive, models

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
    '"text"\n"a, b"\n"a\nb"\n',
    'id,text,code,w\nId,"Your\njob?",Code,W\n"{""ImportId"":""a""}",b,c,d\n1,nurse,0110,1\n',
]
JSON = ["".join(json.dumps(row) + "\n" for row in ROWS), json.dumps(ROWS, indent=1)]
JSON += ['{"id": 1, "text": "a", "code": "1", "w": "2", "other": [{"a": null}]}\n' * 3]
TOKENS = [
    *(mark.encode() for mark in "\"',;\t|\r\n\\ \0[]{}:-.\ufeff\u00a0\u2028"),
    *(b'""', b'\\"', b"\r\n", b"sep=", b"\xff\xfe", b"\xc3", b"\\ud800", b"\\u0000", b'{"a":'),
    *(b"null", b"NaN", b"1e999", b"9" * 30, b"id", b"text", b"_rejected", b"_image", b'",x,"\n'),
]

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored"
TRAININGS = [{"examples": True}, {"learner": "linear", "features": "chars+style"}]
NUMBERS = [0, 1, -1, 2, 255, 10**6, 2**31 - 1, -(2**31), 2**62, 1e30]
VALUES = [None, True, "", "(", "{a:9}", "words", "bayes", 0, -1.5, [], [[]], {}]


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


def model_case() -> Case:
    """Predicts with a model whose manifest or arrays were changed, under checksums that match."""
    sound = tempfile.mkdtemp(prefix="genreconf-fuzz-models-")
    atexit.register(shutil.rmtree, sound)
    folders = sorted(path.parent for path in STORED.glob("*/model.json"))
    example = runpy.run_path(str(ROOT / "examples" / "synthetic.py"))
    coded, texts = Path(sound, "coded.csv"), Path(sound, "new.csv")
    for path, size in (coded, 600), (texts, 40):
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [("id", "text", "label"), *example["records"](size, seed=size)]
            )
    for number, options in enumerate(TRAININGS):
        folders.append(Path(sound, str(number)))
        given = {"inputs": [str(coded)], "model": str(folders[-1]), "parts": example["PARTS"]}
        train(Settings.of(given | options))
    for stored in STORED.glob("*/model.json"):
        folders.append(Path(sound, stored.parent.name))
        models.save(models.load(Location.of(str(stored.parent))), Location.of(str(folders[-1])))

    def case(generator: random.Random, folder: Path) -> None:
        # Under a new name each time, since workers remember the shards that they have opened.
        model = shutil.copytree(generator.choice(folders), folder / str(generator.random()))
        path = generator.choice(sorted(model.glob("*.json")))
        manifest = archive.read_manifest(Location.of(str(path)))
        tree = [archive.read(manifest, archive.map_arrays(manifest, Location.of(str(model))))]
        for _ in range(generator.choice([1, 1, 1, 2, 4])):
            change_somewhere(tree, generator)
        with mock.patch.object(archive, "VERSION", manifest["version"]):
            changed = archive.write(tree[0], folder)
        path.write_text(json.dumps(changed))
        (folder / changed["arrays"]["file"]).replace(model / changed["arrays"]["file"])
        given = {"inputs": [str(texts)], "model": str(model), "out": str(folder / "out.parquet")}
        predict(Settings.of(given | {"explain": generator.random() < 0.5}))

    return case


def change_somewhere(tree: list[Any], generator: random.Random) -> None:
    """Change one array or value. The way down is random, so that long lists are not favoured."""
    parent, key = tree, 0
    while isinstance(node := parent[key], dict | list) and node and generator.random() < 0.97:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        parent, key = node, generator.choices(keys, [weight_of(node[one]) for one in keys])[0]
    if isinstance(node, np.ndarray):
        parent[key] = changed_array(node.copy(), generator)
    elif isinstance(node, list) and node:
        parent[key] = generator.choice([node[1:], node[:-1], node * 2, node[::-1], []])
    elif type(node) in (int, float) and generator.random() < 0.8:
        parent[key] = type(node)(generator.choice([*NUMBERS, node + 1, node - 1, node * 2]))
    else:
        parent[key] = copy.deepcopy(generator.choice(VALUES))


def weight_of(node: Any) -> int:
    """Arrays, and the components that hold them, are changed most."""
    if isinstance(node, dict | list):
        return 1 + sum(map(weight_of, node.values() if isinstance(node, dict) else node[:8]))
    return 8 if isinstance(node, np.ndarray) else 1


def changed_array(array: np.ndarray, generator: random.Random) -> np.ndarray:
    """With another shape or type, or with some other values."""
    if not array.size or generator.random() < 0.3:
        others = [array[1:], array[:0], array[..., :-1], array.T, array[::-1], array.astype("f8")]
        return generator.choice([*others, np.concatenate([array, array]), np.zeros_like(array)])
    for _ in range(generator.choice([1, 1, 5])):
        at = generator.choice([0, -1, generator.randrange(array.size)])
        near = [array.max().item() + 1, array.flat[at].item() - 1, len(array), np.nan]
        array.flat[at] = np.float64(generator.choice(NUMBERS + near)).astype(array.dtype)
    return array


TARGETS: dict[str, Callable[[], Case]] = {
    "delimited": lambda: table_case(DELIMITED, ["t.csv", "t.tsv", "part-00000-c000.csv"]),
    "json": lambda: table_case(JSON, ["t.jsonl", "part-00000-c000.json"]),
    "model": model_case,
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
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, about absurd values.
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    outcomes = fuzz(TARGETS[arguments.target](), arguments.seconds, arguments.seed)
    print(f"{outcomes['read']:,} files were read and {outcomes['refused']:,} refused.")


if __name__ == "__main__":
    main()
