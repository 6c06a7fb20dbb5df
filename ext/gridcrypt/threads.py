"""Work on positions, in slices. The kernel releases the GIL, and Ctrl-C is heard between slices."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache

Work = Callable[[slice], object]

_LANES = 8  # of the widest back end
_LARGEST_SLICE = 256
_SHARE = 2 / 3  # of a thread's part of what is left
_MOST_BY_DEFAULT = 8


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@lru_cache(maxsize=4)
def _helpers(count: int, _process: int) -> ThreadPoolExecutor:
    """Kept between calls, and by process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(count, "gridcrypt")


def _slices(start: int, stop: int, threads: int) -> Iterator[slice]:
    """They shrink towards the end, so that threads finish together even if one has a slower core."""
    while start < stop:
        share = (stop - start) * (_SHARE / threads if threads > 1 else 1)
        size = min(_LANES * math.ceil(share / _LANES), _LARGEST_SLICE, stop - start)
        yield slice(start, start + size)
        start += size


def over_positions(work: Work, start: int, stop: int, threads: int | None, then: Work | None = None) -> None:
    """The caller is one of the `threads`. It alone calls `then`, on each finished slice and in order."""
    threads = threads or min(_cores(), _MOST_BY_DEFAULT)
    slices, finish = _slices(start, stop, threads), then or (lambda _: None)
    if threads == 1:
        for part in slices:
            work(part)
            finish(part)
        return
    helpers = _helpers(threads - 1, os.getpid())
    jobs = deque((part, helpers.submit(work, part)) for part in slices)

    def collect() -> None:
        part, job = jobs[0]
        if not job.cancelled():
            job.result()
        jobs.popleft()
        finish(part)

    try:
        for part, job in list(jobs):
            if job.cancel():  # no helper has begun it
                work(part)
            while jobs and jobs[0][1].done():
                collect()
        while jobs:
            collect()
    finally:
        wait([job for _, job in jobs if not job.cancel()])
