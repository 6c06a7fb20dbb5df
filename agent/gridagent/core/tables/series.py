"""Put rows in time order, merge those that share a time, and spread a long table into channels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gridagent.core.errors import UserError
from gridagent.core.tables.cells import MAX_COLUMNS, check_size
from gridagent.core.tables.gather import count
from gridagent.core.tables.names import (
    is_identifier_name,
    is_label_name,
    is_series_name,
    is_units_name,
    is_value_name,
)
from gridagent.core.tables.quality import in_one_unit
from gridagent.core.tables.table import Table
from gridagent.core.times import iso

_HOUR = 3600


def find_series(
    labels: Mapping[str, pl.Series], clock: NDArray[np.float64], channels: Sequence[str]
) -> list[str]:
    """The labels that say whose reading a row holds, in a file with a row for each time and tag."""
    candidates = [
        name
        for name, cells in labels.items()
        if (cells.dtype != pl.Float64 or is_identifier_name(name) or is_label_name(name))
        and 1 < cells.drop_nulls().n_unique() <= min(MAX_COLUMNS, len(cells) // 2)
    ]
    candidates = sorted(candidates, key=lambda name: (not is_series_name(name), is_units_name(name)))[:8]
    times = pl.Series("time", clock)
    if candidates and times.n_unique() <= 0.75 * len(times):
        for names in chain.from_iterable(combinations(candidates, size) for size in (1, 2, 3)):
            if pl.DataFrame([times, *(labels[name] for name in names)]).n_unique() >= 0.9 * len(times):
                return list(names)
    # Tags with times of their own alternate all through; a meter that was replaced changes its name once.
    if not candidates:
        return []
    order = times.arg_sort()
    runs = {name: len(labels[name].gather(order).rle()) for name in candidates}
    if named := [n for n in filter(is_series_name, candidates) if runs[n] >= 2 * labels[n].n_unique()]:
        return named
    # Under any other name, it takes a nameless reading at uneven times, whose label changes all the time.
    steps = np.diff(clock[order])
    nameless = len(channels) == 1 and (is_value_name(channels[0]) or channels[0].startswith("column_"))
    uneven = np.median(steps) < _HOUR and np.mean(steps == np.median(steps)) < 0.7
    return [
        name
        for name in candidates
        if nameless and uneven and runs[name] > len(clock) / 3 and not _is_clock(labels[name])
    ][:1]


def _is_clock(cells: pl.Series) -> bool:
    return bool(cells.head(100).cast(pl.String).str.contains(r"\d:\d\d").all())


def name_series(keys: list[pl.Series]) -> pl.Series:
    text = (cells.cast(pl.String).str.strip_suffix(".0").fill_null("unnamed") for cells in keys)
    return pl.select(pl.concat_str(text, separator=" ")).to_series()


def in_time_order(table: Table) -> Table:
    assert table.times is not None
    if (np.diff(table.times) >= 0).all():
        return table
    order = np.argsort(table.times, kind="stable")
    for column in table.values.T:  # in place, since a copy would double the memory
        column[:] = column[order]
    labels = {name: cells[order] for name, cells in table.labels.items()}
    return replace(table, times=table.times[order], rows=table.rows[order], labels=labels)


def merge_repeats(table: Table, rule: str | None, notes: list[str]) -> Table:
    """One row for each time. A reading in one row fills the gap in another."""
    assert table.times is not None
    starts = np.flatnonzero(np.diff(table.times, prepend=-np.inf) > 0)
    if len(starts) == len(table):
        return table
    differ = np.zeros(len(starts), dtype=bool)
    places = np.arange(len(table))
    for column in table.values.T:
        differ |= np.fmax.reduceat(column, starts) > np.fmin.reduceat(column, starts)
        present = ~np.isnan(column)
        if rule == "mean":
            with np.errstate(invalid="ignore"):
                merged = np.add.reduceat(np.nan_to_num(column), starts) / np.add.reduceat(present, starts)
        elif rule == "first":
            ends = np.append(starts[1:], len(table)) - 1
            merged = column[
                np.minimum(np.minimum.reduceat(np.where(present, places, len(table)), starts), ends)
            ]
        else:
            merged = column[np.maximum(np.maximum.reduceat(np.where(present, places, 0), starts), starts)]
        column[: len(starts)] = merged
    clashes = int(differ.sum())
    first = iso(table.times[starts[differ.argmax()]])
    if rule is None and clashes > max(2 * (len(table) < 5 * len(starts)), len(starts) // 5):
        raise UserError(
            f"{clashes:,} of its {len(starts):,} times have several different readings, from {first} on; "
            "name a finer time with --time-column, take the rows in file order with --time-column none, "
            "or say what to keep with --repeats first, last or mean"
        )
    note = f"Merged {count(len(table) - len(starts), 'row')} into others of the same time"
    kept = f"; at {count(clashes, 'time')} from {first} on they differed, and the {rule or 'last'} was kept"
    notes.append(f"{note}{kept if clashes else ''}.")
    chosen = starts if rule == "first" else np.append(starts[1:], len(table)) - 1
    labels = {name: cells[chosen] for name, cells in table.labels.items()}
    values = table.values[: len(starts)]
    return replace(table, times=table.times[starts], values=values, rows=table.rows[chosen], labels=labels)


def spread(
    table: Table, series: pl.Series, unit_column: str | None, rule: str | None, notes: list[str]
) -> Table:
    """A channel for each series, and a row for each time at which any has a reading."""
    assert table.times is not None
    times, first = np.unique(table.times, return_index=True)
    groups = series.to_frame("name").with_row_index().group_by("name", maintain_order=True).agg("index")
    width = len(table.channels)
    check_size(len(times), groups.height * width)
    values = np.full((len(times), groups.height * width), np.nan)
    units, merges = {}, list[str]()
    for number, (name, rows) in enumerate(groups.iter_rows()):
        own = in_one_unit(table.take(np.array(rows)), unit_column, name)
        own = merge_repeats(in_time_order(own), rule, merges)
        assert own.times is not None
        values[np.searchsorted(times, own.times), number * width : (number + 1) * width] = own.values
        for channel in table.channels:
            units[name if width == 1 else f"{name} {channel}"] = own.units.get(channel, "")
    notes.extend(merges[:3])
    if len(units) < values.shape[1]:
        raise UserError("the names of its tags and columns run together; rename a column")
    stated = {channel: unit for channel, unit in units.items() if unit}
    quantity = table.channels[0] if width == 1 else ""
    return Table(times, tuple(units), values, first, stated, zone=table.zone, quantity=quantity)
