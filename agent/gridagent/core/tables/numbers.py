"""Numbers as people and spreadsheets spell them.

Most spellings can be read cell by cell. `1,234` and `1.234` cannot: they follow the decimal mark of the
other cells in their column, else of the rest of the file.
"""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from gridagent.core.errors import UserError

NO_READING = ("", "-", "--", "---", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none")

_SIGN = "[-+\u2212\u2013]"
_DIGITS = "(?:[0-9]{1,3}(?:[.,'\u2019 ][0-9]{3})+|[0-9]{1,2}(?:,[0-9]{2})+,[0-9]{3}|[0-9]+)"
_UNSIGNED = rf"(?:{_DIGITS}(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?"
_UNIT = r"[%°€$£]\S{0,6}|[a-zμω][a-z/]{0,6}[23]?"
_SPELLING = rf"[(]?{_SIGN}?[€$£]?{_UNSIGNED}[-)]?"
ANY_SPELLING = rf"{_SPELLING}(?: ?(?:{_UNIT}))?|true|false|[-+]?inf(?:inity)?"
BARE_NUMBER = "^-?[0-9]*[.,]?[0-9]*$"

_TIME_OF_DAY = r"(?i)^[0-9]{1,2}(?:\.[0-9]{2})? ?[ap]m$"
_AMBIGUOUS = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_GROUPED = {
    "point": r"^-?(?:[0-9]*\.[0-9]*(?:e[-+]?[0-9]+)?|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3}(?:\.[0-9]*)?)$",
    "comma": r"^-?(?:[0-9]*,[0-9]*(?:e[-+]?[0-9]+)?|[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?)$",
}
_SAMPLE = 500
_PREFIXED = re.compile("([mkMG]?)(V|A|Wh?|VAh?|(?:var|VAr|VAR)h?|Hz)")
_POWERS = {"m": -3, "": 0, "k": 3, "M": 6, "G": 9}


def blank_out(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Trimmed, and null where the cell says that there is no reading."""
    cells = cells.str.strip_chars().str.normalize("NFKC")
    return cells.set(cells.str.to_lowercase().is_in([*NO_READING, *map(str.lower, missing)]), None)


def are_numbers(cells: pl.Series) -> bool:
    """Whether a column is one of numbers, among which there may be words such as `Bad`."""
    numeric = cells.str.contains(f"(?i)^(?:{ANY_SPELLING})$") & ~cells.str.contains(_TIME_OF_DAY)
    words = cells.filter(~numeric).n_unique()
    return bool(numeric.sum() * 2 >= cells.count() or cells.filter(numeric).n_unique() > max(words, 2))


def decimal_marks(cells: pl.Series) -> Counter[str]:
    """How many cells prove each decimal mark, in a sample from all over the column."""
    cells = cells.drop_nulls()
    cells = cells.gather_every(len(cells) // _SAMPLE + 1)
    cells = cells.filter(cells.str.contains("[.,]"))
    if cells.is_empty():
        return Counter()
    if not cells.str.contains(BARE_NUMBER).all():
        cells = _plain(cells.str.strip_chars().str.normalize("NFKC")).str.replace(f"(?i) ?(?:{_UNIT})$", "")
    certain = cells.filter(~cells.str.contains(_AMBIGUOUS))
    return +Counter({mark: int(certain.str.contains(form).sum()) for mark, form in _GROUPED.items()})


class NumberReader:
    """Reads one column, block by block."""

    def __init__(self, name: str, decimal: str | None, missing: Sequence[str]) -> None:
        self.name, self.decimal, self._missing = name, decimal, missing
        self.unit = ""
        """That the cells carry."""
        self.unreadable = 0
        self.example = ""

    def read(self, cells: pl.Series, lines: pl.Series, usual: str | None) -> pl.Series:
        """Floats, null where there is no reading. `usual` is the decimal mark of the rest of the file."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Float64)
        mark = self.decimal or usual
        values = _read_quickly(cells, mark)
        if values.null_count() > cells.null_count():
            values = _read_quickly(cells.str.strip_chars(), mark)
        if values.null_count() == cells.null_count():
            return values
        rest = (values.is_null() & cells.is_not_null()).arg_true()
        return values.scatter(rest, self._read_slowly(cells[rest], lines[rest], mark, len(cells)))

    def _read_slowly(self, raw: pl.Series, lines: pl.Series, mark: str | None, rows: int) -> pl.Series:
        cells = blank_out(raw, self._missing)
        bare, scale = self._strip_unit(cells, lines, rows)
        text = _plain(bare)
        ambiguous = text.str.contains(_AMBIGUOUS)
        if mark is None and ambiguous.any():
            row = ambiguous.arg_true()[0]
            raise UserError(
                f"line {lines[row]}: {raw[row]!r} in {self.name!r} may be a fraction or thousands; "
                "give --decimal point or --decimal comma"
            )
        cell = pl.first()
        comma = pl.when(ambiguous).then(mark == "comma").otherwise(cell.str.contains(_GROUPED["comma"]))
        number = (
            pl.when(comma)
            .then(cell.str.replace_many([",", "."], [".", ""]))
            .when(cell.str.contains(_GROUPED["point"]))
            .then(cell.str.replace_all(",", "", literal=True))
            .otherwise(cell.replace({"true": "1", "false": "0"}))
        )
        values = text.to_frame().select(number.cast(pl.Float64, strict=False)).to_series()
        failed = (values.is_null() & cells.is_not_null()).arg_true()
        if len(failed) and not self.unreadable:
            self.example = f"{raw[failed[0]][:40]!r} on line {lines[failed[0]]}"
        self.unreadable += len(failed)
        return values * scale

    def _strip_unit(self, cells: pl.Series, lines: pl.Series, rows: int) -> tuple[pl.Series, pl.Series | int]:
        """Take off a unit that most cells carry. In a few cells it is a slip, and leaves them unreadable.

        Also returns what brings each cell to the column's first unit.
        """
        units = cells.str.extract(f"(?i)^{_SPELLING} ?({_UNIT})$")
        units = units.set(units.str.contains("^[eE][23]$").fill_null(False), None)  # an exponent
        if not self.unit and units.count() * 2 <= rows:
            return cells, 1
        self.unit = self.unit or units.drop_nulls()[0]
        scales = {
            unit: unit_ratio(unit, self.unit, self.name, f"line {lines[units.index_of(unit) or 0]}")
            for unit in units.drop_nulls().unique(maintain_order=True)
        }
        bare = pl.select(pl.lit(cells).str.strip_suffix(pl.lit(units).fill_null(""))).to_series()
        return bare.str.strip_chars_end(), units.replace_strict(scales, default=1.0, return_dtype=pl.Float64)


def unit_ratio(unit: str, first: str, channel: str, where: str) -> float:
    """How many of a channel's `first` unit make one `unit`: dashboards go from W to kW as a reading grows."""
    if unit == first:
        return 1.0
    new, old = _PREFIXED.fullmatch(unit), _PREFIXED.fullmatch(first)
    if not (new and old and new[2] == old[2]):
        raise UserError(
            f"{where}: {channel!r} changes from {first} to {unit}; "
            "convert it to one unit, or leave it out with --ignore"
        )
    return 10.0 ** (_POWERS[new[1]] - _POWERS[old[1]])


def _read_quickly(cells: pl.Series, mark: str | None) -> pl.Series:
    """Plain numbers with that decimal mark; null for all else."""
    if mark is None:
        return cells.cast(pl.Int64, strict=False).cast(pl.Float64)
    if mark == "point":
        return cells.cast(pl.Float64, strict=False)
    values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    pointed = cells.str.contains(".", literal=True)
    return values.set(pointed.fill_null(False), None) if pointed.any() else values


def _plain(cells: pl.Series) -> pl.Series:
    """With one way to write a minus, and nothing left between the digits but points and commas."""
    return (
        cells.str.to_lowercase()
        .str.replace_many(["\u2212", "\u2013", "€", "$", "£"], ["-", "-", "", "", ""])
        .str.strip_prefix("+")
        .str.replace(r"^\((.+)\)$|^([0-9].*)-$", "-${1}${2}")
        .str.replace_all("['\u2019 ]([0-9]{3})", "${1}")
    )
