"""Read a file of readings: delimited text (also gzipped), a workbook or Parquet.

`text` and `binary` make a grid of cells of the file, `header` or `sideways` finds the table in it, `gather`
walks its rows through `timeline` and `columns`, and `series` puts them in order. Each stage settles what
the file itself proves, notes what it assumed, and otherwise stops with the option that would settle it.
"""

import gzip
import io
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gridagent.core.errors import UserError
from gridagent.core.tables.binary import open_parquet, open_workbook
from gridagent.core.tables.cells import Grid
from gridagent.core.tables.columns import no_such_column, place_of
from gridagent.core.tables.gather import Gathered, count, gather
from gridagent.core.tables.header import find_header
from gridagent.core.tables.names import is_time_name
from gridagent.core.tables.options import ReadOptions
from gridagent.core.tables.order import check_half_days, check_stacked
from gridagent.core.tables.quality import in_one_unit, marked_bad, qualifiers, unit_column
from gridagent.core.tables.series import find_series, in_time_order, merge_repeats, name_series, spread
from gridagent.core.tables.sideways import turn
from gridagent.core.tables.table import Table
from gridagent.core.tables.text import open_text
from gridagent.core.tables.timeline import Timeline

_BUFFER = 1 << 17
_SUMMARY_ROWS = 30


def read_table(path: Path, options: ReadOptions | None = None, *, keep_repeats: bool = False) -> Table:
    """Rows that share a time become one, unless `keep_repeats` is set."""
    options = options or ReadOptions()
    notes: list[str] = []
    try:
        with path.open("rb", _BUFFER) as file:
            grid = _open(cast(io.BufferedReader, file), options, notes)
            turned = turn(grid, notes) if options.header_row is None else None
            grid, header = turned or (grid, find_header(grid, options.header_row, notes))
            found = gather(grid, header, options, notes)
        del grid, turned
        table = _narrow(_assemble(found, options, keep_repeats, notes), options, header.names)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{path}: the archive is damaged or cut short; fetch it again") from None
    except UnicodeError:
        raise UserError(f"{path}: it is not in the encoding {options.encoding}; check --encoding") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path") from None
    return replace(table, notes=tuple(notes), source=str(path))


def _open(file: io.BufferedReader, options: ReadOptions, notes: list[str]) -> Grid:
    """Files are known by their first bytes, since portals save text as .xls and workbooks as .csv."""
    start = file.peek()
    if start.startswith(b"PAR1\x15"):
        return open_parquet(file)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(file, options, notes)
    if start.startswith(b"\x1f\x8b"):
        return open_text(io.BufferedReader(gzip.GzipFile(fileobj=file), _BUFFER), options, notes)
    return open_text(file, options, notes)


def _assemble(found: Gathered, options: ReadOptions, keep_repeats: bool, notes: list[str]) -> Table:
    names = [column.name for column in found.columns]
    ignored = {names[place] for name in options.ignore or () if (place := place_of(name, names)) is not None}
    # Column by column, so that the readings are never held twice; pages that stay unused cost nothing.
    values = np.empty((found.rows, len(names)), order="F")
    channels: dict[str, str] = {}
    labels: dict[str, pl.Series] = {}
    qualifying = qualifiers([column.given for column in found.columns])
    beside = False  # whether a blank column lies between this one and the first channels
    for place, column in enumerate(found.columns):
        cells = column.finish(notes)
        beside |= bool(channels) and not (column.given or cells.count())
        if column.name in ignored or not (
            column.chosen
            or (place not in qualifying and column.is_channel(cells) and not (beside and _is_summary(cells)))
        ):
            if cells.count() or not column.name.startswith("column_"):
                labels[column.name] = cells
            continue
        values[:, len(channels)] = cells.to_numpy()
        channels[column.name] = column.unit
        if column.reader.unreadable:
            unreadable = count(column.reader.unreadable, "cell")
            notes.append(f"{column.name}: read {unreadable} as missing, such as {column.reader.example}.")
    if not channels:
        raise UserError("no column holds readings; name one with --channel, or check --separator")
    for verdict, judged in ((names[p], names[of]) for p, of in qualifying.items() if of is not None):
        if (
            verdict in labels.keys() - ignored
            and judged in channels
            and (bad := marked_bad(labels[verdict])).any()
        ):
            values[bad, list(channels).index(judged)] = np.nan
            notes.append(
                f"{judged}: read {count(int(bad.sum()), 'cell')} as missing, which {verdict} marks as bad."
            )
    if labels:
        notes.append(f"Not channels: {', '.join(labels)}.")
    units = {name: unit for name, unit in channels.items() if unit}
    arrays = {name: _as_array(cells) for name, cells in labels.items()}
    table = Table(None, tuple(channels), values[:, : len(channels)], np.arange(found.rows), units, arrays)
    if found.timeline:
        table = replace(table, untimed=tuple(row for row in found.untimed if row < found.rows))
        keys = {name: cells for name, cells in labels.items() if name not in ignored}
        return _arrange(table, found.timeline, found.breaks, keys, options, keep_repeats, notes)
    if options.time_column is None:
        named = next(filter(is_time_name, labels), None)
        hint = f"--time-format can spell out {named!r}" if named else "--time-column names their column"
        notes.append(f"Found no dates, so the rows are taken in file order; {hint}.")
    return table


def _is_summary(cells: pl.Series) -> bool:
    """A few figures at the top of a column, as people put beside a table."""
    return not cells[min(_SUMMARY_ROWS, len(cells) // 2) :].count()


def _arrange(
    table: Table,
    timeline: Timeline,
    breaks: dict[int, int],
    labels: dict[str, pl.Series],
    options: ReadOptions,
    keep_repeats: bool,
    notes: list[str],
) -> Table:
    clock = timeline.clock(notes)
    keys = find_series(labels, clock, table.channels)
    series = name_series([labels[name] for name in keys]) if keys else None
    groups = np.zeros(len(clock), np.uint32) if series is None else series.rank("dense").to_numpy()
    check_half_days(clock, groups)
    times, zone = timeline.utc(clock, groups, table.values, notes)
    table = replace(table, times=times, zone=zone)
    units = unit_column({name: cells for name, cells in labels.items() if name not in keys})
    if series is not None:
        notes.append(
            f"Spread the rows into channels by {' and '.join(keys)}; --ignore there keeps them as one."
        )
        return spread(table, series, units, options.repeats, notes)
    if options.repeats is None:
        check_stacked(table, breaks)
    table = in_time_order(in_one_unit(table, units, table.channels[0]))
    return table if keep_repeats else merge_repeats(table, options.repeats, notes)


def _as_array(cells: pl.Series) -> NDArray[Any]:
    if cells.dtype == pl.Float64:
        return cells.to_numpy()
    # Equal cells share one string.
    text = cells.cast(pl.String).fill_null("")
    distinct = np.array(text.unique().sort().to_list(), dtype=object)
    return np.asarray(distinct[text.rank("dense").to_numpy() - 1])


def _narrow(table: Table, options: ReadOptions, columns: list[str]) -> Table:
    """Apply --channel and --ignore, which may also name what a long table was spread into."""
    for name in options.ignore or ():
        if place_of(name, [*columns, *table.channels]) is None:
            raise no_such_column("--ignore", name, list(dict.fromkeys([*columns, *table.channels])))
    ignored = {place_of(name, table.channels) for name in options.ignore or ()}
    places = []
    for name in options.channels or table.channels:
        if (place := place_of(name, table.channels)) is None:
            raise no_such_column("--channel", name, [*table.channels, *table.labels])
        places.append(place)
    kept = tuple(table.channels[place] for place in dict.fromkeys(places) if place not in ignored)
    if not kept:
        raise UserError("--ignore leaves no channel")
    return table if kept == table.channels else table.select(kept)
