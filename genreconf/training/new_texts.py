"""What the out-of-fold answers teach: how to rank candidates, and how new texts fare."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, run_starts
from genreconf.model.meta_classifier import FOLDS, MetaClassifier
from genreconf.model.ranker import Ranker
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability.calibration import Outcomes
from genreconf.training.examples import unit_keys
from genreconf.training.out_of_fold import AS_IT_IS, OutOfFold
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


def only_new(out_of_fold: OutOfFold, text_counts: pa.RecordBatch) -> OutOfFold:
    """Without the texts of several groups: groups stay whole, so those were not really held out."""
    texts, groups = text_counts["text"].to_numpy(), text_counts["group"].to_numpy()
    shared = texts[1:][(texts[1:] == texts[:-1]) & (groups[1:] != groups[:-1])]
    if not len(shared):
        return out_of_fold
    return out_of_fold.take(np.flatnonzero(~np.isin(out_of_fold["text_key"], shared)))


def fit_ranker(
    out_of_fold: OutOfFold, names: tuple[str, ...], plan: Plan
) -> tuple[Ranker, HeldOut]:
    """The ranker, and each record's answer from a part of it that did not learn from the record."""
    settings, candidates, truth = plan.settings, out_of_fold.candidates, out_of_fold["class"]
    units = unit_keys(out_of_fold["group_key"], out_of_fold["text_key"], settings.seed)
    weights, folds = _weights(out_of_fold), units % FOLDS
    right = candidates.classes == truth[:, None]
    # A stand-in label teaches nothing, unless there is no other.
    is_known = (out_of_fold["split"] == KNOWN) | (out_of_fold["split"] != KNOWN).all()
    real = slice(np.count_nonzero(out_of_fold["variant"] == AS_IT_IS))  # They come first.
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


def _weights(out_of_fold: OutOfFold) -> Array:
    """Each row's copies, as a share of those of its text's commonest code.

    A new text is a rare one, so a text counts once however often it was given. One that an index
    lists under three codes counts three times, as it will in use.
    """
    copies, text = out_of_fold["copies"], (out_of_fold["variant"], out_of_fold["text_key"])
    texts, pairs = run_starts(*text), run_starts(*text, out_of_fold["class"])
    commonest = np.maximum.reduceat(np.add.reduceat(copies, pairs), np.searchsorted(pairs, texts))
    return copies / np.repeat(commonest, np.diff(texts, append=len(copies)))
