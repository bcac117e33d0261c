"""Keep the target accuracy under rules that a model was not trained with.

New rules may take the easy records and leave the model the rest. A model holds no texts, but it
has a key and the answer of each held-out record. A rule about one text is found by its key. One
with `*` is assumed to take the records that were answered with its code.
"""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.current_codes import CurrentCodes
from genreconf.coding.rules import Rules, text_keys
from genreconf.features.fields import Fields
from genreconf.features.spelling import Spelling
from genreconf.model.model import Model
from genreconf.records import Record
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.strata import DESCRIPTIONS, NEW, SEEN, STRATA
from genreconf.reliability.thresholds import NEVER

log = logging.getLogger(__name__)

_NEARLY_ALL = 0.99


def for_new_texts(rules: Rules | None, seen: Array, spelling: Spelling) -> Rules | None:
    """The rules that can decide texts other than those with the `seen` equality keys.

    A held-out record stands for a text that training never saw. If the rules merely list the
    training texts, they decide every held-out record but no such text, and so do not count.
    """
    if rules is None or not rules.is_verbatim.any():
        return rules
    texts = rules.texts.filter(rules.is_verbatim)
    records = Record.of({Record.text: texts, Record.image: None}).batch
    is_seen = np.isin(Fields(records, spelling).dedup_keys(), seen)
    return rules.take(~rules.is_verbatim) if is_seen.mean() >= _NEARLY_ALL else rules


def stratum_min_scores(model: Model, rules: Rules, codes: CurrentCodes) -> tuple[float, ...]:
    """For each stratum: a higher threshold if the records that rules leave miss the target, or 0.

    A threshold on probabilities is capped at the target, which any subset of such answers meets.
    """
    added, thresholds = _new_rules(rules, model.rules), model.subgroup_thresholds
    if thresholds is None or added is None:
        return (0.0,) * len(STRATA)
    seen = model.seen_texts.keys if model.seen_texts else np.zeros(0, np.uint64)
    for_new = for_new_texts(added, seen, model.ensemble.spelling)
    reliabilities = [group.reliability for group in thresholds.groups] or [thresholds.overall]
    by_group = [_min_scores(reliability, added, for_new, codes) for reliability in reliabilities]
    min_scores = np.max(by_group, axis=0).tolist()
    for name, min_score in zip(STRATA, min_scores, strict=True):
        if min_score:
            log.warning(
                "The rules take easy records, so fewer of the other %s are coded automatically. "
                "Train with these --rules to set the thresholds exactly.",
                DESCRIPTIONS[name],
            )
    if any(reliability.thresholds[SEEN].whole == NEVER for reliability in reliabilities):
        min_scores[SEEN] = max(min_scores[SEEN], min_scores[NEW])  # They are judged as new texts.
    return tuple(min_scores)


def _min_scores(
    reliability: Reliability, added: Rules, for_new: Rules | None, codes: CurrentCodes
) -> list[float]:
    min_scores = [0.0] * len(STRATA)
    for number, name in enumerate(STRATA):
        applied = added if number == SEEN else for_new
        if applied is None or name not in reliability.calibration:
            continue
        held_out = reliability.calibration[name]
        has_rule_code = np.asarray(
            pc.is_in(codes.answers, applied.codes.filter(~applied.is_verbatim))
        )
        is_taken = np.isin(held_out.text_keys, text_keys(applied.texts.filter(applied.is_verbatim)))
        remaining = held_out.take(~is_taken & ~has_rule_code[held_out.classes])
        is_auto = remaining.score >= reliability.thresholds[number].whole
        if remaining.weights[is_auto] @ (remaining.right[is_auto] - reliability.target) < 0:
            min_scores[number] = remaining.thresholds(
                reliability.stratum_bound, reliability.target, 0
            ).whole
            if number == SEEN or not reliability.by_margin:
                min_scores[number] = min(min_scores[number], reliability.target)
    return min_scores


def _new_rules(rules: Rules, trained_with: Rules | None) -> Rules | None:
    if trained_with is None:
        return rules
    return rules.take(~np.asarray(pc.is_in(_whole_rows(rules), _whole_rows(trained_with))))


def _whole_rows(rules: Rules) -> pa.Array:
    cells = (column.cast(pa.string()) for column in (rules.texts, *rules.conditions.values()))
    return pc.binary_join_element_wise(*cells, "\t")
