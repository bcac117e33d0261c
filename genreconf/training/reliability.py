"""How far a model's answers can be trusted: to new texts, and to seen ones."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.features.keys import combine_keys
from genreconf.reliability.denials import KnownDenials
from genreconf.reliability.novelty import Novelty
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.seen_texts import SeenTexts
from genreconf.training.labels import codable
from genreconf.training.new_texts import HeldOut
from genreconf.training.plan import Plan
from genreconf.training.seen_texts import fit_seen_texts
from genreconf.training.split_evidence import SplitEvidence


def fit_reliability(
    plan: Plan,
    codebook: Codebook | None,
    *,
    texts: pa.RecordBatch,
    held_out: HeldOut,
    judges: HeldOut,
    features: Sequence[str],
    denials: Sequence[KnownDenials],
) -> tuple[SeenTexts, Reliability]:
    """From the rows of `TextCounts`, and the held-out answers, of which the `judges` set the bound.

    `features` names the meta-features of the judges' answers.
    """
    new = judges.outcomes
    novelty = Novelty.fit(new.answers, features, plan.required, denials)
    new = new._replace(answers=new.answers.restricted_to(novelty.is_familiar(new.answers)))
    splits = SplitEvidence.of(texts, plan)
    texts, only_guessed = splits.seen_counts(texts)
    seen_texts, seen = fit_seen_texts(texts, _priors(texts, held_out), plan, only_guessed)
    return seen_texts, Reliability.fit(
        splits.fair(new, judges.rows["split"].to_numpy()),
        novelty,
        seen=splits.fair(seen),
        numbers=plan.part_numbers,
        codable=codable(plan, codebook),
        is_judged=splits.is_judged,
        target=plan.settings.target,
        by_margin=plan.settings.reliability != "meta",
    )


def _priors(texts: pa.RecordBatch, held_out: HeldOut) -> Array:
    """For each row of the text counts: its standing when held out, if its class was the answer."""
    answers, truth = held_out.outcomes[:2]
    answered = combine_keys([held_out.rows["text_key"].to_numpy(), truth.view(np.uint64)])
    wanted = combine_keys([texts["text"].to_numpy(), texts["class"].to_numpy().view(np.uint64)])
    places = pc.index_in(pa.array(wanted), pa.array(answered))
    return pa.array(answers.score_of(truth)).take(places).fill_null(0).to_numpy()
