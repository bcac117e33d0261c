"""How texts that training has seen fare: each record is predicted from the others of its text.

Agreement can be faked by copying a row, and only its id tells a copy from a second coder. So a
record is held out together with as many equal records as could be its copies: one, unless the
counts or the ids say otherwise. A group's records count as one, and are held out together.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, run_starts
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.reliability.answers import Answers, rounded
from genreconf.reliability.calibration import Outcomes
from genreconf.reliability.seen_texts import SeenTexts, commonest_first, posterior
from genreconf.training.plan import Plan
from genreconf.training.repeats import copied_times
from genreconf.training.text_counts import ONE_RECORD

USUAL_STRENGTH = 0.8  # Until repeats say more, one record makes its code just the likelier one.
MOST_HELD_OUT = 30_000

_STRENGTHS = np.geomspace(0.01, 10, 31)
_FEWEST_TO_FIT = 30  # Held-out records.
_CANDIDATES = 6  # Of a text's classes, the commonest so many can be its answer.


def fit_seen_texts(
    rows: pa.RecordBatch, priors: Array, plan: Plan, only_guessed: pa.RecordBatch
) -> tuple[SeenTexts, Outcomes]:
    """From the rows of `TextCounts`, and the standing that each got while it was held out.

    The members have also learned by heart the texts whose codes were `only_guessed`. Those count
    as seen, without any evidence.
    """
    texts, classes, groups = (rows[name].to_numpy() for name in ("text", "class", "group"))
    records = rows["copies"].to_numpy() / ONE_RECORD
    counts = np.where(groups > 0, 1, records)
    sizes = np.add.reduceat(counts, run_starts(texts)).round().astype(np.int64)
    times = copied_times(sizes, plan.stats.numbered)
    together = np.where(groups > 0, 1, max(times, 1 if plan.stats.repeats.copies > 1 else 2))
    weights = rows["units"].to_numpy() / (WEIGHT_UNIT * rows["copies"].to_numpy())
    evidence = _weighted(counts, weights, texts)
    seen = _no_texts(plan).plus(texts, classes, evidence, priors)

    is_repeated = _sums_by_text(counts, texts).round(2) > together
    repeated = np.flatnonzero(is_repeated & np.asarray(rows["is_left"]))
    drawn = repeated[_evenly(records[repeated])]
    held_out = (evidence * np.minimum(together / counts, 1))[drawn]
    left = _without(seen, texts[drawn], classes[drawn], held_out)
    candidates, others = left[0], left[1:]
    if len(drawn) >= _FEWEST_TO_FIT:
        right = candidates[:, 0] == classes[drawn]
        losses = [_log_loss(posterior(*others, one)[:, 0], right) for one in _STRENGTHS]
        seen = replace(seen, strength=float(_STRENGTHS[np.argmin(losses)]))
    probabilities = posterior(*others, seen.strength)
    answers = Answers.of(
        classes=candidates,
        probabilities=probabilities,
        confidence=rounded(probabilities[:, 0]),
        margin=np.zeros(len(drawn)),
        known_share=np.ones(len(drawn)),
        features=np.zeros((len(drawn), 0)),
    )
    # Copies are right or wrong together, so each run of that many draws from a row is one unit.
    first_draws = np.searchsorted(drawn, drawn)
    originals = first_draws + (np.arange(len(drawn)) - first_draws) // times
    units = np.where(groups[drawn] > 0, groups[drawn], originals.astype(np.uint64))
    rule_keys = rows["rule_key"].to_numpy()[drawn]
    if len(only_guessed):
        guessed = (only_guessed[name].to_numpy() for name in ("text", "class"))
        seen = seen.plus(*guessed, *np.zeros((2, len(only_guessed))))
    return seen, Outcomes(answers, classes[drawn], weights[drawn], units, rule_keys)


def _no_texts(plan: Plan) -> SeenTexts:
    return SeenTexts(
        keys=np.zeros(0, np.uint64),
        classes=np.zeros(0, np.int32),
        counts=np.zeros(0, np.float32),
        priors=np.zeros(0, np.float32),
        strength=USUAL_STRENGTH,
        picks=plan.keep_exact_matches,
        by_margin=plan.settings.reliability != "meta",
    )


def _sums_by_text(values: Array, texts: Array) -> Array:
    """For each row, the sum over the rows of its text."""
    firsts = run_starts(texts)
    return np.repeat(np.add.reduceat(values, firsts), np.diff(firsts, append=len(texts)))


def _weighted(counts: Array, weights: Array, texts: Array) -> Array:
    """Each text's total count, shared among its rows by their weight."""
    return counts * weights * _sums_by_text(counts, texts) / _sums_by_text(counts * weights, texts)


def _evenly(records: Array) -> Array:
    """Each row as often as it has records, or a systematic sample of `MOST_HELD_OUT` of those."""
    count = int(min(records.sum().round(), MOST_HELD_OUT))
    places = (np.arange(count) + 0.5) * records.sum() / max(count, 1)
    return np.searchsorted(np.cumsum(records), places)


def _without(
    seen: SeenTexts, texts: Array, truth: Array, held_out: Array
) -> tuple[Array, Array, Array, Array]:
    """The candidates, counts, priors and totals of texts, less `held_out` of the true class."""
    firsts, ends = seen.entries(texts)
    entries = firsts[:, None] + np.arange(_CANDIDATES)
    candidates = np.where(entries < ends[:, None], seen.classes.take(entries, mode="clip"), -1)
    counts, priors, totals = seen.evidence(texts, candidates.astype(np.int64))
    counts = (counts - held_out[:, None] * (candidates == truth[:, None])).round(4).clip(0)
    return *commonest_first(candidates, counts, priors * (counts > 0)), totals - held_out


def _log_loss(confidence: Array, right: Array) -> float:
    return float(-np.log(np.where(right, confidence, 1 - confidence).clip(1e-6)).sum())
