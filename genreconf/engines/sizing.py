"""How many Spark tasks an input gets. Its size decides, since executors may come and go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

MOST_BYTES = 256 << 20
LEAST_BYTES = 64 << 10  # About a thousand short answers. Fewer are not worth a task.
CLUSTER_TASKS = 32  # What an input of middling size is divided into, where the cores are unknown.

_UNEVEN = 1.5  # A task with this many times its share keeps the others waiting.
_SCATTERED = 4  # With this many times the tasks that are wanted, each does too little.


def cluster_parallelism(setting: Callable[[str], str | None], present: int) -> int:
    """From Spark's settings, and the cores that have registered so far.

    Every task sends back a summary, so a job that may get only a few cores has two tasks for each.
    """
    most = int(setting("spark.cores.max") or 0)
    if not most and str(setting("spark.dynamicAllocation.enabled")).lower() != "true":
        executors = int(setting("spark.executor.instances") or 0)
        most = executors * int(setting("spark.executor.cores") or 1)
    return max(present, most, min(2 * most or CLUSTER_TASKS, CLUSTER_TASKS))


@dataclass(frozen=True)
class Sizing:
    """Plans tasks in multiples of `parallelism`, if the input is large enough."""

    parallelism: int

    def tasks(self, size: int) -> int:
        """The number of tasks for an input of `size` bytes."""
        rounds = size // (MOST_BYTES * self.parallelism) + 1
        if rounds > 1:
            return rounds * self.parallelism
        return min(size // LEAST_BYTES + 1, self.parallelism)

    def groups(self, sizes: Sequence[int]) -> list[range]:
        """Runs of neighbouring splits, one for each task, of about equal size."""
        total = sum(sizes)
        tasks, before = self.tasks(total), 0
        firsts: dict[int, int] = {}
        for number, size in enumerate(sizes):
            firsts.setdefault((before + size // 2) * tasks // (total + 1), number)
            before += size
        return [range(*ends) for ends in pairwise([*firsts.values(), len(sizes)])]

    def is_even(self, sizes: Sequence[int]) -> bool:
        """Whether pieces of these sizes share out the work well enough as they are."""
        tasks = self.tasks(sum(sizes))
        return max(sizes) <= _UNEVEN * sum(sizes) / tasks

    def is_scattered(self, sizes: Sequence[int]) -> bool:
        """Whether partitions of these sizes are too many for their bytes."""
        return len(sizes) > _SCATTERED * self.tasks(sum(sizes))
