"""Refuse files whose order shows that sorting their rows by time would mix up the readings."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gridagent.core.errors import UserError
from gridagent.core.tables.table import Table
from gridagent.core.tables.zones import Times

_HOUR, _DAY = 3600, 86_400
_LEAST_ROWS = 5


def check_half_days(clock: Times, series: NDArray[np.uint32]) -> None:
    """A 12-hour clock whose AM and PM were lost goes from 12 to 1 within a day, and is otherwise in order."""
    ours = clock[series == series[0]]
    hours = ours % _DAY // _HOUR
    if len(ours) < _LEAST_ROWS or hours.min() != 1 or hours.max() != 12:
        return
    for way in 1, -1:
        within_day = np.diff(ours[::way] // _DAY) == 0
        back = within_day & (np.diff(ours[::way]) < 0)
        wraps = back & (np.diff(hours[::way]) == -11)
        if wraps.any() and (back == wraps).all():
            raise UserError(
                "its times go from 12 to 1 o'clock with no AM or PM; export them on a 24-hour clock, "
                "or take the rows in file order with --time-column none"
            )


def check_stacked(table: Table, breaks: Mapping[int, int]) -> None:
    """Tables of different things under each other cover the same period; joined exports only meet or agree.

    `breaks` gives the line of each title or header among the data, by the row that follows it.
    """
    assert table.times is not None
    if _is_run(table.times):
        return
    edges = sorted({0, *breaks, len(table)})
    for above, below in pairwise(slice(*ends) for ends in pairwise(edges)):
        upper, lower = table.times[above], table.times[below]
        if not (_is_run(upper) and _is_run(lower)):
            continue
        anew = (lower >= upper.min()) & (lower <= upper.max())
        if not anew.any():
            continue
        _, first, second = np.intersect1d(upper, lower, return_indices=True)
        gaps = np.abs(table.values[above][first] - table.values[below][second])
        anew[second[~(gaps > 0).any(axis=1)]] = False
        if anew.sum() * 2 > len(lower):
            raise UserError(
                f"line {breaks[below.start]} starts another table over the same period; save each as a file "
                "of its own, or, if they hold the same channels, join them with --repeats first, last or mean"
            )


def _is_run(times: Times) -> bool:
    steps = np.diff(times)
    return len(times) >= _LEAST_ROWS and bool((steps > 0).all() or (steps < 0).all())
