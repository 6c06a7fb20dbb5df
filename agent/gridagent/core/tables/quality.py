"""Columns that speak of a reading beside them: whether it is good, and what its unit is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gridagent.core.tables.names import is_unit, is_units_name, is_value_name, words
from gridagent.core.tables.numbers import unit_ratio
from gridagent.core.tables.table import Table

_VERDICT = re.compile(r"(?:opc ?|data )?quality(?: code)?|status|validity|data ?integrity")
# What historians export with each value.
_PARTICULAR = re.compile(r"quality detail|questionable|substituted|annotated|internal|v value|ww .*")
_OPC_GOOD, _OPC_UNCERTAIN = 192, 64


def qualifiers(names: Sequence[str]) -> dict[int, int | None]:
    """For each column that only qualifies a reading, the column that it gives a verdict on, if any."""
    plain = [words(name) for name in names]
    values = [place for place, name in enumerate(names) if is_value_name(name)]
    found: dict[int, int | None] = {}
    for place, name in enumerate(plain):
        if len(values) == 1 and _VERDICT.fullmatch(name):
            found[place] = values[0]
        elif len(values) == 1 and _PARTICULAR.fullmatch(name):
            found[place] = None
        elif place and (
            name == f"{plain[place - 1].removesuffix(' value')} quality"
            or (_VERDICT.fullmatch(name) and plain.count(name) > 1)
        ):
            found[place] = place - 1
    return found


def marked_bad(verdicts: pl.Series) -> NDArray[np.bool_]:
    """By OPC's words or codes. Other codes differ from one system to the next, and are not guessed at."""
    if verdicts.dtype == pl.Float64:
        bad = (verdicts >= 0) & (verdicts < _OPC_UNCERTAIN) & (verdicts == _OPC_GOOD).any()
    else:
        bad = verdicts.cast(pl.String).str.contains("(?i)^(?:bad|invalid)")
    return bad.fill_null(False).to_numpy()


def unit_column(labels: Mapping[str, pl.Series]) -> str | None:
    """The label that states each row's unit. In a power station, `Unit` may well name a generator."""
    for name in filter(is_units_name, labels):
        cells = labels[name].drop_nulls().unique().cast(pl.String)
        if any(is_unit(cell) and not words(cell).startswith("unit") for cell in cells):
            return name
    return None


def in_one_unit(table: Table, column: str | None, name: str) -> Table:
    """A table of one channel, brought in place to the first unit that the label `column` states."""
    if column is None or len(table.channels) > 1:
        return table
    units = table.labels[column]
    stated = [unit for unit in dict.fromkeys(units[~np.isnan(table.values[:, 0])]) if unit]
    for unit in stated[1:]:
        table.values[units == unit] *= unit_ratio(unit, stated[0], name, f"under {column!r}")
    return replace(table, units={table.channels[0]: stated[0], **table.units}) if stated else table
