"""Sharing a job out between threads. Kernels free the GIL, so the shares run at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numba

Result = TypeVar("Result")


def in_shares(work: Callable[[slice], Result], count: int, n_jobs: int | None, least: int) -> list[Result]:
    """Run `work` on consecutive slices of `range(count)`, each of `least` items or more; results in order."""
    threads = n_jobs or 1
    if threads < 0:
        threads += numba.config.NUMBA_NUM_THREADS + 1
    threads = min(threads, count // max(least, 1))
    if threads <= 1:
        return [work(slice(0, count))]
    first, *others = (slice(*ends) for ends in pairwise(count * i // threads for i in range(threads + 1)))
    with ThreadPoolExecutor(len(others), thread_name_prefix="forest") as pool:
        results = pool.map(work, others)
        return [work(first), *results]
