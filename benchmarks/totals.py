"""How near `export`'s totals are to the truth, and how often their intervals cover it."""

import numpy as np
import pandas as pd
import peers
import pyarrow as pa
from harness import here, row

from genreconf.export.counts import CodeSums
from genreconf.export.domains import Domains
from genreconf.export.final_rows import FinalRow
from genreconf.export.levels import Levels
from genreconf.export.totals import totals

HEADER = (
    "Set",
    "Audits",
    "Totals",
    "Error, 30 largest: plain, corrected",
    "Error, all classes: plain, corrected",
    "Intervals cover: 30 largest (least), all",
)
SETS = [  # The name, the training records, the accuracy of the model's rows, and a level above.
    ("jobads", 12_000, 0.72, "{group:2}{rest}"),
    ("msha", 4_000, 0.92, "{group:1}{rest}"),
    ("kldb", 12_000, 0.8, "{group:2}{rest}"),  # The estimator's constants were chosen without it.
]
MONTH, REGIONS = 20_000, [0.4, 0.3, 0.15, 0.1, 0.05]
DOMAINS = Domains(("region", "sex"), [(region, sex) for region in "01234" for sex in "01"])


def corrected_totals(bench):
    """Months of records are drawn from one model's predictions. People code the rest rightly."""
    for name, training, accuracy, parts in SETS:
        coded = predictions(bench, name, training, accuracy)
        for audits, weighted in (
            (200, False),
            (1000, False),
            (4000, False),
            (200, True),
            (1000, True),
        ):
            report(name, coded, parts, audits, weighted, bench.scaled(50))
        report(
            f"{name}, skewed", with_unforeseen_errors(coded), parts, 1000, False, bench.scaled(50)
        )


def predictions(bench, name, training, accuracy):
    """Held-out predictions. The model codes the most confident ones that have this accuracy."""
    records = pd.concat(map(peers.read, bench.files(name))).sample(frac=1, random_state=0)
    train, test, model, out = (bench.scratch / f"{name}-{n}.parquet" for n in range(4))
    records[:training].to_parquet(train)
    records[training:][:19_000].to_parquet(test)
    here("train", train, "--label", "code", "--model", model)
    here("predict", test, "--model", model, "--out", out, "--keep", "code", "--keep", "text")
    coded = pd.read_parquet(out).sort_values("confidence", ascending=False, kind="stable")
    on_target = (coded.predicted == coded.code).expanding().mean() >= accuracy
    return with_domains(coded.assign(auto=np.arange(len(coded)) <= np.flatnonzero(on_target).max()))


def with_domains(coded):
    """Regions follow the length of the text, and each class has its own share of each sex."""
    draw = np.random.default_rng(0)
    lengths = coded.text.str.len().rank(method="first", pct=True)
    classes, names = pd.factorize(coded.code)
    is_female = draw.random(len(coded)) < draw.beta(1, 1, len(names))[classes]
    region = np.searchsorted(np.cumsum(REGIONS)[:-1], lengths)
    return coded.assign(region=region, sex=is_female.astype(int))


def with_unforeseen_errors(coded):
    """In one region, a fifth of the records are of a new class, whatever the model says."""
    is_new = (coded.region == 2) & (np.random.default_rng(1).random(len(coded)) < 0.2)
    return coded.assign(code=coded.code.mask(is_new, "0000"))


def report(name, coded, parts, audits, weighted, months):
    draw, tables = np.random.default_rng(0), []
    for _ in range(months):
        month = coded.sample(MONTH, replace=True, random_state=draw, ignore_index=True)
        month["weight"] = draw.lognormal(0, 0.5, MONTH) * (1 + month.region) if weighted else 1.0
        tables.append(with_truth(month, audits, Levels.of(parts)))
    table = pd.concat(tables, ignore_index=True)
    table["covered"] = (table.low <= table.truth + 1e-3) & (table.truth - 1e-3 <= table.high)
    crossed = (table.region != "").astype(int) + (table.sex != "")
    is_code = table.level == "code"
    for kind, rows in {
        "codes": table[is_code & (crossed == 0)],
        "groups": table[(table.level == "group") & (crossed == 0)],
        "codes by region or sex": table[is_code & (crossed == 1)],
        "codes by both": table[is_code & (crossed == 2)],
    }.items():
        row(name, f"{audits:,}" + ", weighted" * weighted, kind, *measures(rows))


def measures(rows):
    """Root mean square errors: as a share of each large total, and over all totals as a weight."""
    keys = ["class", "region", "sex"]
    sizes = rows.groupby(keys).truth.mean().rename("size")
    largest = rows.join(sizes.groupby(keys[1:], group_keys=False).nlargest(30), keys, "inner")
    largest = largest[largest["size"] >= 10]
    relative = (rms((largest[c] - largest.truth) / largest["size"]) for c in ("coded", "estimate"))
    absolute = (rms(rows[column] - rows.truth) for column in ("coded", "estimate"))
    least = largest.groupby(keys).covered.mean().min()
    return (
        ", ".join(f"{error:.1%}" for error in relative),
        ", ".join(f"{error:.1f}" for error in absolute),
        f"{largest.covered.mean():.1%} ({least:.0%}), {rows[rows.truth > 0].covered.mean():.1%}",
    )


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def with_truth(month, audits, levels):
    """The totals of a month whose first `auto` rows are audited, beside the true ones."""
    is_audited = month.auto & (month.auto.cumsum() <= audits)
    by_model = month.auto & ~is_audited
    columns = {
        FinalRow.key: np.arange(len(month)),
        FinalRow.date: "month",
        FinalRow.code: month.predicted.where(by_model, month.code),
        FinalRow.decided_by: np.where(by_model, "model", "person"),
        FinalRow.confidence: month.confidence,
        FinalRow.suggestions: month.suggestions,
        FinalRow.machine_code: month.predicted,
        FinalRow.audited_code: month.code.where(is_audited),
        FinalRow.weight: month.weight,
        FinalRow.cell: 2 * month.region + month.sex,
    }
    sums = CodeSums(levels)
    sums.add(
        FinalRow.of(
            {c: v if isinstance(v, str) else pa.array(v, c.type) for c, v in columns.items()}
        )
    )
    table = totals(sums.counts(), levels, DOMAINS).to_pandas()

    cells = month.groupby(["code", "region", "sex"], as_index=False).weight.sum()
    cells = cells.astype({"region": str, "sex": str})
    groups, places = levels.classes(cells.code.tolist(), 1)
    cells = pd.concat(
        [cells.assign(level="code"), cells.assign(level="group", code=np.array(groups)[places])]
    )
    margins = [{}, {"region": ""}, {"sex": ""}, {"region": "", "sex": ""}]
    truth = pd.concat(cells.assign(**blank) for blank in margins).rename(columns={"code": "class"})
    keys = ["level", "class", "region", "sex"]
    truth = truth.groupby(keys).weight.sum().rename("truth")
    return table.join(truth, keys).fillna({"truth": 0})
