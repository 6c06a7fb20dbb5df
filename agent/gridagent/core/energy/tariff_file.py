"""Reads a tariff: a row for each period of the day, or for each date and time."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridagent.core.energy.days import DAY, HOUR, Array
from gridagent.core.energy.settings import MAX_PRICE, TariffSettings
from gridagent.core.energy.tariff import SLOT, SLOTS, Dated, Tariff, TimeOfUse
from gridagent.core.errors import UserError
from gridagent.core.tables.names import words
from gridagent.core.tables.options import ReadOptions
from gridagent.core.tables.table import Table
from gridagent.core.times import iso

_FEED_IN = re.compile(r"\b(?:feed ?in|fit|fi t|export\w*|sell\w*|einspeis\w*)\b")
_RETAIL = re.compile(r"\b(?:retail|tou|to u|import\w*|buy\w*|purchase|bezug\w*)\b")
_START = re.compile(r"start(?: time| hour)?|from|time|hour(?: of day)?|von|uhrzeit|stunde")
_END = re.compile(r"end(?: time| hour)?|to|until|bis")
_WEEKDAY = re.compile(r"(?:week)?days?(?: type| of (?:the )?week)?|dow|(?:wochen)?tage?")
_MONTH = re.compile(r"months?|monate?")
_SEASON = re.compile(r"seasons?|saison")
_CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d)(?::00)?)? ?(?:([ap])\.?m\.?)?")
_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPANS = {"weekday": "mon-fri", "workday": "mon-fri", "weekend": "sat-sun"}


def load_tariff(settings: TariffSettings, zone: str = "UTC", options: ReadOptions | None = None) -> Tariff:
    """`zone` is the clock of times that name none. Only a file brings in the table reader."""
    if settings.file is None:
        assert settings.retail is not None
        assert settings.feed_in is not None
        return TimeOfUse.daily([(0, settings.retail, settings.feed_in)], zone)
    from gridagent.core.tables.reader import read_table

    table = read_table(settings.file, replace(options or ReadOptions(), timezone=zone))
    try:
        pairs = _prices(table, settings)
        return _pattern(table, pairs, zone) if table.times is None else _dated(table, table.times, pairs)
    except UserError as error:
        raise UserError(f"{settings.file}: {error}") from None


def _prices(table: Table, settings: TariffSettings) -> Array:
    timing = _START, _END, _WEEKDAY, _MONTH, _SEASON
    names = [name for name in table.channels if not any(kind.fullmatch(words(name)) for kind in timing)]
    paid = [name for name in names if _FEED_IN.search(words(name))]
    others = [name for name in names if name not in paid]
    charged = [name for name in others if _RETAIL.search(words(name))] or others
    columns = []
    for key, given, found in (("retail", settings.retail, charged), ("feed_in", settings.feed_in, paid)):
        if given is None and len(found) != 1:
            cause = f"{' and '.join(map(repr, found[:3]))} could each be" if found else "no column holds"
            raise UserError(f"{cause} the {key} price; name one column {key}, or give that price as a number")
        columns.append(_per_kwh(table, found[0]) if given is None else np.full(len(table), given))
    pairs = np.column_stack(columns)
    if (unusable := np.flatnonzero(~(np.abs(pairs) <= MAX_PRICE).all(axis=1))).size:
        raise UserError(f"a price is missing or out of all range {_where(table, unusable[0])}; fill it in")
    if (upside_down := np.flatnonzero(pairs[:, 1] > pairs[:, 0])).size:
        retail, feed_in = pairs[upside_down[0]]
        raise UserError(
            f"the feed-in price, {feed_in:g}, is above the retail price, {retail:g}, "
            f"{_where(table, upside_down[0])}; check that the two are not swapped, and in the same unit"
        )
    return pairs


def _where(table: Table, row: int) -> str:
    return (
        f"in row {table.rows[row] + 1} of the prices"
        if table.times is None
        else f"at {iso(table.times[row])}"
    )


def _per_kwh(table: Table, name: str) -> Array:
    unit = f"{name} {table.units.get(name, '')}".lower()
    hundredths = re.search(
        r"(?:(?<![a-z])(?:c|ct|cents?|p|pence|rp|øre|öre)|¢)[ _]?(?:/|per|_)[ _]?kwh", unit
    )
    return table.values[:, table.channels.index(name)] / (1000 if "mwh" in unit else 100 if hundredths else 1)


def _dated(table: Table, times: Array, pairs: Array) -> Dated:
    """In a regular series the last price lasts one step; in a list of changes it lasts."""
    steps = np.diff(times)
    usual = table.interval or np.inf
    if usual > DAY or np.mean(steps == usual) < 0.9:
        return Dated(times, pairs, np.inf, table.source)
    if (gaps := np.flatnonzero(steps > max(usual, HOUR) + HOUR)).size:
        raise UserError(f"prices are missing from {iso(times[gaps[0]] + usual)}; fill them in")
    return Dated(times, pairs, times[-1] + min(usual, steps[-1]), table.source)


def _pattern(table: Table, pairs: Array, zone: str) -> TimeOfUse:
    columns = {words(name): cells for name, cells in table.labels.items()}
    columns |= {words(name): cells for name, cells in zip(table.channels, table.values.T, strict=True)}

    def column(*kinds: re.Pattern[str]) -> NDArray[Any] | None:
        return next((columns[name] for kind in kinds for name in columns if kind.fullmatch(name)), None)

    starts, ends = _slots(column(_START), len(table)), column(_END)
    days = _chosen(column(_WEEKDAY), _DAYS, len(table))
    months = _chosen(column(_MONTH, _SEASON), _MONTHS, len(table))
    stops = None if ends is None else np.array([_slot(cell) for cell in ends])
    prices = np.empty((12, 7, SLOTS, 2))
    for month, day in np.ndindex(12, 7):
        rows = np.flatnonzero(months[:, month] & days[:, day])
        if not rows.size:
            raise UserError(f"no row covers a {calendar.day_name[day]} in {calendar.month_name[month + 1]}")
        prices[month, day] = pairs[rows[_in_force(starts[rows], None if stops is None else stops[rows])]]
    return TimeOfUse(prices, zone)


def _in_force(starts: NDArray[np.int64], stops: NDArray[np.int64] | None) -> NDArray[np.int64]:
    """Which of a day's periods holds in each slot. Periods run on through midnight."""
    age = (np.arange(SLOTS)[:, None] - starts) % SLOTS
    holds = age == age.min(axis=1, keepdims=True) if stops is None else age <= (stops - starts - 1) % SLOTS
    if (wrong := np.flatnonzero(holds.sum(axis=1) != 1)).size:
        hour, minute = divmod(wrong[0] * SLOT // 60, 60)
        cause = "several rows give" if holds[wrong[0]].any() else "no row gives"
        raise UserError(f"{cause} the price at {hour:02}:{minute:02}; cover each time of day once")
    chosen: NDArray[np.int64] = holds.argmax(axis=1)
    return chosen


def _slots(starts: NDArray[Any] | None, count: int) -> NDArray[np.int64]:
    if starts is None:
        if count not in (1, 24, 48, 96):
            raise UserError(
                f"its {count:,} rows have no times; add a column `start` with times of day such as 07:00, "
                "or one with dates and times"
            )
        return np.arange(count) * (SLOTS // count)
    if starts.dtype == np.float64 and np.array_equal(starts, np.arange(1, 25)):  # hours counted by their end
        starts = starts - 1
    return np.array([_slot(cell) for cell in starts])


def _slot(cell: str | float) -> int:
    seconds = np.nan
    if not isinstance(cell, str):
        seconds = cell * HOUR
    elif found := _CLOCK.fullmatch(cell.strip().lower()):
        hour = int(found[1]) % 12 + 12 * (found[3] == "p") if found[3] else int(found[1])
        seconds = hour * HOUR + int(found[2] or 0) * 60
        seconds += 60 * (found[2] in ("14", "29", "44", "59"))  # a period's last minute
    if not 0 <= seconds <= DAY or seconds % SLOT:
        raise UserError(f"{cell} is not a time of day in whole five minutes; write it like 07:00")
    return int(seconds // SLOT) % SLOTS


def _chosen(cells: NDArray[Any] | None, names: Sequence[str], count: int) -> NDArray[np.bool_]:
    """Which days or months each row is for, from cells such as `Mon-Fri` or `Jan, Nov-Dec`."""
    chosen = np.zeros((count, len(names)), dtype=bool)
    for row, cell in enumerate([""] * count if cells is None else cells):
        text = cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:g}"
        text = re.sub(r"\s*(?:[-\u2013]|\bto\b)\s*", "-", text.strip().lower())
        if text in ("", "all", "daily"):
            chosen[row] = True
            continue
        for part in re.split(r"[,;/\s]+", text):
            places = [_place(word, names) for word in _SPANS.get(part.rstrip("s"), part).split("-")]
            chosen[row, (places[0] + np.arange((places[-1] - places[0]) % len(names) + 1)) % len(names)] = (
                True
            )
    return chosen


def _place(word: str, names: Sequence[str]) -> int:
    if word[:3] in names:
        return names.index(word[:3])
    if names is _MONTHS and word.isdecimal() and 1 <= int(word) <= 12:
        return int(word) - 1
    like = "Mon-Fri or weekend" if names is _DAYS else "Jun-Sep"
    raise UserError(f"{word!r} is not a {'day' if names is _DAYS else 'month'}; write it like {like}")
