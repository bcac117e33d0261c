"""Keep one stage's freed memory from adding to the next one's peak."""

import pyarrow as pa


def release_freed() -> None:
    """Hand freed memory back to the system.

    Arrow's allocator and NumPy's each keep what a thread has freed, for that thread alone. The
    stages of a fit use them in turn, so together they would keep about as much again as is in use.
    """
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
