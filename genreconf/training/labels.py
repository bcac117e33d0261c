"""Check a training set's labels."""

import logging

import numpy as np

from genreconf.arrays import Array
from genreconf.coding.codebook import UNCODABLE, Codebook
from genreconf.training.plan import Plan

log = logging.getLogger(__name__)

_NAMED_LABELS = 10


def warn_of_labels(plan: Plan, codebook: Codebook | None) -> None:
    """Point out labels that look damaged, do not fit the template, or are not in the code book."""
    special = plan.subclasses.special if plan.subclasses else []
    for labels, fault in (
        (plan.stats.damaged_labels(), "look damaged by a spreadsheet; save codes as text"),
        ([code for code in special if code != UNCODABLE], "do not fit --parts and stay whole"),
        (
            _unlisted(plan, codebook),
            "are never coded automatically, as they are not in the code book",
        ),
    ):
        if labels:
            some = ", ".join(labels[:_NAMED_LABELS]) + (", ..." if labels[_NAMED_LABELS:] else "")
            log.warning("Labels that %s (%d): %s", fault, len(labels), some)


def _unlisted(plan: Plan, codebook: Codebook | None) -> list[str]:
    if codebook is None:
        return []
    cut = plan.level.cut if plan.level else str
    listed = {UNCODABLE, *map(cut, codebook.entries)}
    return [code for code in plan.classes if cut(code) not in listed]


def codable(plan: Plan, codebook: Codebook | None) -> Array:
    """Whether each class can be `auto`. A model with one class has shown nothing, so it cannot."""
    return ~np.isin(plan.classes, _unlisted(plan, codebook)) & (len(plan.classes) > 1)
