"""A stored model answers by what it holds, and a forged one is refused."""

import ast
import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from support import ROOT, read_rows, write_csv

from genreconf.cli import main
from genreconf.locations import Location
from genreconf.storage import archive
from genreconf.storage.models import load

STORED = ROOT / "tests" / "stored"
ANSWERING = "features", "learners", "model", "reliability", "coding"
KINDS = {
    "auto": (),
    "chain": ("--learner", "neighbours", "--hierarchy", "chain", "--features", "chars+style"),
    "forest": ("--learner", "forest", "--reliability", "threshold"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory, example):
    folder = tmp_path_factory.mktemp("models")
    common = "--label", "code", "--parts", synthetic.PARTS, "--codebook", example / "codebook.csv"
    for name, options in KINDS.items():
        arguments = "train", example / "small.csv", "--model", folder / name, *common, *options
        assert not main([*map(str, arguments), "--target-accuracy", "0.7"])
    return [folder / name for name in KINDS]


def change_constants(path):
    """Change every number but 0 that a module or a class names, unless it is `Final`."""
    tree, changed = ast.parse(path.read_text()), 0
    classes = [node.body for node in tree.body if isinstance(node, ast.ClassDef)]
    for node in (node for body in [tree.body, *classes] for node in body):
        is_named = isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        if is_named and not ast.unparse(node).partition("=")[0].strip().endswith("Final"):
            for number in ast.walk(node.value):
                if (
                    isinstance(number, ast.Constant)
                    and type(number.value) in (int, float)
                    and number.value
                ):
                    number.value = (
                        number.value + 1 if type(number.value) is int else number.value * 0.7
                    )
                    changed += 1
    path.write_text(ast.unparse(tree))
    return changed


def test_changing_the_constants_in_the_code_leaves_stored_answers_alone(run, example, models):
    shutil.copytree(ROOT / "genreconf", "other/genreconf", ignore=shutil.ignore_patterns("__py*"))
    paths = (path for name in ANSWERING for path in Path("other/genreconf", name).glob("*.py"))
    # The layout of a page is the readers' work, and has their version.
    assert sum(change_constants(path) for path in paths if path.name != "layout.py") > 100
    folders = [*models, STORED / "v1-auto", STORED / "v1-bayes-chain", STORED / "v2-auto"]

    def commands(side):
        return [
            ["predict", str(example / "new.csv"), "--model", str(folder), "--out", f"{side}{n}.csv"]
            for n, folder in enumerate(folders)
        ]

    program = f"from genreconf.cli import main\nassert not any(map(main, {commands('b')}))"
    environment = os.environ | {"PYTHONPATH": "other", "NUMBA_OPT": "0"}
    program += "\nimport genreconf\nassert 'other' in genreconf.__file__"
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], env=environment, check=True)
    for n, command in enumerate(commands("a")):
        run(*command)
        assert read_rows(f"a{n}.csv") == read_rows(f"b{n}.csv")


def arrays_in(tree, path=()):
    if isinstance(tree, np.ndarray):
        yield path, tree
    elif isinstance(tree, dict | list):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from arrays_in(item, (*path, key))


def forge(tree, path, value, folder):
    tree = parent = copy.deepcopy(tree)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "model.json").write_text(json.dumps(archive.write(tree, folder)))


def tree_of(folder):
    place = Location.of(str(folder))
    manifest = archive.read_manifest(place / "model.json")
    return archive.read(manifest, archive.map_arrays(manifest, place))


INDICES = {"starts", "targets", "classes", "rows", "paths", "contests", "terms", "common_numbers"}
INDICES |= {"roots", "lefts", "rights", "columns"}


def test_a_model_with_a_forged_shape_or_index_is_refused(run, models):
    write_csv("new.csv", [(1, "MSc nursing")], ("id", "text"))
    forged = 0
    for tree in map(tree_of, models):
        for path, array in arrays_in(tree):
            # With one tree, network or known denial fewer, a model is still a sound one.
            may_be_shorter = path[-1] in ("roots", "networks") or path[-3::2] == ("denials", "keys")
            forgeries = [array[:-1]] if len(array) and not may_be_shorter else []
            is_index = path[-1] in INDICES and array.dtype.kind in "iu" and array.itemsize > 1
            if is_index and array.size:
                forgeries.append(np.full_like(array, min(np.iinfo(array.dtype).max, 2**31 - 1)))
            for value in forgeries:
                forge(tree, path, value, Path("m"))
                message = run.refuses("predict", "new.csv", "--model", "m", "--out", "out.csv")
                assert "was altered" in message, path
                forged += 1
    assert forged > 150


def test_a_meta_feature_that_this_release_lacks_is_an_error(run, example, models):
    forge(tree_of(models[0]), ("ranker", "meta_classifier", "features", 3), "future", Path("m"))
    assert "'future'" in run.refuses(
        "predict", example / "new.csv", "--model", "m", "--out", "o.csv"
    )


@pytest.mark.parametrize("name", ["v1-auto", "v1-shards", "v2-auto"])
def test_a_model_of_an_older_format_can_be_saved_again(run, name):
    from genreconf.estimator import GenreConfClassifier

    GenreConfClassifier.load(STORED / name).save("again")
    texts = [row["text"] for row in read_rows(STORED / name / "expected.jsonl")]
    first, second = (run.predict(texts, model=folder) for folder in (STORED / name, "again"))
    assert [row | {"model": ""} for row in first] == [row | {"model": ""} for row in second]


@pytest.mark.parametrize("name", ["v1-auto", "v2-auto"])
def test_a_model_of_an_older_format_keeps_its_spelling_and_its_bound(name):
    model = load(Location.of(str(STORED / name)))
    texts = pa.record_batch({"text0": ["I.T.", "i t", "toe", "to"]})
    dotted, spaced, toe, to = model.ensemble.fields(texts).dedup_keys()
    assert (dotted == spaced, toe == to) == (True, name == "v2-auto")
    assert not model.reliability.novelty.denials
    assert not model.reliability.bound.planned
