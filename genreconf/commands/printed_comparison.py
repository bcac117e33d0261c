"""What `evaluate` prints when it compares trained models."""

from collections.abc import Iterator
from typing import Any

from genreconf.commands.printing import aligned
from genreconf.evaluation.results import Results

_TITLE_LENGTH = 40


def comparisons(results: Results) -> Iterator[str]:
    """The models, and how each pair of them differs."""
    classifiers = results.metrics["classifiers"]
    rows = [("model", "hash", "target", "rules")]
    for name, metrics in classifiers.items():
        target = f"{metrics['target_accuracy']:.1%}" if metrics["aims_at_target"] else "-"
        rules = f"{metrics['rules']['rules']:,}" if "rules" in metrics else "-"
        rows.append((name, metrics["model"], target, rules))
    yield ""
    yield from aligned(rows)
    has_rules = any("rules" in metrics for metrics in classifiers.values())
    if has_rules:
        yield (
            "The figures above leave out the records that any model's rules decide. "
            "Those below include them, as each model's rules code them."
        )
    for pair in results.metrics["model_comparison"]:
        yield from _pair(pair)
        yield from _moves(pair, results)


def _pair(pair: dict[str, Any]) -> Iterator[str]:
    old, new, records = pair["old"], pair["new"], pair["records"]
    low, high = 100 * pair["difference_low"], 100 * pair["difference_high"]
    p_value = "p < 0.001" if pair["p_value"] < 0.001 else f"p = {pair['p_value']:.3f}"
    yield f"\nFrom {old} to {new}, on the same {records:,} records:"
    yield (
        f"  Accuracy goes from {pair['old_right'] / records:.1%} to "
        f"{pair['new_right'] / records:.1%}: {100 * pair['difference']:+.1f} points "
        f"(95% interval: {low:+.1f} to {high:+.1f})."
    )
    yield (
        f"  Only {old} is right on {pair['only_old_right']:,}, and only {new} on "
        f"{pair['only_new_right']:,}."
    )
    yield f"  {pair['verdict']} (McNemar's paired test, {p_value})."
    yield f"  {pair['changed']:,} answers change ({pair['changed_share']:.1%})."
    if pair["both_auto"]:
        yield (
            f"  Of the {pair['both_auto']:,} that both code automatically, "
            f"{pair['both_auto_changed']:,} change."
        )


def _moves(pair: dict[str, Any], results: Results) -> Iterator[str]:
    if not pair["moves"]:
        return
    rows = [("code", "true", pair["old"], pair["new"], "change")]
    for move in pair["moves"]:
        code = f"{move['class']} {results.title(move['class'])[:_TITLE_LENGTH]}".strip()
        true, old, new = (f"{move[name]:,}" for name in ("true_count", "old_count", "new_count"))
        rows.append((code, true, old, new, f"{move['change']:+,}"))
    yield "\nCodes whose counts move most:"
    yield from aligned(rows)
