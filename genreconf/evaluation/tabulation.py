"""From the classifiers' scorecards to tables and metrics."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from genreconf.coding.codebook import Codebook
from genreconf.errors import UserError
from genreconf.evaluation.results import Results, stacked
from genreconf.evaluation.rule_scores import RuleScores
from genreconf.evaluation.scorecard import Scorecard
from genreconf.settings import Settings
from genreconf.training.statistics import DatasetStats


def classifier_name(options: Mapping[str, Any]) -> str:
    """Such as `bayes/words/tfidf`, with the hierarchy after that unless it is flat."""
    name = "{learner}/{features}/{weighting}".format_map(options)
    return name if options["hierarchy"] == "flat" else f"{name}/{options['hierarchy']}"


def tabulate(
    cards: dict[str, Scorecard],
    rule_scores: RuleScores | None,
    stats: DatasetStats,
    settings: Settings,
    codebook: Codebook | None,
) -> Results:
    """The confusion tables, and those that need the records' confidence and status."""
    if not all(card.totals["records"] for card in cards.values()):
        raise UserError(
            "No record is left to test on. Give more records, a larger --sample-size, or records "
            "whose codes --crosswalk does not split."
        )
    counts = stacked({name: card.counts.table() for name, card in cards.items()})
    results = Results.of(counts, settings.parts, codebook)
    tables, metrics = results.tables, results.metrics
    metrics.update(records=stats.report(), target_accuracy=settings.target)
    curves, calibrations = {}, {}
    for name, card in cards.items():
        metrics["classifiers"][name] |= card.metrics(settings.target)
        by_ranking = {ranking: curve.curve() for ranking, curve in card.curves.items()}
        curves[name] = stacked(by_ranking, "reliability")
        if "meta" in card.curves:
            calibrations[name] = card.curves["meta"].calibration()
        if (doubts := card.doubts.table()) is not None:
            results.doubts[name] = doubts
    tables["classes"] = _with_auto_counts(tables["classes"], cards)
    tables["coverage"] = stacked(curves)
    if shares := {name: card.shares_coded() for name, card in cards.items() if card.targets}:
        tables["shares_coded"] = stacked(shares)
    if subgroups := {name: card.subgroup_table() for name, card in cards.items() if card.by}:
        tables["subgroups"] = stacked(subgroups)
    if calibrations:
        tables["calibration"] = stacked(calibrations)
    if metrics["best"] in results.doubts:
        tables["doubtful_labels"] = results.doubts[metrics["best"]]
    if rule_scores:
        tables["rules"], metrics["rules"] = rule_scores.table(), rule_scores.metrics()
    return results


def _with_auto_counts(classes: pa.Table, cards: dict[str, Scorecard]) -> pa.Table:
    rows = list(zip(classes["classifier"].to_pylist(), classes["class"].to_pylist(), strict=True))
    auto = [cards[name].auto[code] for name, code in rows]
    auto_right = [cards[name].auto_right[code] for name, code in rows]
    return classes.append_column("auto", [auto]).append_column("auto_right", [auto_right])
