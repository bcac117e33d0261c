"""Learn from held-out answers how far the model's answers to new and seen texts can be trusted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.reliability.calibration import Outcomes
from genreconf.reliability.denials import KnownDenials
from genreconf.reliability.levels import branch_scores, summed
from genreconf.reliability.novelty import Novelty
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.seen_texts import SeenTexts
from genreconf.training.labels import codable
from genreconf.training.plan import Plan
from genreconf.training.ranking import HeldOut
from genreconf.training.rows import TextCount
from genreconf.training.seen_texts import fit_seen_texts
from genreconf.training.text_counts import pair_keys


class Evidence(NamedTuple):
    """Everything that the thresholds are set from."""

    seen_texts: SeenTexts
    seen: Outcomes  # Of records that were predicted from the other records of their text.
    new: Outcomes  # Of the calibration rows.
    is_verifiable: Array  # (classes,) whether the labels can show how often the class is right


def fit_novelty(
    calibration_rows: HeldOut, features: Sequence[str], denials: Sequence[KnownDenials], plan: Plan
) -> tuple[Novelty, HeldOut]:
    """The novelty detector, and the calibration rows with a score of zero where it refuses them."""
    answers = calibration_rows.outcomes.answers
    screened = answers if plan.representatives is None else summed(answers, plan.representatives)
    learners = [name for view in plan.views for name in view.learners]
    novelty = Novelty.fit(screened, features, learners, plan.required_fields, denials)
    return novelty, calibration_rows.answered(answers.restricted_to(novelty.is_familiar(screened)))


def gather_evidence(
    text_counts: TextCount, held_out: HeldOut, calibration_rows: HeldOut, plan: Plan
) -> Evidence:
    """The seen texts, and the outcomes for both seen and new texts."""
    seen_texts, seen = fit_seen_texts(text_counts, _priors(text_counts, held_out, plan), plan)
    return Evidence(seen_texts, seen, calibration_rows.outcomes, np.ones(len(plan.classes), bool))


def fit_reliability(
    evidence: Evidence, novelty: Novelty, plan: Plan, codebook: Codebook | None
) -> Reliability:
    """The calibration set of each stratum, from which its thresholds follow."""
    reliability = Reliability.fit(
        evidence.new,
        novelty,
        seen=evidence.seen,
        part_numbers=plan.part_numbers,
        codable=codable(plan, codebook),
        is_verifiable=evidence.is_verifiable,
        subgroups=plan.subgroups,
        target=plan.settings.target,
        by_margin=plan.settings.reliability != "meta",
    )
    return replace(reliability, novelty_depth=plan.level.depth if plan.level else 0)


def _priors(text_counts: TextCount, held_out: HeldOut, plan: Plan) -> Array:
    """For each text and class, the text's held-out score if that class was the answer, or 0.

    At a level, it is the score of the class's branch.
    """
    wanted = pair_keys(text_counts.text_key, text_counts.class_number)
    answered = pair_keys(held_out.rows.text_key, held_out.outcomes.truth)
    positions = pc.index_in(pa.array(wanted), pa.array(answered))
    scores = branch_scores(held_out.outcomes.answers, held_out.outcomes.truth, plan.representatives)
    return pa.array(scores).take(positions).fill_null(0).to_numpy()
