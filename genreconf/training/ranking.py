"""Fit the ranker, which orders a record's candidates, to the out-of-fold answers."""

from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, run_starts
from genreconf.learners.base import WEIGHT_UNIT
from genreconf.model.meta_classifier import FOLDS, MetaClassifier
from genreconf.model.ranker import Ranker
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability.answers import Answers
from genreconf.reliability.calibration import Outcomes
from genreconf.training.examples import cluster_keys
from genreconf.training.out_of_fold import DECIDED, OutOfFold
from genreconf.training.plan import Plan
from genreconf.training.rows import NOT_SPLIT, OutOfFoldRow, TextCount

FEWEST_TO_CHOOSE = 100  # With fewer right candidates to learn from, the members' ranking is better.


class HeldOut(NamedTuple):
    """Out-of-fold rows, with their ranked answers and true classes."""

    rows: OutOfFoldRow
    outcomes: Outcomes

    def take(self, rows: Array) -> "HeldOut":
        """Some of the rows, by their numbers or by a mask."""
        return HeldOut(self.rows.take(rows), self.outcomes.take(rows))

    def answered(self, answers: Answers) -> "HeldOut":
        """The same rows with other answers."""
        return HeldOut(self.rows, self.outcomes._replace(answers=answers))


def without_leaked_texts(out_of_fold: OutOfFold, text_counts: TextCount, plan: Plan) -> OutOfFold:
    """Drop the texts that occur in several groups, since those can be in several folds at once."""
    families = plan.near_copies.family_keys(text_counts.text_key)
    order = np.argsort(families)
    families, groups = families[order], text_counts.group_key[order]
    leaked = families[1:][(families[1:] == families[:-1]) & (groups[1:] != groups[:-1])]
    if not len(leaked):
        return out_of_fold
    is_kept = ~np.isin(plan.near_copies.family_keys(out_of_fold.rows.text_key), leaked)
    return OutOfFold(out_of_fold.rows.take(is_kept), out_of_fold.candidates.take(is_kept))


def fit_ranker(
    out_of_fold: OutOfFold, features: tuple[str, ...], plan: Plan
) -> tuple[Ranker, HeldOut]:
    """The ranker, and each row's answer from a meta-classifier that was not fitted to that row."""
    settings, rows, candidates = plan.settings, out_of_fold.rows, out_of_fold.candidates
    families = plan.near_copies.family_keys(rows.text_key)
    clusters = cluster_keys(rows.group_key, families, settings.seed)
    mean_weights = rows.total_weight / (WEIGHT_UNIT * rows.copies)  # Of `--weight`.
    weights, folds = _family_shares(rows, families) * mean_weights, clusters % FOLDS
    truth = rows.class_number
    right = candidates.classes == truth[:, None]
    # Guessed labels of split codes are not learned from, unless all labels are guesses.
    is_known = (rows.split_number == NOT_SPLIT) | (rows.split_number != NOT_SPLIT).all()
    unaltered = slice(np.count_nonzero(rows.variant <= DECIDED))  # Sorted first.
    meta, tie_breaker, probabilities = None, None, None
    if features:
        meta, probabilities = MetaClassifier.fit(
            features,
            candidates.features,
            present=candidates.classes >= 0,
            right=right,
            weights=weights * is_known,
            folds=folds,
            seed=settings.seed,
        )
        probabilities = probabilities[unaltered]
    candidates, truth, folds = candidates.take(unaltered), truth[unaltered], folds[unaltered]
    chooses_answer = (
        settings.learner == "auto"
        and int(right[unaltered][is_known[unaltered]].sum()) >= FEWEST_TO_CHOOSE
    )
    if chooses_answer and probabilities is not None and candidates.by_kind.shape[2]:
        tie_breaker = TieBreaker.fit(candidates, truth)
        for in_fold in (folds == fold for fold in range(FOLDS)):
            without_fold = TieBreaker.fit(candidates.take(~in_fold), truth[~in_fold])
            probabilities[in_fold] = without_fold.decide(
                candidates.take(in_fold), probabilities[in_fold]
            )
    ranker = Ranker(
        meta, tie_breaker, chooses_answer, by_margin=settings.reliability == "threshold"
    )
    answers = ranker.ranked(candidates, probabilities)
    answers = answers._replace(stratum=rows.stratum[unaltered])
    outcomes = Outcomes(
        answers,
        truth,
        weights[unaltered],
        clusters[unaltered],
        rows.rule_key[unaltered],
        rows.cell[unaltered],
    )
    return ranker, HeldOut(OutOfFoldRow(rows.batch[unaltered]), outcomes)


def _family_shares(rows: OutOfFoldRow, families: Array) -> Array:
    """Each row's copies, divided by those of the commonest code in its family of near copies.

    New texts are rare texts, so a text and its near copies count once, however often they were
    given. A text that an index lists under three codes counts three times, as it will in use.
    """
    keys = rows.variant, families, rows.class_number
    order = np.lexsort(keys[::-1])
    *family, classes = (column[order] for column in keys)
    firsts, pairs = run_starts(*family), run_starts(*family, classes)
    per_code = np.add.reduceat(rows.copies[order], pairs)
    commonest = np.empty(len(order))
    commonest[order] = np.repeat(
        np.maximum.reduceat(per_code, np.searchsorted(pairs, firsts)),
        np.diff(firsts, append=len(order)),
    )
    return rows.copies / commonest
