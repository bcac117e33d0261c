"""Sorting scans beside Tesseract with scikit-learn. The peer needs the `tesseract` program."""

import sys

from costs import process
from harness import COMPARISON, HERE, compare, genreconf

HEADER = COMPARISON


def linked(paths, folder):
    """A folder of links to some files, each in the folder of its genre."""
    for number, path in enumerate(paths):
        link = folder / path.parent.name / f"{number}{path.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.resolve())
    return folder


def sort_scans(bench):
    """Half of the scans: train on one quarter, and sort another."""
    paths, folder = sorted(bench.data.glob("scans/*/*")), bench.scratch
    train, test = linked(paths[::4], folder / "train"), linked(paths[2::4], folder / "test")
    model = "--model", folder / "model"
    ours = genreconf("train", train, *model) + genreconf(
        "predict", test, *model, "--out", folder / "genres.csv", "--sort-into", folder / "sorted"
    )
    theirs = process(sys.executable, HERE / "peer_jobs.py", "scans", train, test)
    work = f"Read {len(paths[::2])} scans, train on half and sort the rest"
    compare(work, "Tesseract + scikit-learn", ours, theirs, 2)
