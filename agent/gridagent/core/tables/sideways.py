"""Turn a table whose times run along a row, with a row below for each channel."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

import polars as pl

from gridagent.core.tables.cells import Grid, Kind, check_size, kind_of
from gridagent.core.tables.gather import filled_rows
from gridagent.core.tables.header import Header, name_columns
from gridagent.core.tables.names import is_time_name, is_units_name

_TITLE_ROWS = 30
_BLOCK_ROWS = 500


def turn(grid: Grid, notes: list[str]) -> tuple[Grid, Header] | None:
    """The same table with a row for each time, or None if it has those already."""
    if (found := _first_time(grid.head)) is None:
        return None
    line, start = found
    times = grid.head[line]
    check_size(1, len(times))
    cells = pl.DataFrame()
    for block, _ in filled_rows(grid, line + 1, len(times)):
        cells = cells.vstack(block.cast(pl.String))
        check_size(cells.width, cells.height + 1)

    # A workbook keeps a meter's number as a float.
    about = [column.fill_null("").str.replace(r"^(\d+)\.0$", "$1").to_list() for column in cells[:, :start]]
    units = next((about.pop(place) for place in range(start) if is_units_name(times[place])), [])
    names = [""] * cells.height
    for more in about:  # as many columns as it takes to tell the rows apart
        if len(set(names)) < len(names) or not any(names):
            names = [f"{name} {word}" for name, word in zip(names, more, strict=True)]
    clock = next(filter(is_time_name, times[:start]), "time")

    def rows(line: int, width: int) -> Iterator[pl.DataFrame]:
        readings = cells[:, start:].transpose()
        stamps = pl.Series("time", times[start : start + readings.height]).replace("", None)
        return readings.insert_column(0, stamps).with_row_index("line", line).iter_slices(_BLOCK_ROWS)

    notes.append(f"The times run along line {line}, so each row below it is read as a channel.")
    return Grid({}, rows, grid.separator), name_columns([clock, *names], ["", *units], [], start + 1, notes)


def _is_date(cell: str) -> bool:
    # A meter's registers have names such as 1.8.0, which could pass for one.
    return bool(re.search(r"\d{4}|[-/]\d+[-/]|\.\d\d\.\d\d", cell)) and kind_of(cell) == Kind.STAMP


def _is_name(cell: str) -> bool:
    return cell[:1].isalpha() and kind_of(cell) == Kind.TEXT


def _first_time(head: dict[int, list[str]]) -> tuple[int, int] | None:
    """The line and place at which a row of times starts, if readings are below it and no further times."""
    for (line, row), (_, below) in islice(pairwise(head.items()), _TITLE_ROWS):
        later = [cells for number, cells in head.items() if number > line]
        places = [place for place, cell in enumerate(row) if _is_date(cell)]
        if not places and is_time_name(row[0]) and all(_is_name(cells[0]) for cells in later):
            places = [place for place, cell in enumerate(row) if kind_of(cell) == Kind.NUMBER]
        if len(places) < 3 or len(places) * 2 <= sum(map(bool, row)):
            continue
        read = any(kind_of(below[place]) == Kind.NUMBER for place in places if place < len(below))
        dated = any(_is_date(cell) for cells in later for cell in cells[: places[0] + 3])
        return (line, places[0]) if read and not dated else None
    return None
