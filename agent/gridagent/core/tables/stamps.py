"""Dates and times as files spell them.

Cells are first cut into *parts*: the date's three numbers `a`, `b` and `c` in the order written, the
`seconds` since midnight, and the `offset` from UTC where the cell states one. Which number is the day is
decided once, for the whole file.
"""

import re

import polars as pl

from gridagent.core.errors import UserError

_MONTH = "[a-zäéû]{3,9}"
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-9]{2})(?:[:.](?P<second>[0-9]{2}(?:[.,:][0-9]+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>z|[a-z]{3,4})? ?(?P<offset>[-+][0-9]{1,2}(?::?[0-9]{2})?)?"
)
_PERIOD_END = "(?: ?(?:- |\u2013|to |bis ).*)?"
DATE_AND_TIME = (
    r"(?:(?:mo|tu|we|th|fr|sa|su|di|mi|do|so)[a-z]*\.?,? )?"
    rf"(?P<a>[12][0-9]{{3}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:\. ?|[-/ 年])"
    rf"(?P<b>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[.,] ?|[-/ 月])(?P<c>[12][0-9]{{3}}|[0-9]{{1,2}})[.日]?"
    rf"(?:(?:t|,? +|[_:-]){_CLOCK})?{_PERIOD_END}"
)
TIME_OF_DAY = _CLOCK.replace("[:.]", ":", 1) + "(?: ?(?:-|\u2013|to|bis) ?[0-9]{1,2}:[0-9]{2}.*)?"

_MONTHS = "jan,jän feb mar,mär,mrz apr may,mai jun jul aug sep oct,okt nov dec,dez"
_MONTH_NUMBERS = {name: n for n, names in enumerate(_MONTHS.split(), start=1) for name in names.split(",")}
# Abbreviations with a single meaning. Not CST, IST or BST, which several zones share.
HOURS_EAST = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2,
    "eest": 3, "edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "aest": 10, "aedt": 11, "jst": 9,
}  # fmt: skip
_PLAIN = re.compile(r"(\d+)([-./])\d+\2\d+([ T])\d+:\d\d(:\d\d)?(\.\d+)?(Z|[-+]\d\d:?\d\d)?")
_EXCEL_DAY_OF_1970 = 25_569
_RESPELLINGS = {
    r"^(\d{4})(\d\d)(\d\d)[t _:](\d\d):?(\d\d):?(\d\d)": "$1-$2-$3 $4:$5:$6",
    r"^(\d{4})(\d\d)(\d\d)[t _:](\d\d):?(\d\d)": "$1-$2-$3 $4:$5",
    r"^([a-z]{3} [a-z]{3}) +(\d+) (\d+:.*) (\d{4})$": "$1 $2 $4 $3",  # Thu Mar 14 15:30:00 UTC 2024
    r"^(\d+:[0-9:.]+(?: ?[ap]m)?),? (\d+[-./]\d+[-./]\d+)$": "$2 $1",  # the time first
    r"^(\d+[-./]\d+[-./]\d+[t ]\d\d?)$": "$1:00",
    r"^((?:.* )?\d\d?) ?([ap]m)$": "$1:00 $2",
    r"(:\d\d(?:\.\d+)? ?(?:z|(?:gmt)?[-+]\d\d:?\d\d))(?:\[| [a-z(]).*": "$1",  # an offset, then its name
    r"(\d) \(([a-z]{3,4})\)": "$1 $2",
}


def match(cells: pl.Series, pattern: str) -> pl.Series:
    return _tidy(cells).str.contains(f"^(?:{pattern})$")


def _tidy(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars().str.normalize("NFKC").str.to_lowercase().str.strip_prefix("'")
    for pattern, usual in _RESPELLINGS.items():
        if cells.str.contains(pattern := pattern.replace(r"\d", "[0-9]")).any():
            cells = cells.str.replace(pattern, usual)
    return cells


def from_datetimes(times: pl.Series) -> pl.DataFrame:
    aware = getattr(times.dtype, "time_zone", None) is not None
    time = pl.first().dt.convert_time_zone("UTC") if aware else pl.first().cast(pl.Datetime("us"))
    return times.to_frame().select(
        a=time.dt.year().cast(pl.Int16, strict=False),
        b=time.dt.month().cast(pl.Int16),
        c=time.dt.day().cast(pl.Int16),
        seconds=time.dt.epoch("us") % 86_400_000_000 / 1e6,
        offset=pl.lit(0 if aware else None, pl.Int32),
    )


def from_format(cells: pl.Series, spelling: str) -> pl.DataFrame:
    try:
        pattern = spelling.replace(".%f", "%.f")  # Python's way to write fractions of a second
        return from_datetimes(cells.str.strip_chars().str.to_datetime(pattern, strict=False))
    except pl.exceptions.PolarsError:
        raise UserError(f"--time-format {spelling!r} is not usable; try one like '%d/%m/%Y %H:%M'") from None


def from_numbers(numbers: pl.Series) -> pl.Series | None:
    """Datetimes, if the numbers are of a size that only dates have."""
    middle = numbers.median()
    if not isinstance(middle, float):
        return None
    if len(f"{middle:.0f}") in (8, 10, 12, 14):  # perhaps 20240131, and the time after it
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        padded = digits.str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", strict=False)
        if padded.null_count() == numbers.null_count() and 1970 <= int(str(middle)[:4]) < 2100:
            return padded
    if 30_000 < middle < 60_000 and numbers.min() > 25_000:  # type: ignore[operator]
        # Days since 1900, which spreadsheets save with just enough digits for the second.
        seconds = (numbers - _EXCEL_DAY_OF_1970) * 86_400
        whole = ((seconds - seconds.round()).abs() < 0.05).all() or (seconds.diff().abs() > 30).all()
        return (seconds.round(0 if whole else 3) * 1e3).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 < middle / per_second < 4.2e9:
            microseconds = (numbers * (1e6 / per_second)).round().cast(pl.Int64, strict=False)
            return microseconds.cast(pl.Datetime("us", "UTC"))
    return None


def from_text(cells: pl.Series, zone_given: bool) -> pl.DataFrame:
    """The parts, null in a row that holds no date."""
    if (parts := _from_plain_text(cells)) is not None:
        return parts
    groups = _cut(cells, DATE_AND_TIME, zone_given)
    a, b, c = (pl.col(name).cast(pl.Int16, strict=False) for name in "abc")
    month_a, month_b = (
        pl.col(name).str.head(3).replace_strict(_MONTH_NUMBERS, default=None, return_dtype=pl.Int16)
        for name in "ab"
    )
    # A month's name settles the order, so such dates are turned into year, month, day at once.
    named = (month_a.is_not_null() | month_b.is_not_null()) & (a.is_null() | (a < 100))
    return groups.select(
        a=pl.when(named).then(full_year(c)).otherwise(a),
        b=pl.coalesce(month_a, month_b, b),
        c=pl.when(named).then(pl.coalesce(a, b)).otherwise(c),
        seconds=pl.when(pl.col("hour").is_null()).then(0.0).otherwise(_seconds()),
        offset=_offset(),
    )


def _from_plain_text(cells: pl.Series) -> pl.DataFrame | None:
    """The same, ten times as fast, where all cells are in one plain spelling."""
    found = _PLAIN.fullmatch(str(cells.drop_nulls().first()))
    if not found or (found[6] and len(found[1]) < 4):
        return None
    clock = "%H:%M" + ":%S" * bool(found[4]) + "%.f" * bool(found[5]) + "%#z" * bool(found[6])
    for order in ["Ymd"] if len(found[1]) == 4 else ["dmY", "mdY"]:
        spelling = found[2].join(f"%{field}" for field in order) + found[3] + clock
        times = cells.str.to_datetime(spelling, strict=False, cache=False)
        # Year 1 is how some programs write "no date".
        if times.null_count() == cells.null_count() and not (
            order == "Ymd" and (times.dt.year() < 100).any()
        ):
            parts = from_datetimes(times)
            written = ["abc"["Ymd".index(field)] for field in order]
            return parts.with_columns(parts[old].alias(new) for old, new in zip(written, "abc", strict=True))
    return None


def time_of_day(cells: pl.Series, zone_given: bool) -> pl.DataFrame:
    """`seconds` and `offset` from a column that holds no date."""
    return _cut(cells, TIME_OF_DAY, zone_given).select(seconds=_seconds(), offset=_offset())


def clock_digits(numbers: pl.Series) -> int:
    """4 if these are times of day like 1530, 6 if like 153000, and else 0."""
    whole = numbers.drop_nulls().to_numpy()
    if not len(whole) or not 100 <= whole.max() <= 240_000 or (whole % 1).any():
        return 0
    if whole.min() < 0 or (whole % 100 >= 60).any() or (whole // 100 % 100 >= 60).any():
        return 0
    return 4 if whole.max() <= 2400 else 6


def unpack_clock(numbers: pl.Series, digits: int) -> pl.Series:
    text = numbers.cast(pl.Int64, strict=False).cast(pl.String).str.zfill(digits)
    return text.str.replace_all("([0-9]{2})", "$1:").str.strip_suffix(":")


def full_year(year: pl.Expr) -> pl.Expr:
    return pl.when(year >= 100).then(year).when(year >= 70).then(year + 1900).otherwise(year + 2000)


def _seconds() -> pl.Expr:
    hour, minute = (pl.col(name).cast(pl.Int32) for name in ("hour", "minute"))
    second = pl.col("second").str.replace("[,:]", ".").cast(pl.Float64).fill_null(0)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "p"))
    seconds = hour * 3600 + minute * 60 + second
    return pl.when((minute < 60) & (second < 61) & (seconds <= 86_400)).then(seconds)  # 24:00 ends a day


def _offset() -> pl.Expr:
    digits = pl.col("offset").str.slice(1).str.replace(":", "")
    number = digits.cast(pl.Int32)
    size = pl.when(digits.str.len_bytes() <= 2).then(number * 60).otherwise(number // 100 * 60 + number % 100)
    stated = pl.when(pl.col("offset").str.starts_with("-")).then(-size).otherwise(size) * 60
    named = pl.col("zone").replace_strict(HOURS_EAST, default=None, return_dtype=pl.Int32) * 3600
    return pl.coalesce(stated, named).cast(pl.Int32)


def _cut(cells: pl.Series, pattern: str, zone_given: bool) -> pl.DataFrame:
    groups = _tidy(cells).str.extract_groups(f"^{pattern}$").struct.unnest()
    # In 10:00-10:15 the end of a period looks like an offset, but no zone has so many, or one so large.
    west = groups["offset"].filter(groups["offset"].str.starts_with("-"))
    if west.n_unique() > 2 or west.str.contains("^-(?:1[3-9]|2[0-4]):").any():
        groups = groups.with_columns(offset=pl.lit(None, pl.String))
    named = groups.filter(pl.col("offset").is_null())["zone"].drop_nulls()
    unknown = named.filter(~named.is_in([*HOURS_EAST, "uhr"]))
    if len(unknown) and not zone_given:
        raise UserError(f"the zone {unknown[0].upper()} is not known or not unique; name it with --timezone")
    return groups
