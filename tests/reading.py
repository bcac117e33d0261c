"""Helpers for the tests of readers."""

from pathlib import Path

from genreconf.inputs.collection import columns_for, open_collection
from genreconf.settings import Settings

CSV = 'id,text,code\n1,"nurse, ward",0110\n2,Köchin,110\n'
CLEAN = [("1", "nurse, ward", "0110", None), ("2", "Köchin", "110", None)]


def records(*inputs, **options):
    settings = Settings.of({"inputs": inputs, "label": "code"} | options)
    with open_collection(settings, columns_for(settings, labelled=True)) as collection:
        return [row for batch in collection.records.batches() for row in batch.to_pylist()]


def read(*inputs, **options):
    rows = records(*inputs, **options)
    return [(row["id"], row["text0"], row["label"], row["reason"]) for row in rows]


def saved(content, name="t.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name
