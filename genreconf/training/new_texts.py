"""What the out-of-fold answers teach: how to rank candidates, and how new texts fare."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, run_starts
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.model.meta_classifier import FOLDS, MetaClassifier
from genreconf.model.ranker import Ranker
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability.calibration import Outcomes
from genreconf.training.examples import unit_keys
from genreconf.training.out_of_fold import DECIDED, OutOfFold
from genreconf.training.plan import Plan
from genreconf.training.statistics import KNOWN

FEWEST_TO_PICK = 100  # With fewer right candidates to learn from, the members' ranking is better.


class HeldOut(NamedTuple):
    """The real records of the out-of-fold answers, once these are ranked."""

    rows: pa.RecordBatch
    outcomes: Outcomes

    def take(self, rows: Array) -> "HeldOut":
        """Some of them."""
        return HeldOut(self.rows.take(rows), self.outcomes.take(rows))


def only_new(out_of_fold: OutOfFold, text_counts: pa.RecordBatch, plan: Plan) -> OutOfFold:
    """Without the families of several groups: groups stay whole, so those were not held out."""
    families = plan.near_copies.family_keys(text_counts["text"].to_numpy())
    order = np.argsort(families)
    families, groups = families[order], text_counts["group"].to_numpy()[order]
    shared = families[1:][(families[1:] == families[:-1]) & (groups[1:] != groups[:-1])]
    if not len(shared):
        return out_of_fold
    is_shared = np.isin(plan.near_copies.family_keys(out_of_fold["text_key"]), shared)
    return out_of_fold.take(np.flatnonzero(~is_shared))


def fit_ranker(
    out_of_fold: OutOfFold, names: tuple[str, ...], plan: Plan
) -> tuple[Ranker, HeldOut]:
    """The ranker, and each record's answer from a part of it that did not learn from the record."""
    settings, candidates, truth = plan.settings, out_of_fold.candidates, out_of_fold["class"]
    families = plan.near_copies.family_keys(out_of_fold["text_key"])
    units = unit_keys(out_of_fold["group_key"], families, settings.seed)
    mean_weights = out_of_fold["units"] / (WEIGHT_UNIT * out_of_fold["copies"])  # Of `--weight`.
    weights, folds = _shares(out_of_fold, families) * mean_weights, units % FOLDS
    right = candidates.classes == truth[:, None]
    # A stand-in label teaches nothing, unless there is no other.
    is_known = (out_of_fold["split"] == KNOWN) | (out_of_fold["split"] != KNOWN).all()
    real = slice(np.count_nonzero(out_of_fold["variant"] <= DECIDED))  # They come first.
    meta, tie_breaker, probabilities = None, None, None
    if names:
        meta, probabilities = MetaClassifier.fit(
            names,
            candidates.features,
            present=candidates.classes >= 0,
            right=right,
            weights=weights * is_known,
            folds=folds,
            seed=settings.seed,
        )
        probabilities = probabilities[real]
    candidates, truth, folds = candidates.take(real), truth[real], folds[real]
    picks = settings.learner == "auto" and int(right[real][is_known[real]].sum()) >= FEWEST_TO_PICK
    if picks and probabilities is not None and candidates.by_kind.shape[2]:
        tie_breaker = TieBreaker.fit(candidates, truth)
        for own in (folds == fold for fold in range(FOLDS)):
            blind = TieBreaker.fit(candidates.take(~own), truth[~own])
            probabilities[own] = blind.decide(candidates.take(own), probabilities[own])
    ranker = Ranker(meta, tie_breaker, picks, by_margin=settings.reliability == "threshold")
    answers = ranker.ranked(candidates, probabilities)
    answers = answers._replace(stratum=out_of_fold["stratum"][real])
    outcomes = Outcomes(answers, truth, weights[real], units[real], out_of_fold["rule_key"][real])
    return ranker, HeldOut(out_of_fold.rows[real], outcomes)


def _shares(out_of_fold: OutOfFold, families: Array) -> Array:
    """Each row's copies, as a share of those of its family's commonest code.

    A new text is a rare one, so a text and its near copies count once, however often they were
    given. One that an index lists under three codes counts three times, as it will in use.
    """
    keys = out_of_fold["variant"], families, out_of_fold["class"]
    order = np.lexsort(keys[::-1])
    *family, classes = (column[order] for column in keys)
    firsts, pairs = run_starts(*family), run_starts(*family, classes)
    per_code = np.add.reduceat(out_of_fold["copies"][order], pairs)
    commonest = np.empty(len(order))
    commonest[order] = np.repeat(
        np.maximum.reduceat(per_code, np.searchsorted(pairs, firsts)),
        np.diff(firsts, append=len(order)),
    )
    return out_of_fold["copies"] / commonest
