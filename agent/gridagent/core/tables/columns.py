"""Sort a file's columns into times, channels and labels, and gather their cells block by block."""

from array import array
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from gridagent.core.errors import UserError
from gridagent.core.tables.header import Header
from gridagent.core.tables.names import is_identifier_name, is_label_name, is_time_name, plain_name, unit_in
from gridagent.core.tables.numbers import NumberReader, are_numbers, blank_out, decimal_marks
from gridagent.core.tables.options import ReadOptions

_SAMPLE = 500
_NINES = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999)


def place_of(name: str, names: Sequence[str]) -> int | None:
    """Where the name that a user typed stands; its letter case and spacing matter only if they have to."""
    if name in names:
        return names.index(name)
    folded, wanted = [plain_name(other) for other in names], plain_name(name)
    return folded.index(wanted) if wanted in folded else None


def no_such_column(option: str, name: str, names: Sequence[str]) -> UserError:
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return UserError(f"{option} {name!r} names no column; there are {listed}")


class Column:
    """Whether it holds numbers is decided by the first block in which it holds anything."""

    def __init__(self, place: int, header: Header, options: ReadOptions) -> None:
        self.place, self.name = place, header.names[place]
        self.given, self._unit = header.given[place], header.units[place]
        self._has_header = any(header.given)
        self._missing = options.missing or ()
        self.chosen = any(place_of(name, header.names) == place for name in options.channels or ())
        self.numeric: bool | None = True if self.chosen else None
        self.reader = NumberReader(self.name, options.decimal, self._missing)
        self._floats = array("d")  # grows in place, and goes back to the system in one piece
        self._text: list[pl.Series] = []

    @property
    def unit(self) -> str:
        return self._unit or self.reader.unit or unit_in(self.name)

    def inspect(self, cells: pl.Series) -> Counter[str]:
        """Look at a block before it is added. Returns the decimal marks that it proves."""
        if self.numeric is None and cells.dtype == pl.String:
            if is_identifier_name(self.given) and cells.str.contains("^[0-9]{16}").any():
                self.numeric = False  # a float would lose the digits that tell two meters apart
            elif _as_floats(cells).count() * 2 > cells.count():
                self.numeric = True
            elif len(filled := blank_out(cells.drop_nulls(), self._missing).drop_nulls()):
                self.numeric = are_numbers(filled.gather_every(len(filled) // _SAMPLE + 1))
        elif self.numeric is None and cells.count():
            self.numeric = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        if not self.numeric or self.reader.decimal or cells.dtype != pl.String:
            return Counter()
        marks = decimal_marks(cells)
        if marks:
            self.reader.decimal = marks.most_common(1)[0][0]
        return marks

    def add(self, cells: pl.Series, lines: pl.Series, usual_decimal: str | None) -> None:
        if self.numeric is False:
            text = cells.cast(pl.String, strict=False).str.strip_chars().str.replace_all("\xa0", " ")
            self._text.append(text.cast(pl.Categorical))
        elif self.numeric:
            self._floats.frombytes(self.reader.read(cells, lines, usual_decimal).to_numpy().tobytes())
        else:
            self._floats.frombytes(np.full(len(cells), np.nan).tobytes())

    def finish(self, notes: list[str]) -> pl.Series:
        """All its cells: floats with null for no reading, or text.

        Named by its place, since polars would take a name such as `^a$` for a pattern.
        """
        floats, self._floats = np.frombuffer(self._floats), array("d")
        if self.numeric is False:
            empty = pl.Series([None] * len(floats), dtype=pl.Categorical)
            return pl.concat([empty, *self._text]).alias(str(self.place))
        marks = _as_floats(pl.Series(self._missing, dtype=pl.String)).to_numpy() if self._missing else ()
        floats[np.isinf(floats) | np.isin(floats, marks)] = np.nan
        lowest = np.fmin.reduce(floats, initial=0.0)
        if lowest in _NINES and not ((floats > lowest) & (floats < lowest / 10)).any():
            floats[floats == lowest] = np.nan
            notes.append(f"{self.name}: read {lowest:g} as missing, since no reading comes near it.")
        return pl.Series(str(self.place), floats, nan_to_null=True)

    def is_channel(self, cells: pl.Series) -> bool:
        if not self.numeric or not cells.count() or is_label_name(self.given) or is_time_name(self.given):
            return False
        if is_identifier_name(self.given) and (cells % 1 == 0).all():
            return False
        unnamed_row_numbers = (
            self._has_header
            and self.name.startswith("column_")
            and not self.given
            and (cells.diff() >= 1).all()
        )
        return not unnamed_row_numbers


def _as_floats(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
