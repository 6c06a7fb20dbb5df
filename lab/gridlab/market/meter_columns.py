"""Tells from the names of a file's columns whose they are, and what they meter."""

import re
from typing import Literal

from gridagent.core.energy.units import Unit, power_unit
from gridagent.core.errors import UserError
from gridagent.core.tables.names import words
from gridagent.core.tables.table import Table

Kind = Literal["net", "import", "export", "load", "pv"]

# In English, and in the German of many grid operators' portals. The first that fits counts.
_KINDS: dict[Kind, re.Pattern[str]] = {
    "net": re.compile(r"\b(?:net(?: ?(?:load|demand|consumption|usage))?|saldo)\b"),
    "export": re.compile(r"\b(?:export\w*|feed ?in|to grid|\w*einspeis\w*|(?:1 0 )?2 8 0)\b"),
    "import": re.compile(r"\b(?:import\w*|from grid|\w*bezug|(?:1 0 )?1 8 0)\b"),
    "pv": re.compile(r"\b(?:pv|solar|generation|production|\w*erzeugung)\b"),
    "load": re.compile(r"\b(?:load|consumption|demand|usage|\w*verbrauch)\b"),
}
_UNIT = re.compile(r"[\s_.-]*(?:[\[(][^\[(]*[\])]|(?<=[\s_.-])[km]?wh?)$", re.IGNORECASE)
_OTHER = re.compile(
    r"\b(?:cost|price|tariff|kosten|preis|temp\w*|volt\w*|current|reactive|apparent|soc|freq\w*|humid\w*|"
    r"irradia\w*|cloud\w*|wind speed)\b|^(?:year|month|(?:week)?day(?: type| of week)?|hour|minute|holiday)$"
)
_TOTAL = re.compile(r"\b(?:total|sum|summe|gesamt\w*|aggregate\w*|community)\b")
_USE: set[Kind] = {"net", "import", "load"}

Columns = dict[Kind, str]


def homes_in(table: Table, stem: str, notes: list[str]) -> dict[str, Columns]:
    """The columns of each home. A file with one home names it `stem`."""
    usable = _usable(table)
    kinds = {name: kind for name in usable if (kind := _kind(name))}
    distinct = len(set(kinds.values())) == len(kinds)
    homes: dict[str, Columns]
    if common := _kind(table.quantity):
        homes = {name: {common: name} for name in usable}
    elif len(usable) == 1:
        homes = {stem: {kinds.get(usable[0], "net"): usable[0]}}
    elif (
        distinct
        and (_USE & set(kinds.values()) or len(kinds) == len(usable))
        and len(usable) <= len(_KINDS) + 1
    ):
        homes = {stem: {kind: name for name, kind in kinds.items()}}
    else:
        homes = _several(table.source, usable, kinds, stem)
    for home, columns in homes.items():
        if not _USE & columns.keys():
            notes.append(f"{home} has only {' and '.join(columns.values())}, so it is taken to use nothing.")
    used = {name for columns in homes.values() for name in columns.values()}
    if unused := [name for name in table.channels if name not in used]:
        notes.append(f"{table.source}: left out {', '.join(unused[:8])}{', ...' * (len(unused) > 8)}.")
    return homes


def unit_of(table: Table, name: str) -> Unit | None:
    """As stated, or from the name of the column or of the quantity."""
    if stated := table.units.get(name, ""):
        return power_unit("", stated)
    texts = [name, table.quantity]
    # One letter is a unit only at the end of a name, and never all of it: a home may be called W.
    parts = [part for text in texts for part in (text, *re.findall(r"\b(?:[km]wh?|wh)\b", text.lower()))]
    return next(filter(None, (power_unit(part, "") for part in parts if part.lower() != "w")), None)


def _usable(table: Table) -> list[str]:
    """Where some columns have a unit of power, one without must say by its name that it is power too."""
    plausible = [name for name in table.channels if not _OTHER.search(words(name))]
    with_unit = {name for name in plausible if unit_of(table, name)}
    bare = {name for name in plausible if not table.units.get(name) and (_kind(name) or not with_unit)}
    if not (usable := [name for name in plausible if name in with_unit or name in bare]):
        raise UserError(
            f"{table.source} has no column of power or energy among {', '.join(table.channels[:8])}; "
            "give one a unit such as [kW] or [kWh]"
        )
    return usable


def _several(source: str, usable: list[str], kinds: dict[str, Kind], stem: str) -> dict[str, Columns]:
    if total := next((name for name in usable if _TOTAL.search(words(name))), None):
        raise UserError(
            f"{source}: {total!r} seems to add up other columns; if those are homes, drop it with --ignore, "
            "and if they are parts of one home, choose it with --channel"
        )
    homes: dict[str, Columns] = {}
    for name in usable:
        plain, kind = _UNIT.sub("", name), kinds.get(name, "net")
        home = " ".join(_KINDS[kind].sub("", words(plain)).split()) if name in kinds else plain
        if (other := homes.setdefault(home or stem, {}).setdefault(kind, name)) != name:
            raise UserError(f"{source}: {other!r} and {name!r} meter the same; drop one with --ignore")
    unnamed = [name for name in usable if name not in kinds]
    loose = [name for columns in homes.values() if not _USE & columns.keys() for name in columns.values()]
    if unnamed and loose:
        raise UserError(
            f"{source}: it is unclear how {loose[0]!r} and {unnamed[0]!r} belong together; put net, load or "
            "pv into each column's name, such as 'smith load' and 'smith pv'"
        )
    return homes


def _kind(name: str) -> Kind | None:
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(words(name))), None)
