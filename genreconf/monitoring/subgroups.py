"""Hold the audits' thresholds in each subgroup, as training does with its calibration sets.

A subgroup has a separate threshold if it has enough audits, if training gave it one, or if its
audits refute the target under the threshold of all records. The others of a column are pooled. A
pool without such evidence takes the threshold of all records.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from genreconf.monitoring.samples import Audit, Subgroup
from genreconf.monitoring.thresholds import Refutation, Sample, Threshold, accepted_by_day
from genreconf.reliability.subgroups import values_of
from genreconf.reliability.thresholds import NEVER, RISK

# A subgroup needs this many times the audits that would prove the target if all were right.
_AUDITS_PER_PROOF = 4

ByDay = dict[int, Threshold]


@dataclass(frozen=True)
class JoinedThreshold(Threshold):
    """The threshold of a day on which some subgroups have separate ones.

    Attributes:
        refuted_in: The subgroups whose separate thresholds were refuted, the least accurate first.
    """

    refuted_in: tuple[tuple[Subgroup, Refutation], ...] = ()


@dataclass(frozen=True)
class AuditedSubgroups:
    """Divides audits among subgroups.

    Attributes:
        trained: For each column of `--by`, the values to which training gave separate thresholds.
    """

    audits: Audit
    target: float
    trained: Sequence[Collection[str]]

    def with_evidence(self) -> Iterator[Subgroup]:
        """The subgroups that have enough audits, or separate thresholds from training."""
        for column, trained in enumerate(self.trained):
            sizes = Counter(values_of(self.audits.batch, column).to_pylist())
            large = (value for value, size in sizes.items() if size >= self._fewest_audits)
            yield from (Subgroup(column, (value,)) for value in sorted({*trained, *large}))

    def thresholds(self, overall: ByDay, thresholds_of: Callable[[Subgroup], ByDay]) -> ByDay:
        """Each day's threshold, given that of all records and a way to set a subgroup's."""
        parts: dict[int, list[tuple[Subgroup, Threshold]]] = {day: [] for day in overall}
        accepted = self.audits.take(accepted_by_day(overall, self.audits))
        promising = set()
        for subgroup, is_separate in self._divided(accepted):
            is_right = accepted.is_right[subgroup.contains(accepted)]
            if len(is_right) and is_right.mean() > self.target:
                promising.add(subgroup)
            size = np.count_nonzero(subgroup.contains(self.audits))
            for day, threshold in (thresholds_of(subgroup) if is_separate else overall).items():
                parts[day].append((subgroup, threshold))
                # A few audits could not notice a fall that all of them together have shown.
                if is_separate and size < self._fewest_audits and overall[day].refuted:
                    parts[day].append((subgroup, overall[day]))
        return {day: _joined(overall[day], parts[day], promising) for day in overall}

    @property
    def _fewest_audits(self) -> int:
        return _AUDITS_PER_PROOF * math.ceil(math.log(RISK) / math.log(self.target))

    def _divided(self, accepted: Audit) -> Iterator[tuple[Subgroup, bool]]:
        """Each column's subgroups and pool, and whether each has a separate threshold."""
        with_evidence = list(self.with_evidence())
        for column in range(len(self.trained)):
            wrong = values_of(accepted.take(~accepted.is_right).batch, column).unique().to_pylist()
            doubted = (Subgroup(column, (value,)) for value in wrong)
            separate = {subgroup for subgroup in with_evidence if subgroup.column == column}
            separate.update(subgroup for subgroup in doubted if self._refute(accepted, subgroup))
            yield from ((subgroup, True) for subgroup in sorted(separate))
            values = sorted(subgroup.values[0] for subgroup in separate)
            pool = Subgroup(column, tuple(values), is_pool=True)
            is_large = int(pool.contains(self.audits).sum()) >= self._fewest_audits
            yield pool, bool(separate) and (is_large or self._refute(accepted, pool))

    def _refute(self, accepted: Audit, subgroup: Subgroup) -> bool:
        audits = accepted.take(subgroup.contains(accepted))
        return Sample(audits, audits.weight).refutation_of(self.target) is not None


def _joined(
    overall: Threshold, parts: list[tuple[Subgroup, Threshold]], promising: set[Subgroup]
) -> Threshold:
    """A day's threshold, which reports the worst refutation among its subgroups.

    The audits of a `promising` subgroup are on target under the threshold of all records. While it
    has no threshold, the day's does not count as shown, so that the job asks for more audits.
    """
    separate = [threshold for _, threshold in parts if threshold is not overall]
    if not separate:
        return overall
    refuted_in = sorted(
        ((group, part.refuted) for group, part in parts if part.refuted and part is not overall),
        key=lambda pair: pair[1].accuracy,
    )
    coding = [part for part in separate if part.min_score != NEVER or part.refuted]
    is_waiting = any(part.min_score == NEVER for group, part in parts if group in promising)
    scores = [threshold.min_score for _, threshold in parts]
    return JoinedThreshold(
        min_score=None if None in scores else min(score or 0.0 for score in scores),
        claim=min(part.claim for part in coding or separate),
        is_shown=not is_waiting and all(part.is_shown for part in coding or separate),
        refuted=refuted_in[0][1] if refuted_in else overall.refuted,
        subgroups=tuple(parts),
        refuted_in=tuple(refuted_in),
    )
