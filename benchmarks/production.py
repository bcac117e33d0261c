"""Rules and a new edition of the classification: what they cost, and whether the target holds."""

import numpy as np
import pandas as pd
from harness import PARTS, here, row
from peers import read

HEADER = "Measurement", "Set", "Result"


def plain(texts):
    """Coarser than a rule's own normalising, so texts that differ here never conflict."""
    return texts.str.normalize("NFKC").str.casefold().str.findall(r"[^\W_]+").str.join(" ")


def many_rules(frame, count):
    """Rules from a set's texts. A tenth have `*` before, after or between their words."""
    drawn = frame.assign(text=plain(frame.text)).drop_duplicates("text").query("text != ''")
    drawn = drawn.sample(count, random_state=0)[["text", "code"]]
    forms = "*{}*", "{}*", "* {} *", "*{}"
    starred = [
        forms[number % len(forms)].format(text.replace(" ", " * ", number % 2))
        for number, text in enumerate(drawn.text[: count // 10])
    ]
    return drawn.assign(text=[*starred, *drawn.text[count // 10 :]])


def rules_cost(bench):
    train, model = bench.file("esco", "train"), bench.scratch / "model"
    rules, new = bench.scratch / "rules.csv", bench.scratch / "million.parquet"
    frame, count, records = read(train), bench.scaled(100_000), bench.scaled(1_000_000)
    many_rules(frame, count).to_csv(rules, index=False)
    both = pd.concat([frame, read(bench.file("esco", "test"))])
    both.sample(records, replace=True, random_state=0)[["text"]].to_parquet(new, index=False)
    sample = bench.scratch / "sample.parquet"
    frame.groupby("code").head(60).to_parquet(sample)
    predict = "predict", new, "--model", model, "--out", bench.scratch / "out.parquet"
    for learner in "auto", "bayes":
        here("train", sample, "--label", "code", "--model", model, "--learner", learner)
        without = bench.command(*predict)
        ruled = bench.command(*predict, "--rules", rules)
        added = ruled.seconds / without.seconds - 1
        result = f"{without}; {ruled}: {added:+.0%}" + " (missed)" * (added > 0.2)
        row(f"`{learner}`: {records:,} records without and with {count:,} rules", "esco", result)


def scores(bench, name, model, *options):
    """A model's accuracy on a test set, and the share and accuracy of its own `auto` rows."""
    out, test = bench.scratch / "out.parquet", bench.file(name, "test")
    here("predict", test, "--model", model, "--out", out, "--keep", "code", *options)
    coded = pd.read_parquet(out)
    right = coded.predicted == coded.code
    is_auto = (coded.status == "auto") & (coded.decided_by == "model")
    return f"{right.mean():.3f}; {is_auto.mean():.1%} at {right[is_auto].mean():.3f}"


def index_as_rules(bench):
    """Type O*NET's unambiguous entries verbatim, and then its other titles, which are new."""
    train, model = bench.file("onet", "train"), bench.trained("onet")
    index, rules, out = read(train), bench.scratch / "rules.csv", bench.scratch / "out.parquet"
    words = plain(index.text)
    is_clear = (index.groupby(words).code.transform("nunique") == 1) & (words != "")
    index[is_clear & ~index.text.str.contains("[*]")][["text", "code"]].to_csv(rules, index=False)
    for title, options in ("without rules", ()), ("as rules", ("--rules", rules)):
        here("predict", rules, "--model", model, "--out", out, "--keep", "code", *options)
        coded = pd.read_parquet(out)
        share = ((coded.status == "auto") & (coded.predicted == coded.code)).mean()
        result = f"{share:.1%}; {scores(bench, 'onet', model, *options)}"
        row(
            f"Index {title}: entries `auto`; accuracy and `auto` rows of new titles", "onet", result
        )


def new_edition(bench):
    """The old edition of naics is its first five digits."""
    book = bench.data / "coded" / "naics" / "codebook.csv"
    codes = pd.read_csv(book, dtype=str).code
    codes, crosswalk = codes[codes.str.len() == 6], bench.scratch / "crosswalk.csv"
    pd.DataFrame({"from": codes.str[:5], "to": codes}).to_csv(crosswalk, index=False)
    frame, history = read(bench.file("naics", "train")), bench.scratch / "history.parquet"
    model, draws = bench.scratch / "model", np.random.default_rng(0).random(len(frame))
    options = "--codebook", book, "--crosswalk", crosswalk, "--parts", PARTS["naics"]
    for old in 0, 0.9, 1:
        frame.assign(code=frame.code.mask(draws < old, frame.code.str[:5])).to_parquet(history)
        here("train", history, "--label", "code", "--model", model, *options)
        title = f"{old:.0%} of history in old codes: accuracy; `auto` rows"
        row(title, "naics", scores(bench, "naics", model))
