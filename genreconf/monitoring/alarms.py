"""When a night deserves someone's attention.

The tests run every night, so each needs far more than the usual 5% to go off. Drift must also be
large enough to matter, because real nights differ by more than sampling alone.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from genreconf.analysis.counting import value_counts
from genreconf.arrays import Array
from genreconf.columns import equals
from genreconf.home.folder import Json
from genreconf.prediction.columns import AUTO, REJECTED, RULE, Prediction
from genreconf.report.alarm import Alarm

BASELINE_NIGHTS = 14
DRIFT_Z = 4.5  # Standard errors.

_LEAST_FALL_IN_SHARE = 0.05
_LEAST_RISE_IN_UNKNOWN = 0.03
_LEAST_RISE_ON_TRAINING = 0.2  # New records always differ somewhat from the training set.
_LEAST_SHIFT_IN_MIX = 0.15  # The share of records that would have to change code.
_MOST_REJECTED = 0.5
_MIX_CODES = 30
_FEWEST_RECORDS = 30

# A retrained model is like the one before if, on the same records, it stays within these changes.
_LIKE_CHANGE_IN_SHARE = (-0.025, 0.15)
_LIKE_CHANGE_IN_ACCURACY = 0.05

_ON_MISS = (
    "Have both sheets filled in, the audit sheet first, and check the audits for coders' slips. If "
    "those nights have been exported, export again once the backlog is cleared."
)
_ON_REJECTED = "See their reasons in the predictions, mend the inbox, and run the date again."
_ON_FALL = (
    "Check that the right files were delivered. If they were, plan for more review until the model "
    "has learned the new records."
)
_ON_UNKNOWN = (
    "Read some rows of the review sheet, for another language, question or encoding. If the "
    "records are sound, have the sheet filled in, so that the model learns the new words."
)
_ON_MIX = (
    "Ask whether the source of the records has changed, and have the audit sheet filled in, which "
    "shows whether the codes are still right."
)


@dataclass
class Profile:
    """Sums that describe the readable records that no rule decided.

    `auto` includes those that audits held back, and `unknown` sums their shares of new terms.
    """

    records: int = 0
    auto: int = 0
    unknown: float = 0.0
    unknown_squares: float = 0.0
    codes: dict[str, int] = field(default_factory=dict)

    def add(self, rows: Prediction, known_share: Array, passes_training_bound: Array) -> None:
        """Add some predictions, with two more facts about the model's answer to each."""
        counts = ~equals(rows.status, REJECTED) & ~equals(rows.decided_by, RULE)
        unknown = 1 - known_share[counts]
        # In whole 1024ths, which add up exactly in any order.
        unknown = (unknown[~np.isnan(unknown)] * 1024).round() / 1024
        auto = int((counts & (passes_training_bound | equals(rows.status, AUTO))).sum())
        sums = unknown.sum().item(), (unknown**2).sum().item()
        codes = value_counts(rows.predicted.filter(counts))
        self.merge(Profile(int(counts.sum()), auto, *sums, codes))

    def merge(self, other: "Profile") -> "Profile":
        """Add another night."""
        self.records += other.records
        self.auto += other.auto
        self.unknown += other.unknown
        self.unknown_squares += other.unknown_squares
        self.codes = dict(sorted((Counter(self.codes) + Counter(other.codes)).items()))
        return self


def raised(
    tonight: Json,
    earlier: Sequence[Json],
    unknown_in_training: float | None,
    title_of: Callable[[str], str],
) -> Iterator[str]:
    """All of a night's alarms, from its manifest and the records of the nights before."""
    rejected, read = tonight["counts"]["rejected"], tonight["rows_read"]
    if rejected > read * _MOST_REJECTED:
        finding = f"{rejected:,} of {read:,} records were rejected."
        yield Alarm("Most of the delivery is unusable", finding, _ON_REJECTED).text
    if tonight["miss"]:
        yield Alarm.parse(tonight["miss"])._replace(advice=_ON_MISS).text
    yield from drift(tonight, earlier[-BASELINE_NIGHTS:], unknown_in_training, title_of)


def drift(
    manifest: Json,
    earlier: Sequence[Json],
    unknown_in_training: float | None,
    title_of: Callable[[str], str] = lambda _: "",
) -> Iterator[str]:
    """Alarms from comparing a night with earlier ones that were coded in the same way.

    Without any, its unknown words are compared with those of the records held out in training.
    """

    def baseline(nights: Sequence[Json], *same: str) -> Profile:
        total = Profile()
        for night in nights:
            if all(night[name] == manifest[name] for name in same):
                total.merge(Profile(**night["profile"]))
        return total

    tonight = Profile(**manifest["profile"])
    if tonight.records < _FEWEST_RECORDS:
        return
    models = _like_models([*earlier, manifest])
    coded_alike = [night for night in earlier if night["model"] in models]
    yield from _share_coded(tonight, baseline(coded_alike, "edition", "rules", "target_accuracy"))
    yield from _unknown_words(tonight, baseline(earlier, "rules"), unknown_in_training)
    usual = baseline(coded_alike, "edition", "rules")
    if usual.records >= _FEWEST_RECORDS:
        yield from _mix(tonight.codes, usual.codes, title_of)


def _like_models(nights: Sequence[Json]) -> set[str]:
    """The last night's model, and those that it descends from by small steps.

    A job that retrains daily seldom has two nights with the same model.
    """
    models = {nights[-1]["model"]}
    for night, before in pairwise(reversed(nights)):
        scores = night.get("comparison")
        if not (scores and scores["hash"] == night["model"] and night["model"] in models):
            continue
        least, most = _LIKE_CHANGE_IN_SHARE
        more_right, checked = scores["right"] - scores["current_right"], scores["checked"]
        chance = math.sqrt(checked)  # Two standard errors, if a quarter of answers differ.
        if (
            scores.get("compared_with", before["model"]) == before["model"]
            and night["model_options"] == before.get("model_options")
            and scores["current_auto_share"] > 0  # A model that codes nothing is still unsettled.
            and least <= scores["auto_share"] - scores["current_auto_share"] <= most
            and abs(more_right) <= max(_LIKE_CHANGE_IN_ACCURACY * checked, chance)
        ):
            models.add(before["model"])
    return models


def _share_coded(tonight: Profile, usual: Profile) -> Iterator[str]:
    if usual.records < _FEWEST_RECORDS:
        return
    now, before, z = _compare(*((one.auto, one.auto, one.records) for one in (tonight, usual)))
    if z < -DRIFT_Z and before - now > min(_LEAST_FALL_IN_SHARE, before / 2):
        finding = (
            f"the model was sure of {now:.1%} of the night's records, against {before:.1%} on "
            "earlier nights."
        )
        yield Alarm("The share coded automatically fell", finding, _ON_FALL).text


def _unknown_words(tonight: Profile, usual: Profile, in_training: float | None) -> Iterator[str]:
    if usual.records >= _FEWEST_RECORDS:
        sums = ((one.unknown, one.unknown_squares, one.records) for one in (tonight, usual))
        now, before, z = _compare(*sums)
        has_risen, when = z > DRIFT_Z and now - before > _LEAST_RISE_IN_UNKNOWN, "on earlier nights"
    elif in_training is not None:
        now, before = tonight.unknown / tonight.records, in_training
        has_risen, when = now - before > _LEAST_RISE_ON_TRAINING, "in training"
    else:
        return
    if has_risen:
        finding = (
            f"{now:.1%} of the terms in the night's records are new to the model, against "
            f"{before:.1%} {when}."
        )
        yield Alarm("Unknown words rose", finding, _ON_UNKNOWN).text


def _compare(*samples: tuple[float, float, int]) -> tuple[float, float, float]:
    """Two means and their difference in standard errors, from sums, sums of squares and counts."""
    (total, squares, count), (other_total, other_squares, other_count) = samples
    mean, other = total / count, other_total / other_count
    everyone = count + other_count
    variance = (squares + other_squares) / everyone - ((total + other_total) / everyone) ** 2
    return (
        mean,
        other,
        (mean - other) / math.sqrt(max(variance, 1e-12) * (1 / count + 1 / other_count)),
    )


def _mix(
    tonight: dict[str, int], usual: dict[str, int], title_of: Callable[[str], str]
) -> Iterator[str]:
    """A chi-squared test over the commonest codes, with all the others as one."""
    totals = np.array([sum(tonight.values()), sum(usual.values())])
    if not totals.all():
        return
    both = Counter(tonight) + Counter(usual)
    codes = [
        code for code, n in both.most_common(_MIX_CODES) if n * totals.min() >= 5 * totals.sum()
    ]
    counts = np.array([[one.get(code, 0) for code in codes] for one in (tonight, usual)], float)
    counts = np.column_stack([counts, totals - counts.sum(axis=1)])
    expected = np.outer(totals, counts.sum(axis=0)) / totals.sum()
    freedom = max(len(codes), 1)
    chi = ((counts - expected) ** 2 / expected.clip(1)).sum() / freedom
    z = (chi ** (1 / 3) - 1 + 2 / (9 * freedom)) / math.sqrt(2 / (9 * freedom))  # Wilson-Hilferty.
    now, before = counts / totals[:, None]
    if codes and z > DRIFT_Z and abs(now - before).sum() / 2 > _LEAST_SHIFT_IN_MIX:
        most = abs(now - before)[:-1].argmax()
        code, title = codes[most], title_of(codes[most])
        finding = (
            f"the model gave the code {f'{code} ({title})' if title else code} to {now[most]:.1%} "
            f"of the night's records, against {before[most]:.1%} on earlier nights. No other code "
            "changed more."
        )
        yield Alarm("The mix of codes shifted", finding, _ON_MIX).text
