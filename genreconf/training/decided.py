"""Learn from what people have decided in a nightly job.

Every decision trains the members and, while its fold holds it out, the meta-classifier. Reviewed
records are chosen for being hard, so beside a training set, decisions set no threshold. The audits
among them are a random sample, and the job sets a threshold from the answers of `audits.py`.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.features.fields import Fields
from genreconf.model.model import Model
from genreconf.reliability.levels import branch_scores
from genreconf.reliability.seen_texts import SeenTexts
from genreconf.training.plan import DecidedRecord, Plan
from genreconf.training.ranking import HeldOut


class JobState(NamedTuple):
    """What a nightly job brings to a training.

    Attributes:
        decided: The decisions to learn beside the training set. Empty if they take its place.
        audits: The decisions that were drawn at random.
        earlier: A model of the same training set and options, whose encoder can be used again.
    """

    decided: DecidedRecord
    audits: DecidedRecord
    earlier: Model | None = None


def with_decided_texts(seen: SeenTexts, plan: Plan, held_out: HeldOut | None) -> SeenTexts:
    """The seen texts, with one more record for each of the plan's decisions."""
    if not len(plan.decided):
        return seen
    fields = Fields(plan.decided)
    classes, priors = plan.class_numbers(plan.decided), np.zeros(len(plan.decided))
    if held_out is not None:
        positions = pc.index_in(fields.content_keys(), pa.array(held_out.rows.content_key))
        answers = held_out.outcomes.answers.take(np.asarray(positions.drop_null()))
        has_answer = np.asarray(positions.is_valid())
        priors[has_answer] = branch_scores(answers, classes[has_answer], plan.representatives)
    return seen.plus(fields.dedup_keys(), classes, np.ones(len(classes)), priors)
