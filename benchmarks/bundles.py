"""Files that hold documents of several genres, and the cost of that check to single documents."""

import itertools
import random

import pandas as pd
import pypdfium2
from harness import here, row
from PIL import Image

HEADER = "Files", "Result"
LONG_MANUAL = 30  # Pages.


def bundles(bench):
    """Train on half of a set. Sort the other half as it is, and joined into files of several."""
    for name, count in ("pdfs", bench.scaled(150)), ("scans", bench.scaled(60)):
        documents = pd.read_parquet(bench.featurised(name)).sample(frac=1, random_state=100)
        training, test = documents[::2], documents[1::2]
        model, draw = _trained(bench, training), random.Random(100)
        row(f"{name}: single documents", _shares(_coded(bench, model, test)))
        unsampled = _coded(bench, model, test.assign(_leaves=""))
        row(f"{name}: single documents, without their leaves", _shares(unsampled))
        ids = {genre: sorted(rows.id) for genre, rows in test.groupby("label")}
        folder = bench.scratch / f"joined-{name}"
        for number in range(count):
            genres = draw.sample(sorted(ids), 2 + number % 3)
            paths = [bench.data / name / draw.choice(ids[genre]) for genre in genres]
            _join(paths, folder / f"{len(genres)} genres" / str(number))
        if name == "scans":  # Each has one page, so only these can show a false alarm.
            for number, genre in zip(range(count // 3), itertools.cycle(sorted(ids))):
                paths = [bench.data / name / id for id in draw.sample(ids[genre], 3)]
                _join(paths, folder / "3 pages of one genre" / str(number))
        else:
            manuals = test[(test.label == "manual") & (test._pages.astype(int) >= LONG_MANUAL)]
            row("pdfs: long manuals", _shares(_coded(bench, model, manuals)))
            for number, manual in enumerate(manuals.id):
                paths = [bench.data / name / id for id in (manual, draw.choice(ids["form"]))]
                _join(paths, folder / "long manuals with a form" / str(number))
        joined = _coded(bench, model, folder)
        for kind, rows in joined.groupby(joined.id.str.split("/").str[0]):
            row(f"{name}: {kind}", _shares(rows))
        row(f"{name}: all of several genres", _shares(joined[joined.id.str.contains("genres/")]))


def _trained(bench, documents):
    documents.to_parquet(bench.scratch / "training.parquet")
    here("train", bench.scratch / "training.parquet", "--model", bench.scratch / "model")
    return bench.scratch / "model"


def _coded(bench, model, source):
    """The predictions for a folder of documents, or for a frame of featurised ones."""
    if isinstance(source, pd.DataFrame):
        source.to_parquet(bench.scratch / "test.parquet")
        source = bench.scratch / "test.parquet"
    here("predict", source, "--model", model, "--out", bench.scratch / "coded.parquet")
    return pd.read_parquet(bench.scratch / "coded.parquet")


def _shares(rows):
    auto, mixed = (rows.status == "auto").mean(), (rows.reason == "mixed_genres").mean()
    return f"{auto:.1%} `auto` and {mixed:.1%} `mixed_genres` of {len(rows)}"


def _join(paths, target):
    """Join PDFs into one PDF, or page images into one TIFF."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if paths[0].suffix == ".pdf":
        joined = pypdfium2.PdfDocument.new()
        for path in paths:
            joined.import_pages(pypdfium2.PdfDocument(path))
        joined.save(target)
    else:
        first, *others = (Image.open(path).convert("L") for path in paths)
        first.save(target, "TIFF", save_all=True, append_images=others, compression="raw")
