"""Find the column names, their units and the first row of data among a file's first rows."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

from gridagent.core.errors import UserError
from gridagent.core.tables.cells import HEAD_ROWS, Grid, Kind, check_size, kind_of
from gridagent.core.tables.names import is_time_name, is_unit

_VALUES = (Kind.NUMBER, Kind.STAMP)


@dataclass(frozen=True)
class Header:
    names: list[str]
    """Distinct and not empty."""
    units: list[str]
    given: list[str]
    """The names as the file has them, empty where it has none."""
    first_line: int
    """Of the data."""


def find_header(grid: Grid, header_row: int | None, notes: list[str]) -> Header:
    if grid.names is not None:
        return name_columns(grid.names, [], [], 1, notes)
    head = grid.head
    if not head:
        raise UserError("it is empty")
    check_size(1, max(map(len, head.values())))
    kinds = {line: tuple(map(kind_of, row)) for line, row in head.items() if line > (header_row or 0)}
    # The commonest sequence of kinds is a row of data; title rows and footers are few, and narrow.
    counts = Counter(kinds.values())
    data = max(counts, key=lambda row: counts[row] * sum(kind in _VALUES for kind in row), default=())
    if not any(kind in _VALUES for kind in data):
        if next(iter(head.values()))[0].startswith(("{", "[", "<")):
            raise UserError("it looks like JSON, XML or a web page; export or save it as CSV")
        raise UserError(f"found no readings in its first {HEAD_ROWS} lines; check the file and --separator")
    anchor = next(line for line, row in kinds.items() if row == data)
    headings = [line for line in kinds if line < anchor and _is_heading(head[line], data)]

    if header_row is None:
        names_line, unit_lines = _names_and_units(head, headings, data)
    elif header_row == 0 or header_row in head:
        names_line = header_row
        unit_lines = [line for line in headings if line == header_row + 1] if header_row else []
    else:
        raise UserError(f"line {header_row} holds no column names; check --header-row")
    if (
        header_row is None
        and grid.separator == ","
        and len(data) == 2
        and len(head.get(anchor - 1, "..")) == 1
    ):
        names_line = anchor - 1  # perhaps one column with decimal commas, which the next check refuses
    if not names_line:
        notes.append("Found no header, so the columns are numbered; --header-row names one.")
        first = next(line for line, row in kinds.items() if _fits(row, data))
        return name_columns([""] * len(data), [], [], first, notes)

    given = head[names_line]
    if header_row is None and any(kind != Kind.EMPTY for kind in data[len(given) :]):
        raise UserError(
            f"line {anchor} has {len(data)} cells, but the header on line {names_line} has {len(given)}; "
            "set --separator or --header-row"
        )
    given = given + [""] * (len(data) - len(given))
    units = max([[], *(head[line] for line in unit_lines)], key=_count_units)
    return name_columns(given, units, head.get(names_line - 1, []), max([names_line, *unit_lines]) + 1, notes)


def _names_time(cell: str) -> bool:
    return is_time_name(cell) and not is_unit(cell)


def _count_units(row: list[str]) -> int:
    return sum(is_unit(cell) for cell in row if cell.lower() != "min")  # more often a minimum


def _fits(row: tuple[Kind, ...], data: tuple[Kind, ...]) -> bool:
    """Whether a row is one of data, if with gaps or a few words, and no title."""
    pairs = [(kind, usual) for kind, usual in zip(row, data, strict=False) if usual in _VALUES]
    return sum(kind == usual for kind, usual in pairs) > sum(kind == Kind.TEXT for kind, _ in pairs)


def _is_heading(row: list[str], data: tuple[Kind, ...]) -> bool:
    """Whether a row has words where the data has values, across most of the table."""
    cells = [(cell, kind) for cell, kind in zip_longest(row, data, fillvalue="") if kind in _VALUES]
    if any(kind == Kind.STAMP == kind_of(cell) for cell, kind in cells):
        return False
    if any(kind == Kind.STAMP and is_time_name(cell) for cell, kind in cells):
        return sum(bool(cell) for cell in row) > 1  # the other names may well be numbers
    words = sum(kind_of(cell) == Kind.TEXT for cell, _ in cells)
    values = sum(kind_of(cell) in _VALUES for cell, _ in cells)
    if Kind.STAMP in data and len(row) >= len(data) and all(cell for cell, _ in cells):
        return words > 0
    return words > values and (words * 2 > len(cells) or (len(row) >= len(data) and any(row[1:])))


def _names_and_units(
    head: dict[int, list[str]], headings: list[int], data: tuple[Kind, ...]
) -> tuple[int, list[int]]:
    """The names are in the last heading that names the time and tells all columns of numbers apart.

    With no such heading they are in the last one, unless it only describes the heading right above it.
    """

    def names_all(row: list[str]) -> bool:
        pairs = list(zip_longest(row, data, fillvalue=""))
        timed = any(kind == Kind.STAMP and _names_time(cell) for cell, kind in pairs)
        cells = [cell for cell, kind in pairs if kind == Kind.NUMBER]
        return timed and len({cell for cell in cells if kind_of(cell) == Kind.TEXT}) == len(cells)

    def describes(row: list[str], above: list[str]) -> bool:
        pairs = list(zip(row, data, strict=False))
        if any(kind == Kind.STAMP and _names_time(cell) for cell, kind in pairs):
            return False
        cells = [cell for cell, kind in pairs if kind == Kind.NUMBER and cell]
        if any(
            kind == Kind.NUMBER and cell and not name
            for (cell, kind), name in zip(pairs, above, strict=False)
        ):
            return False  # what stands above spans several columns
        filled = [sum(map(bool, cells)) for cells in (above, row)]
        repetitive = len(set(cells)) * 2 <= len(cells) and len(set(above)) > len(set(row))
        return filled[0] >= filled[1] and (repetitive or sum(map(is_unit, cells)) * 2 >= len(cells))

    if not headings:
        return 0, []
    line = top = headings[-1]
    while top - 1 in headings and not names_all(head[top]):
        top -= 1
    while line - 1 in headings and describes(head[line], head[line - 1]):
        line -= 1
    if names_all(head[top]) and not any(map(_names_time, head[line])):
        line = top
    return line, [below for below in headings if below > line]


def name_columns(
    given: list[str], units: list[str], groups: list[str], first: int, notes: list[str]
) -> Header:
    given = [_tidy(name) for name in given]
    names = given.copy()
    repeated = [name for name, count in Counter(given).items() if name and count > 1]
    if repeated and len(groups) > 1:  # names such as "Feeder 1" stand above the first of their columns
        group = ""
        for place, (name, above) in enumerate(zip_longest(given, groups[: len(given)], fillvalue="")):
            group = _tidy(above) or group
            names[place] = f"{group} {name}".strip() if name else _tidy(above)
    taken: dict[str, None] = {}
    for place, name in enumerate(names, start=1):
        unique = name or f"column_{place}"
        while unique in taken:
            unique = f"{unique}_{place}"
            notes.append(f"Column {place} repeats the name {name!r}, so it is called {unique!r}.")
        taken[unique] = None
    stated = [_tidy(unit).strip("[]()") for unit in units] + [""] * len(names)
    return Header(
        list(taken), [unit if unit.strip("-") else "" for unit in stated[: len(names)]], given, first
    )


def _tidy(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())
    return re.sub(r"^(?:#\s+|'(?=[=+\-@]))", "", name)  # a comment mark, or what keeps a formula text
