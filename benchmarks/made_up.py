"""Large inputs, made from the sets. Each is a folder of Parquet files, made once for a run."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from peers import read
from pyarrow import parquet

FILE_ROWS = 100_000


def folder_of(bench, name, tables, **options):
    """`tables` is a generator, which runs only if the folder is not there yet."""

    def write(folder):
        folder.mkdir()
        for number, table in enumerate(tables):
            parquet.write_table(table, folder / f"{number:04}.parquet", **options)

    return str(bench.once(name, write))


def repeated(bench, name, side, times, padded=False):
    """A set `times` over. Copies that are `padded` with spaces cannot share their answers."""

    def copies():
        frame = read(bench.file(name, side))
        for copy in range(times):
            texts = frame.text + " " * copy if padded else frame.text
            yield pa.table(frame.assign(id=frame.id + f"-{copy}", text=texts))

    return folder_of(bench, f"{name}-{side}-{times}-{padded}", copies(), use_dictionary=False)


def both_sides(bench, name, times):
    """A set's training and test records `times` over. Each test record has to be scored."""
    return repeated(bench, name, "train", times), repeated(bench, name, "test", times, padded=True)


def generated(bench, records, side="train", classes=10_000):
    """Mostly distinct records: an esco label after a word of a similar one."""

    def tables():
        frame = read(bench.file("esco", side))
        frame["word"] = frame.text.str.split().str[-1]
        per_code = -(-classes // frame.code.nunique())
        variants = pd.util.hash_array(frame.word.to_numpy(object)) % per_code
        numbers = pd.factorize(frame.code, sort=True)[0] * per_code + variants.astype(int)
        frame["code"] = 10_000 + numbers % classes
        source = pa.table(frame.sort_values("code", kind="stable")).combine_chunks()
        source = source.select(["word", "text", "code"]).cast(
            pa.schema({"word": pa.string(), "text": pa.string(), "code": pa.int64()})
        )
        random = np.random.default_rng(0)
        for start in range(0, records, FILE_ROWS):
            ids = np.arange(start, min(start + FILE_ROWS, records))
            own = random.integers(0, len(source), len(ids))
            near = (own + random.integers(-300, 300, len(ids))) % len(source)
            pieces = source["word"].take(near), source["text"].take(own)
            texts = pc.binary_join_element_wise(*pieces, " ")
            yield pa.table({"id": ids, "text": texts, "code": source["code"].take(own)})

    return folder_of(bench, f"generated-{side}-{records}-{classes}", tables())


def census(bench, records, distinct):
    """Some of onet's titles. Each occurs, and the rest are drawn by Zipf's law."""

    def tables():
        random = np.random.default_rng(0)
        titles = pd.concat(map(read, bench.files("onet"))).text.unique()
        titles = pa.array(random.permutation(titles.to_numpy(object))[:distinct])
        weights = 1 / np.arange(1, len(titles) + 1)
        drawn = random.choice(len(titles), records - len(titles), p=weights / weights.sum())
        rows = random.permutation(np.concatenate([np.arange(len(titles)), drawn]))
        whole = pa.table({"id": np.arange(records), "text": titles.take(rows)})
        for start in range(0, records, FILE_ROWS):
            yield whole.slice(start, FILE_ROWS)

    return folder_of(bench, f"census-{records}-{distinct}", tables())


def sentences(bench, side, records):
    """Distinct sentences of news20, ftd and brown, each with the class of its document."""

    def tables():
        frame = pd.concat(read(bench.file(name, side)) for name in ("news20", "ftd", "brown"))
        frame["text"] = [" ".join(text.split()).split(". ") for text in frame.text]
        frame = frame.explode("text").drop_duplicates("text")
        frame = frame[frame.text.str.len().between(20, 400)].sample(frac=1, random_state=0)
        assert len(frame) >= records, f"There are only {len(frame)} sentences."
        frame = frame[["text", "code"]].assign(id=[f"{side}-{n}" for n in range(len(frame))])
        for rows in np.array_split(np.arange(records), 4):
            yield pa.Table.from_pandas(frame.iloc[rows], preserve_index=False)

    return folder_of(bench, f"sentences-{side}-{records}", tables())


def long_documents(bench, count):
    """Each is 100 KB of random posts of one newsgroup. All are in one file and one row group."""

    def tables():
        random, rows = np.random.default_rng(0), []
        groups = list(read(bench.file("news20", "train")).groupby("code").text.agg(list).items())
        for number in range(count):
            code, posts = groups[number % len(groups)]
            text = " ".join(posts[one] for one in random.integers(0, len(posts), 120))
            rows.append({"id": number, "text": text[:100_000], "code": code})
        yield pa.Table.from_pylist(rows)

    return folder_of(bench, f"long-{count}", tables())
