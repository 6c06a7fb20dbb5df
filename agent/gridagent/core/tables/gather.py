"""Walk through a file's rows once, keeping those that hold readings and accounting for the others."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from gridagent.core.errors import UserError
from gridagent.core.tables.cells import Grid, Kind, check_size, kind_of
from gridagent.core.tables.columns import Column, no_such_column, place_of
from gridagent.core.tables.header import Header
from gridagent.core.tables.names import is_time_name, words
from gridagent.core.tables.numbers import ANY_SPELLING
from gridagent.core.tables.options import ReadOptions
from gridagent.core.tables.timeline import Timeline

_SUMMARY = (
    r"(?i)^\s*(?:(?:grand )?totals?|sum|summe|gesamt\w*|average|mean|mittelwert|(?:min|max)(?:imum)?)\b"
)

_FOOTER = 30  # rows


@dataclass
class Gathered:
    timeline: Timeline | None
    columns: list[Column]
    rows: int = 0
    skipped: int = 0
    first_skipped: int = 0
    untimed: list[int] = field(default_factory=list)
    breaks: dict[int, int] = field(default_factory=dict)
    """The first line of each run of rows without a time, by the row that follows it."""
    marks: Counter[str] = field(default_factory=Counter)


def gather(grid: Grid, header: Header, options: ReadOptions, notes: list[str]) -> Gathered:
    blocks = filled_rows(grid, header.first_line, len(header.names))
    first = next(blocks, None)
    if first is None:
        raise UserError("it has column names but no rows")
    timeline = _timeline(first[0], header, options)
    places = (p for p in range(len(header.names)) if timeline is None or p not in timeline.columns)
    found = Gathered(timeline, [Column(place, header, options) for place in places])
    trailing = 0
    for block, lines in chain([first], blocks):
        kept = _timed(block, lines, timeline, header) if timeline else _not_summaries(block, header)
        trailing = len(kept) - 1 - kept.arg_true()[-1] if kept.any() else trailing + len(kept)
        if not kept.all():
            found.first_skipped = found.first_skipped or lines.filter(~kept)[0]
            found.skipped += int((~kept).sum())
            if timeline:
                following = found.rows + kept.cum_sum()
                found.untimed += following.filter(~kept & _has_number(block)).to_list()
                starts = ~kept & kept.shift(1, fill_value=found.rows not in found.breaks)
                found.breaks.update(zip(following.filter(starts), lines.filter(starts), strict=True))
            block, lines = block.filter(kept), lines.filter(kept)
        found.rows += block.height
        check_size(found.rows, block.width)
        _add(found, block, lines, grid.separator)
    if not (timeline or found.rows):
        raise UserError("no row holds readings; check --separator and --header-row")
    if timeline and (found.skipped - min(trailing, _FOOTER) > max(5, found.rows // 10) or not found.rows):
        raise UserError(
            f"{found.skipped:,} rows have no time that can be read, the first on line {found.first_skipped}; "
            "set --time-column or --time-format"
        )
    if found.skipped:
        what = "without a time" if timeline else "of totals or remarks"
        notes.append(f"Left out {count(found.skipped, 'row')} {what}, from line {found.first_skipped} on.")
    return found


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def filled_rows(grid: Grid, first_line: int, width: int) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    for block in grid.blocks(first_line, width):
        lines, block = block["line"], block.drop("line")
        block = block.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
        for cells in block[:, width:].iter_columns():
            stray = (cells.cast(pl.String).str.strip_chars() != "").fill_null(False)
            if not stray.any():
                continue
            numbers = pl.sum_horizontal(pl.all().cast(pl.String).str.contains(r"^\s*[-+]?[0-9]"))
            if len(wide := lines.filter(stray & (block.select(numbers).to_series() > 1))):
                raise UserError(
                    f"line {wide[0]} has more than {width} cells, so its readings cannot be told "
                    "apart; quote cells that hold the separator, or set --separator"
                )
            # The others are sentences with commas in them.
            block = block.with_columns(pl.when(~stray).then(pl.exclude(block.columns[0])).name.keep())
        block = block[:, :width]
        # Only rows that start or end with nothing need a closer look.
        if block[:, 0].null_count() or block[:, -1].null_count():
            text = pl.all().cast(pl.String, strict=False).str.strip_chars()
            filled = block.select(pl.any_horizontal(text.fill_null("") != "")).to_series()
            block, lines = block.filter(filled), lines.filter(filled)
        if block.height:
            yield block, lines


def _timeline(block: pl.DataFrame, header: Header, options: ReadOptions) -> Timeline | None:
    chosen = None
    if options.time_column is not None:
        chosen = place_of(options.time_column, header.names)
        if chosen is None and options.time_column.lower() == "none":
            return None
        if chosen is None:
            raise no_such_column("--time-column", options.time_column, header.names)
    timeline = Timeline(block, header, chosen, options)
    if options.time_format and not timeline.columns:
        raise UserError(f"no column matches --time-format {options.time_format!r}")
    return timeline if timeline.columns else None


def _timed(block: pl.DataFrame, lines: pl.Series, timeline: Timeline, header: Header) -> pl.Series:
    """Rows with no time are totals and footers, unless they hold readings and what was meant as a time."""
    timed = timeline.add(block, lines)
    if timed.all():
        return timed
    text = block.filter(~timed).select(pl.all().cast(pl.String, strict=False).str.strip_chars())
    _check_names(text, lines.filter(~timed), header, timeline.columns[0])
    when = [text.columns[place] for place in timeline.columns]
    spelled = text.select(pl.concat_str(when, separator=" ", ignore_nulls=True)).to_series()
    digits = pl.any_horizontal(pl.lit(False), pl.exclude(when).str.contains("[0-9]"))
    meant = text.with_columns(meant=spelled.str.contains("^[0-9]") & digits)["meant"].arg_true()
    if len(meant):
        raise UserError(
            f"line {lines.filter(~timed)[meant[0]]}: {spelled[meant[0]][:40]!r} is not a time that can be "
            "read; mend it, give its spelling with --time-format, or use --time-column none"
        )
    return timed


def _check_names(untimed: pl.DataFrame, lines: pl.Series, header: Header, clock: int) -> None:
    """Where files were joined, a header may come again, but the columns must stay what they were."""
    names = [name for name in untimed[:, clock].drop_nulls().unique().head(_FOOTER) if is_time_name(name)]
    again = untimed[:, clock].is_in([*names, header.given[clock] or None]).fill_null(False)
    for line, row in zip(lines.filter(again), untimed.filter(again).iter_rows(), strict=True):
        pairs = [pair for place, pair in enumerate(zip(row, header.given, strict=True)) if place != clock]
        if row[clock] != header.given[clock] and any(kind_of(new or "") != Kind.TEXT for new, _ in pairs):
            continue  # a remark, such as the date of the export
        for new, old in pairs:
            if new and old and words(new) != words(old):
                raise UserError(
                    f"line {line} names the column {old!r} anew, as {new!r}; split the file there"
                )


def _has_number(block: pl.DataFrame) -> pl.Series:
    cells = pl.all().cast(pl.String, strict=False).str.contains(r"^\s*[-+]?[0-9][0-9.,]*\s*$")
    return block.select(pl.any_horizontal(cells).fill_null(False)).to_series()


def _not_summaries(block: pl.DataFrame, header: Header) -> pl.Series:
    first, last = (block[:, place].cast(pl.String, strict=False).str.strip_chars() for place in (0, -1))
    heading = (first == header.given[0]) & (last == header.given[-1])
    total = (
        first.str.contains(_SUMMARY) & first.is_unique() & (pl.int_range(len(first), 0, -1, eager=True) <= 5)
    )
    alone = block.select(pl.sum_horizontal(pl.all().is_not_null()) == 1).to_series() & (block.width > 1)
    remark = alone & ~first.str.contains(f"(?i)^(?:{ANY_SPELLING})$")
    return ~(heading | total | remark).fill_null(False)


def _add(found: Gathered, block: pl.DataFrame, lines: pl.Series, separator: str | None) -> None:
    cells = block.get_columns()
    for column in found.columns:
        found.marks += column.inspect(cells[column.place])
    usual = next(iter(found.marks)) if len(found.marks) == 1 else None
    for column in found.columns:
        # Regions with a decimal comma separate cells by semicolons or tabs; elsewhere a point is a point.
        pointed = usual is None and not found.marks["comma"] and separator not in (";", "\t")
        own = cells[column.place]
        plain = pointed and not (own.dtype == pl.String and own.str.contains(",", literal=True).any())
        column.add(own, lines, "point" if plain else usual)
