import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import QUICK, ROOT, read_json, read_rows

from genreconf.locations import Location
from genreconf.storage import archive, publish

ANSWERS = sorted((ROOT / "tests" / "stored").glob("*/expected*.jsonl"))


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def edit(**changes):
    return lambda path: path.write_text(json.dumps(read_json(path) | changes))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("arrays-*", cut, "is cut short"),
        ("arrays-*", Path.unlink, "is missing"),
        ("arrays-*", flip, "was altered"),
        ("model.json", cut, "is cut short"),
        ("model.json", Path.unlink, "has no model.json"),
        ("model.json", edit(content=[]), "was altered"),
        ("model.json", edit(version=archive.VERSION + 1), "newer format"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(run, example, model, name, damage, message):
    shutil.copytree(model, "m")
    damage(next(Path("m").glob(name)))
    assert message in run.refuses("predict", example / "new.csv", "--model", "m", "--out", "o.csv")


@pytest.mark.parametrize("step", range(5))
def test_a_save_that_dies_at_any_step_leaves_a_whole_model(run, monkeypatch, step):
    run.train([(1, "nurse", "old")], *QUICK)
    puts, put = iter(range(9)), publish._put

    def dying(*arguments):
        if next(puts) == step:
            raise OSError("No space left on device")
        put(*arguments)

    Path("train.csv").write_text("id,text,code\n1,nurse ward,new\n")
    monkeypatch.setattr(publish, "_put", dying)
    run("train", "train.csv", "--label", "code", "--model", "model", *QUICK, status=1)
    assert run.predict(["nurse"])[0]["predicted"] == ("new" if step == 4 else "old")


def test_without_examples_a_model_holds_no_text(run):
    for options, is_there in (("--examples",), True), ((), False):
        run.train([(1, "confidential", "a")], *options)
        assert (
            any(b"confidential" in path.read_bytes() for path in Path("model").iterdir())
            == is_there
        )


@pytest.mark.parametrize("answers", ANSWERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_models_of_released_formats_give_the_answers_that_they_gave(run, answers):
    folder, target = answers.parent, answers.stem.partition("-at-")[2]
    options, slack = [answers, "--keep", "text"], 1e-4
    if (folder / "new").exists():  # Releases of PDFium draw pages a little differently.
        options, slack = [folder / "new"], 0.01
    if target:
        options += ["--target-accuracy", target]
    if (folder / "crosswalk.csv").exists():  # The model is in the new edition already.
        options += ["--crosswalk", folder / "crosswalk.csv"]
    run("predict", *options, "--model", folder, "--out", "out.jsonl")
    for found, expected in zip(read_rows("out.jsonl"), read_rows(answers), strict=True):
        assert found["confidence"] == pytest.approx(expected["confidence"], abs=slack)
        # Format 1 lacks some of the evidence that `auto` now needs, so it may code fewer records.
        is_format_1 = folder.name.startswith("v1")
        for name in (
            ("id", "predicted", "model") if is_format_1 else expected.keys() - {"confidence"}
        ):
            assert found[name] == expected[name], (name, expected)
        assert found["status"] != "auto" or expected["status"] == "auto"


def test_equal_arrays_are_stored_once(tmp_path):
    numbers = np.arange(1000)
    tree = [numbers, numbers + 1, numbers.reshape(10, 100).copy()]
    manifest = archive.write(tree, tmp_path)
    assert 2 * numbers.nbytes < manifest["arrays"]["bytes"] < 3 * numbers.nbytes
    read = archive.read(manifest, archive.map_arrays(manifest, Location.of(str(tmp_path))))
    for found, expected in zip(read, tree, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
