"""Decide, once for a file, which number of its dates is the day."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gridagent.core.errors import UserError
from gridagent.core.tables.stamps import full_year

_ORDERS = {"dmy": "cba", "mdy": "cab", "ymd": "abc"}  # the parts that are year, month and day
_IN_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def clock_times(
    parts: pl.DataFrame, order: str | None, example: str, notes: list[str]
) -> NDArray[np.float64]:
    """Seconds since 1970 on the file's own clock; NaN for a date that the calendar lacks."""
    dates = parts.select("a", "b", "c").drop_nulls().unique(maintain_order=True)
    order = order or _choose(dates, parts["seconds"].n_unique() > 1, example, notes)
    days = parts.select("a", "b", "c").join(
        dates.with_columns(day=_unswapped(dates, order, notes)),
        on=["a", "b", "c"],
        how="left",
        maintain_order="left",
    )
    return (days["day"].cast(pl.Float64) * 86_400 + parts["seconds"]).to_numpy()


def _days(dates: pl.DataFrame, order: str) -> pl.Series:
    def read(year: str, month: str, day: str) -> pl.Expr:
        text = pl.concat_str(full_year(pl.col(year)), month, day, separator="-")
        return text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32)

    year_first = pl.col("a") >= 100
    return dates.select(pl.when(year_first).then(read(*"abc")).otherwise(read(*_ORDERS[order]))).to_series()


def _unswapped(dates: pl.DataFrame, order: str, notes: list[str]) -> pl.Series:
    """A spreadsheet set to the other order makes wrong dates of days 1 to 12, and leaves the rest as text."""
    days, made = _days(dates, order), dates["a"] >= 100
    if made.all() or not made.any() or (dates[_ORDERS[order][2]].filter(~made) <= 12).any():
        return days
    turned = _days(dates.with_columns(b="c", c="b"), order).zip_with(made, days)
    if turned.has_nulls() or days.has_nulls() or np.ptp(turned.to_numpy()) >= np.ptp(days.to_numpy()):
        return days
    notes.append("Swapped day and month back in the dates that a spreadsheet had converted.")
    return turned


def _choose(dates: pl.DataFrame, within_days: bool, example: str, notes: list[str]) -> str:
    days = {order: _days(dates, order) for order in _ORDERS}
    most = max(day.count() for day in days.values())
    possible = [order for order, day in days.items() if day.count() == most]
    if all(days[order].equals(days[possible[0]]) for order in possible):
        return possible[0]
    # Readings that run on through midnight go from one day to the next, not to the next month or year.
    unbroken = [order for order in possible if days[order].drop_nulls().sort().diff().median() == 1]
    # Nobody who writes dots puts the month first, and a short year comes first only with dashes.
    dotted, dashed = "." in example[:3], "-" in example[:3]
    usual = [order for order in possible if {"dmy": True, "mdy": not dotted, "ymd": dashed}[order]]
    if len(unbroken) == 1 and (within_days or len(dates) > 12):
        if unbroken != usual:
            notes.append(
                f"Read dates {_IN_WORDS[unbroken[0]]}, which alone makes the days follow each other."
            )
        return unbroken[0]
    if usual and all(days[order].equals(days[usual[0]]) for order in usual):
        return usual[0]
    raise UserError(
        f"a date like {example!r} can be read in more than one way; "
        f"give --date-order {' or '.join(usual or possible)}"
    )
