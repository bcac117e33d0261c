"""Sorting scans beside Tesseract with scikit-learn, and the memory that many files take.

The peer needs the `tesseract` program. It is this file, run as `scans.py FOLDER`.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import compare, genreconf, process, row
from speed import HEADER

__all__ = ["CASES", "HEADER"]


def linked(paths, folder):
    """A folder of links to some files, each in the folder of its genre."""
    for number, path in enumerate(paths):
        link = folder / path.parent.name / f"{number}{path.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.resolve())
    return folder


def sort_scans(bench):
    """Half of the scans: train on one quarter, and sort another."""
    paths, folder = sorted(bench.data.glob("scans/*/*")), bench.scratch / "scans"
    train, test = linked(paths[::4], folder / "train"), linked(paths[2::4], folder / "test")
    model = "--model", folder / "model"
    ours = genreconf("train", train, *model) + genreconf(
        "predict", test, *model, "--out", folder / "genres.csv", "--sort-into", folder / "sorted"
    )
    theirs = process(sys.executable, __file__, folder)
    work = f"Read {len(paths[::2])} scans, train on half and sort the rest"
    compare(work, "Tesseract + scikit-learn", ours, theirs, 2)


def many_files(bench):
    paths, model = sorted(bench.data.glob("pdfs/*/*.pdf"))[::2], bench.scratch / "genre-model"
    genreconf("train", linked(paths, bench.scratch / "pdfs-1"), "--model", model)
    linked(paths * 10, bench.scratch / "pdfs-10")
    few, many = (
        genreconf("predict", bench.scratch / name, "--model", model, "--out", f"{model}.csv")
        for name in ("pdfs-1", "pdfs-10")
    )
    growth = f"{many.megabytes / few.megabytes:.2f}x the memory"
    row(f"Predict {len(paths) * 10:,} PDFs", f"ours, on {len(paths)}", many, few, "", "", growth)


def tesseract(path):
    one_thread = os.environ | {"OMP_THREAD_LIMIT": "1"}  # It is fastest with a process per core.
    return subprocess.run(["tesseract", path, "-"], capture_output=True, env=one_thread).stdout


def peer(folder):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    train, test = (sorted(folder.glob(f"{side}/*/*")) for side in ("train", "test"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        texts = list(pool.map(tesseract, train + test))
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
    model.fit(texts[: len(train)], [path.parent.name for path in train])
    print(model.predict(texts[len(train) :]))


CASES = [sort_scans, many_files]

if __name__ == "__main__":
    peer(Path(sys.argv[1]))
