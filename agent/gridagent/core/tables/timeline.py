"""Find the columns that say when a row was recorded, and read them."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gridagent.core.errors import UserError
from gridagent.core.tables import stamps
from gridagent.core.tables.dates import clock_times
from gridagent.core.tables.header import Header
from gridagent.core.tables.names import is_time_name, words, zone_in
from gridagent.core.tables.numbers import BARE_NUMBER, blank_out
from gridagent.core.tables.options import ReadOptions
from gridagent.core.tables.zones import Times, infer_zone, to_utc

_SAMPLE = 500
_END = {"end", "ende", "to", "until", "bis", "stop"}
_CALENDAR = (("year", "jahr"), ("month", "monat"), ("day", "tag"))
_HOUR = ("hour", "stunde", "hour ending", "hour beginning", "he")
_CLOCK: dict[float, tuple[str, ...]] = {3600: _HOUR, 60: ("minute",), 1: ("second", "sekunde")}
_MILLISECOND = ("millisecond", "milliseconds", "millisec", "millitm", "msec")
_DOTTED_CLOCK = r"(?:[01]?[0-9]|2[0-4])\.[0-5][0-9]\.[0-5][0-9]"


class Timeline:
    """Made from the first block of rows. `columns` is empty if the file has no times."""

    def __init__(self, block: pl.DataFrame, header: Header, chosen: int | None, options: ReadOptions) -> None:
        self._options = options
        self._parts: list[pl.DataFrame] = []
        self._example = ""
        self._words = [words(name) for name in header.given]
        sample = [_comparable(cells.drop_nulls().head(_SAMPLE)) for cells in block.iter_columns()]
        self._calendar = [place for names in _CALENDAR if (place := self._named(names)) is not None]
        self._names = header.names
        self._twins: list[int] = []
        self._date = chosen if chosen is not None else self._find_date(sample, header)
        self._clock: int | None = None
        self._clock_digits = 0
        self._clock_numbers: dict[float, int] = {}
        self._suffix: int | None = None
        if self._date is not None or len(self._calendar) < 3:
            self._calendar = []
        if self._date is not None or self._calendar:
            self._find_clock(block, sample)
        used = [self._date, self._clock, *self._calendar, *self._clock_numbers.values(), self._suffix]
        self.columns = [place for place in used if place is not None]
        self._zone = zone_in(" ".join(f"{header.given[p]} {header.units[p]}" for p in self.columns))

    def _find_clock(self, block: pl.DataFrame, sample: list[pl.Series]) -> None:
        """The columns that complete the date."""
        dates = self._dates(block.head(_SAMPLE))
        if not (dates["seconds"] > 0).any():
            spelling = f"{stamps.TIME_OF_DAY}|{_DOTTED_CLOCK}"
            clocks = [p for p, cells in enumerate(sample) if p != self._date and _mostly(cells, spelling)]
            self._clock = self._start_among(_varied(sample, clocks))
            packed = self._named((*_HOUR, "time", "zeit", "uhrzeit"))
            if self._clock is None and packed is not None and dates.n_unique() < len(dates):
                self._clock_digits = stamps.clock_digits(_as_numbers(block[:, packed]))
                self._clock = packed if self._clock_digits else None
            if self._clock is None:
                places = {size: self._named(names) for size, names in _CLOCK.items()}
                self._clock_numbers = {size: place for size, place in places.items() if place is not None}
        fraction = self._named(_MILLISECOND)
        if fraction is not None and _as_numbers(block[:, fraction]).is_between(0, 999).all():
            self._clock_numbers[1e-3] = fraction
        last = self._date if self._clock is None else self._clock
        if (
            last is not None
            and last + 1 < len(sample)
            and sample[last].dtype == sample[last + 1].dtype == pl.String
        ):
            zoned = re.match("tz|time ?zone|zeitzone", self._words[last + 1])
            suffixes = set(sample[last + 1].str.strip_chars().str.to_lowercase())
            if suffixes and suffixes <= set(stamps.HOURS_EAST if zoned else ("am", "pm")):
                self._suffix = last + 1

    def _with_suffix(self, text: pl.Series, block: pl.DataFrame) -> pl.Series:
        """With the AM, PM or zone that has a column of its own."""
        if self._suffix is None:
            return text
        return text.str.strip_chars() + " " + block[:, self._suffix].str.strip_chars().fill_null("")

    def _named(self, names: tuple[str, ...]) -> int | None:
        return next((place for place, name in enumerate(self._words) if name in names), None)

    def _start_among(self, places: list[int]) -> int | None:
        """Where a row has a period, it is known by the start."""
        return min(places, key=lambda place: not _END.isdisjoint(self._words[place].split()), default=None)

    def _find_date(self, sample: list[pl.Series], header: Header) -> int | None:
        dated = [p for p, cells in enumerate(sample) if len(cells) and self._holds_dates(cells)]
        dated = [place for place in dated if not _mostly(sample[place], _DOTTED_CLOCK)] or dated
        if found := _varied(sample, dated):
            # Trend tools give each channel a column of times, to the left of its readings.
            paired = len(found) > 1 and found[1] > 1 and found == list(range(0, len(sample) - 1, found[1]))
            if paired and all(
                _as_numbers(sample[p + 1]).count() and _END.isdisjoint(self._words[p].split()) for p in found
            ):
                self._twins = found[1:]
            return self._start_among(found)
        for place, (cells, name) in enumerate(zip(sample, header.given, strict=True)):
            if is_time_name(name) or (place == 0 and not name and len(sample) > 1):
                times = stamps.from_numbers(_as_numbers(cells))
                if times is not None and (
                    name or (times.dtype == pl.Datetime("us", "UTC") and times.is_sorted())
                ):
                    return place
        return None

    def _holds_dates(self, cells: pl.Series) -> bool:
        if self._options.time_format and cells.dtype == pl.String:
            return stamps.from_format(cells, self._options.time_format)["a"].count() * 2 > len(cells)
        return cells.dtype in (pl.Datetime, pl.Date) or _mostly(cells, stamps.DATE_AND_TIME)

    def _dates(self, block: pl.DataFrame) -> pl.DataFrame:
        if self._date is None:
            parts = [_as_numbers(block[:, place]).cast(pl.Int16, strict=False) for place in self._calendar]
            year = stamps.full_year(pl.col("a"))
            frame = pl.DataFrame(dict(zip("abc", parts, strict=True)))
            return frame.with_columns(a=year, seconds=0.0, offset=pl.lit(None, pl.Int32))
        cells = block[:, self._date]
        if cells.dtype in (pl.Datetime, pl.Date):
            return stamps.from_datetimes(cells)
        text = cells.cast(pl.String)
        if self._options.time_format:
            return stamps.from_format(text, self._options.time_format)
        numbers = _as_numbers(cells.drop_nulls().head(_SAMPLE))
        if (
            numbers.count() * 2 > len(numbers)
            and (times := stamps.from_numbers(_as_numbers(cells))) is not None
        ):
            return stamps.from_datetimes(times)
        spelled = self._with_suffix(text, block) if self._clock is None else text
        read = stamps.from_text(spelled, self._options.timezone is not None)
        self._example = self._example or str(text.filter(read["a"].is_not_null()).first() or "").strip()
        return read

    def add(self, block: pl.DataFrame, lines: pl.Series) -> pl.Series:
        """Take in the rows that have a time, and say which those are."""
        parts = self._dates(block)
        if self._date is not None and (self._clock is not None or 3600 in self._clock_numbers):
            # A date may be written only once, at the start of its day.
            before = self._parts[-1].tail(1).drop("line") if self._parts else parts.clear(1)
            carried = pl.concat([before, parts]).fill_null(strategy="forward")[1:]
            blank = pl.when(block[:, self._date].is_null())
            parts = parts.with_columns(
                *(blank.then(carried[n]).otherwise(n).alias(n) for n in "abc"),
                seconds=blank.then(0.0).otherwise("seconds"),
            )
        if self._clock is not None:
            cells = block[:, self._clock]
            if self._clock_digits:
                text = stamps.unpack_clock(_as_numbers(cells), self._clock_digits)
            else:
                text = _comparable(cells).str.replace(r"^([0-9]+)\.([0-9]{2}\.[0-9]{2})$", "$1:$2")
            parts = parts.with_columns(
                stamps.time_of_day(self._with_suffix(text, block), self._options.timezone is not None)
            )
        for size, place in self._clock_numbers.items():
            parts = parts.with_columns(pl.col("seconds") + size * _as_numbers(block[:, place]))
        timed = parts.select(pl.all_horizontal(pl.exclude("offset").is_not_null())).to_series()
        for twin in self._twins:
            own, shared = (block[:, place].cast(pl.String) for place in (twin, 0))
            if len(apart := lines.filter(own.ne_missing(shared) & own.str.contains("[0-9]:[0-9]"))):
                raise UserError(
                    f"line {apart[0]}: {self._names[twin + 1]!r} has times of its own; export all channels "
                    "at the same times, or a row for each tag and time, or read one channel with "
                    "--time-column and --channel"
                )
        if timed.any():
            self._parts.append(parts.with_columns(line=lines.cast(pl.UInt32)).filter(timed))
        return timed

    def clock(self, notes: list[str]) -> Times:
        """What the file's clock showed in each row, as seconds since 1970."""
        parts = pl.concat(self._parts)
        order = self._options.date_order if self._example else "ymd"  # only text leaves the order open
        clock = clock_times(parts, order, self._example, notes)
        if (impossible := np.flatnonzero(~((clock > -2e9) & (clock < 7e9)))).size:
            row = parts.row(int(impossible[0]), named=True)
            raise UserError(
                f"line {row['line']}: {row['a']}/{row['b']}/{row['c']} is not a date in the order of the "
                "others, or lies centuries off; mend it, or give --date-order"
            )
        return clock

    def utc(
        self, clock: Times, series: NDArray[np.uint32], values: NDArray[np.float64], notes: list[str]
    ) -> tuple[Times, str]:
        """The same in UTC, and the zone in which the file's days are counted."""
        parts = pl.concat(self._parts)
        times = clock - parts["offset"].to_numpy()
        local = np.isnan(times)
        zone = self._options.timezone
        if not local.any():
            return times, zone or "UTC"
        stated = self._zone or zone_in(self._example.partition("(")[2])
        # An offset in a name may be only the winter's, so the user's word counts for more.
        if stated and not (zone and stated[0] in "+-"):
            notes.append(f"Read the times as {stated}, which the file states.")
            zone = stated
        if zone is None and not local.all():
            line = parts["line"][int(local.argmax())]
            raise UserError(f"line {line} states no zone, while other lines do; give its --timezone")
        if zone is None and (zone := infer_zone(clock, series)):
            notes.append(
                f"An hour repeats just when summer time ends in {zone}, so times are read as {zone}."
            )
        elif zone is None:
            notes.append("The times name no zone and are read as UTC; --timezone says otherwise.")
        empty = np.isnan(np.fmax.reduce(values, axis=1))
        times[local] = to_utc(clock[local], zone or "UTC", series[local], empty[local])
        return times, self._options.timezone or zone or "UTC"


def _comparable(cells: pl.Series) -> pl.Series:
    """Times of day as text. A spreadsheet keeps them as times on its day zero, and 24:00 on the next."""
    if cells.dtype == pl.Time or (cells.dtype == pl.Datetime and (cells.dt.year() <= 1900).all()):
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String:
        return cells
    return cells.str.replace("^1899-12-3[01] ", "").str.replace("^1900-01-01 00:00:00.*", "24:00")


def _as_numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    text = cells.cast(pl.String, strict=False).str.strip_chars().str.normalize("NFKC")
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _mostly(cells: pl.Series, pattern: str) -> bool:
    if cells.dtype != pl.String or cells.str.contains(BARE_NUMBER).all():
        return False
    cells = blank_out(cells, ())
    return bool(stamps.match(cells, pattern).sum() * 2 > cells.count())


def _varied(sample: list[pl.Series], places: list[int]) -> list[int]:
    """These columns, but for one that hardly changes, such as the time of the export."""
    variety = {place: sample[place].n_unique() for place in places}
    return [place for place, count in variety.items() if count * 3 > max(variety.values())]
