"""Measure accuracy on seen texts, by predicting each record from the other records of its text.

Agreement can be faked by copying a row, and only its id tells a copy from a second coder. So a
record is held out together with as many equal records as could be its copies: one, unless the
counts or the ids say otherwise. A group's records count as one, and are held out together.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from genreconf.arrays import Array, run_starts
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.reliability.answers import Answers, rounded
from genreconf.reliability.calibration import Outcomes
from genreconf.reliability.seen_texts import SeenTexts, commonest_first, posterior
from genreconf.training.plan import Plan
from genreconf.training.repeats import copied_times
from genreconf.training.rows import TextCount
from genreconf.training.text_counts import ONE_RECORD

USUAL_STRENGTH = 0.8  # The prior's default strength: one record just outweighs it.
MOST_HELD_OUT = 30_000

_STRENGTHS = np.geomspace(0.01, 10, 31)
_FEWEST_TO_FIT = 30  # Held-out records.
_CANDIDATES = 6  # This many of a text's commonest classes can be its answer.


def fit_seen_texts(rows: TextCount, priors: Array, plan: Plan) -> tuple[SeenTexts, Outcomes]:
    """The seen texts, and the outcomes of predicting their records from one another.

    `priors` has each row's score from when its text was held out.
    """
    texts, classes, groups = rows.text_key, rows.class_number, rows.group_key
    records = rows.copies / ONE_RECORD
    counts = np.where(groups > 0, 1, records)
    sizes = np.add.reduceat(counts, run_starts(texts)).round().astype(np.int64)
    times_copied = copied_times(sizes, plan.stats.numbered)
    held_out_together = np.where(
        groups > 0, 1, max(times_copied, 1 if plan.stats.repeats.copies > 1 else 2)
    )
    weights = rows.total_weight / (WEIGHT_UNIT * rows.copies)
    evidence = _weighted(counts, weights, texts)
    seen = stored = no_seen_texts(plan).plus(texts, classes, evidence, priors)
    if plan.representatives is not None:
        seen, classes = stored.merged(plan.representatives), plan.representatives[classes]

    is_repeated = sums_by_text(counts, texts).round(2) > held_out_together
    repeated = np.flatnonzero(is_repeated & rows.is_left_to_model)
    drawn = repeated[_systematic_sample(records[repeated])]
    held_out = (evidence * np.minimum(held_out_together / counts, 1))[drawn]
    candidates, counts_left, priors_left, totals_left = _without(
        seen, texts[drawn], classes[drawn], held_out
    )
    posterior_at = partial(posterior, counts_left, priors_left, totals_left)
    if len(drawn) >= _FEWEST_TO_FIT:
        right = candidates[:, 0] == classes[drawn]
        losses = [_log_loss(posterior_at(strength)[:, 0], right) for strength in _STRENGTHS]
        seen = replace(seen, strength=float(_STRENGTHS[np.argmin(losses)]))
    probabilities = posterior_at(seen.strength)
    answers = Answers.of(
        classes=candidates,
        probabilities=probabilities,
        confidence=rounded(probabilities[:, 0]),
        margin=np.zeros(len(drawn)),
        known_share=np.ones(len(drawn)),
        features=np.zeros((len(drawn), 0)),
    )
    # Copies are right or wrong together, so each run of that many draws from a row is one cluster.
    first_draws = np.searchsorted(drawn, drawn)
    originals = first_draws + (np.arange(len(drawn)) - first_draws) // times_copied
    clusters = np.where(groups[drawn] > 0, groups[drawn], originals.astype(np.uint64))
    outcomes = Outcomes(
        answers, classes[drawn], weights[drawn], clusters, rows.rule_key[drawn], rows.cell[drawn]
    )
    return replace(stored, strength=seen.strength), outcomes


def no_seen_texts(plan: Plan) -> SeenTexts:
    """An empty table of seen texts, with the plan's settings."""
    return SeenTexts(
        keys=np.zeros(0, np.uint64),
        classes=np.zeros(0, np.int32),
        counts=np.zeros(0, np.float32),
        priors=np.zeros(0, np.float32),
        strength=USUAL_STRENGTH,
        picks=plan.keep_exact_matches,
        by_margin=plan.settings.reliability != "meta",
    )


def sums_by_text(values: Array, texts: Array) -> Array:
    """For each row, the sum over the rows of its text."""
    firsts = run_starts(texts)
    return np.repeat(np.add.reduceat(values, firsts), np.diff(firsts, append=len(texts)))


def _weighted(counts: Array, weights: Array, texts: Array) -> Array:
    """Each text's total count, shared among its rows by their weight."""
    return counts * weights * sums_by_text(counts, texts) / sums_by_text(counts * weights, texts)


def _systematic_sample(records: Array) -> Array:
    """Each row as often as it has records, or a systematic sample of `MOST_HELD_OUT` of those."""
    count = int(min(records.sum().round(), MOST_HELD_OUT))
    places = (np.arange(count) + 0.5) * records.sum() / max(count, 1)
    return np.searchsorted(np.cumsum(records), places)


def _without(
    seen: SeenTexts, texts: Array, truth: Array, held_out: Array
) -> tuple[Array, Array, Array, Array]:
    """The candidates, counts, priors and totals of texts, after removing the `held_out` counts."""
    firsts, ends = seen.entries(texts)
    entries = firsts[:, None] + np.arange(_CANDIDATES)
    candidates = np.where(entries < ends[:, None], seen.classes.take(entries, mode="clip"), -1)
    counts, priors, totals = seen.evidence(texts, candidates.astype(np.int64))
    counts = (counts - held_out[:, None] * (candidates == truth[:, None])).round(4).clip(0)
    return *commonest_first(candidates, counts, priors * (counts > 0)), totals - held_out


def _log_loss(confidence: Array, right: Array) -> float:
    return float(-np.log(np.where(right, confidence, 1 - confidence).clip(1e-6)).sum())
