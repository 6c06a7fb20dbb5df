"""From the times on a local clock to UTC, through the hour that repeats when summer time ends."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gridagent.core.errors import UserError
from gridagent.core.times import iso

Times = NDArray[np.float64]

_HOUR, _DAY = 3600, 86_400
# One zone for each offset and rule that has summer time in Europe, North America and Australasia.
_WITH_SUMMER_TIME = (
    "WET", "CET", "EET", "America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles",
    "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland",
)  # fmt: skip


def to_utc(clock: Times, zone: str, series: NDArray[np.uint32], empty: NDArray[np.bool_]) -> Times:
    """`clock` is in file order, and `series` tells apart the sequences that are interleaved in it."""
    if fixed := re.fullmatch(r"(?:UTC|GMT)?(?:([-+])(0?\d|1[0-4])(?::?([0-5]\d))?)?", zone, re.IGNORECASE):
        east = int(fixed[2] or 0) * _HOUR + int(fixed[3] or 0) * 60
        return clock + east if fixed[1] == "-" else clock - east
    early, late = _readings(clock, zone)
    # The instant of a change may be written in the old time: 03:00, and then 02:15.
    in_old_time = _readings(clock - 1, zone)[0] + 1
    at_change = (clock % 60 == 0) & (np.isnan(early) | (in_old_time < early))
    early = np.where(at_change, in_old_time, early)
    if (padding := np.isnan(early) & empty).any():  # some portals list the skipped hour, with no readings
        early[padding] = _readings(clock[padding] + _HOUR, zone)[0]
    if np.isnan(early).any():
        raise UserError(
            f"{_show(clock[np.isnan(early)][0])} was skipped by the clocks in {zone}; "
            "if the logger keeps no summer time, give its offset, such as --timezone +01:00"
        )
    twice = np.flatnonzero(late > early)
    nights = pl.DataFrame({"row": twice, "night": clock[twice] // _DAY, "series": series[twice]})
    direction = _direction(clock[series == series[0]])
    for group in nights.group_by("night", "series").agg("row")["row"]:
        rows = group.to_numpy()[::direction]
        second = _second_time_round(clock[rows])
        second[-1] |= at_change[rows[-1]]  # the end of the hour is in the old time only if more follows
        early[rows[second]] = late[rows[second]]
    return early


def infer_zone(clock: Times, series: NDArray[np.uint32]) -> str | None:
    """The zone whose clocks went back just when these did, or None if they never do."""
    ours = clock[series == series[0]]
    sunday_nights = ours[(ours // _DAY % 7 == 3) & (ours % _DAY >= _HOUR) & (ours % _DAY < 4 * _HOUR)]
    hours, counts = np.unique(sunday_nights // _HOUR, return_counts=True)
    crowded = []
    everything = np.sort(ours // _HOUR) if len(hours) else hours
    for hour, count in zip(hours, counts, strict=True):
        around = np.diff(np.searchsorted(everything, hour + np.array([-1, 0, 1, 2])))[[0, 2]].max()
        if count >= 1.7 * max(around, 1):
            crowded.append(hour * _HOUR + _HOUR / 2)
    if not crowded or (np.diff(sunday_nights) * _direction(ours) > 0).all():
        return None
    zones = [zone for zone in _WITH_SUMMER_TIME if np.less(*_readings(np.array(crowded), zone)).any()]
    if len(zones) > 1:
        raise UserError(
            f"an hour repeats, as when summer time ends; name the zone, such as --timezone {zones[0]}"
        )
    return zones[0] if zones else None


def _readings(clock: Times, zone: str) -> tuple[Times, Times]:
    """The earliest and the latest instant at which the zone's clocks showed each time; NaN if never."""
    shown = pl.Series(np.round(clock * 1e6).astype(np.int64)).cast(pl.Datetime("us"))
    try:
        early, late = (
            shown.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("us").to_numpy()
            for which in ("earliest", "latest")
        )
    except pl.exceptions.PolarsError:
        raise UserError(f"--timezone {zone} is unknown; give one like Europe/Vienna, UTC or +01:00") from None
    return early / 1e6, late / 1e6


def _direction(clock: Times) -> int:
    """-1 for a file with the newest row first."""
    return -1 if np.sign(np.diff(clock[:10_000])).sum() < 0 else 1


def _second_time_round(clock: Times) -> NDArray[np.bool_]:
    steps = np.diff(clock, prepend=-np.inf)
    # Rows in the order of their recording step back once. Rows sorted by the clock come in pairs.
    return np.cumsum(steps < 0) > 0 if (steps < 0).any() else steps == 0


def _show(clock: float) -> str:
    return iso(clock).replace("T", " ").removesuffix("Z")
