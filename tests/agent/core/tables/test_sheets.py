"""Sheets that people lay out for the eye: turned sideways, stacked, or with figures beside the table."""

from datetime import datetime, timedelta

import pytest

from gridagent.core.errors import UserError
from gridagent.core.tables import text
from support.tables import column, read, save_workbook, stamps

START = datetime.fromisoformat("2024-03-14")


def times(count=12, start=START, minutes=15):
    return [start + timedelta(minutes=minutes * step) for step in range(count)]


def csv(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def series(when, level=230):
    return [[moment, level + step / 4] for step, moment in enumerate(when)]


VOLTS, AMPS = [230.5, 231.25, 229.0], [3, 4, 5]
SIDEWAYS = {
    "plain": [["time", *times(3)], ["U", *VOLTS], ["I", *AMPS]],
    "no corner": [["", *times(3)], ["U", *VOLTS], ["I", *AMPS]],
    "title": [["Feeder 7"], [], ["Channel", *times(3)], ["U", *VOLTS], [], ["I", *AMPS]],
    "descriptions": [["Tag", "Place", *times(3)], ["U", "north", *VOLTS], ["I", "north", *AMPS]],
    "totals": [["Tag", *times(3), "Total"], ["U", *VOLTS, 690.75], ["I", *AMPS, 12]],
    "epoch seconds": [["time", 1_710_374_400, 1_710_375_300, 1_710_376_200], ["U", *VOLTS], ["I", *AMPS]],
    "newest first": [["Tag", *times(3)[::-1]], ["U", *VOLTS[::-1]], ["I", *AMPS[::-1]]],
}


@pytest.mark.parametrize("kind", ["text", "decimal commas", "workbook"])
@pytest.mark.parametrize("form", SIDEWAYS)
def test_times_may_run_along_a_row(tmp_path, form, kind):
    rows = SIDEWAYS[form]
    content = {
        "text": csv(*rows),
        "decimal commas": csv(*rows, separator=";").replace(".", ","),
        "workbook": save_workbook(tmp_path / "book", {"S": rows}),
    }
    table = read(tmp_path, content[kind])
    assert (table.channels, column(table, "U"), column(table, "I")) == (("U", "I"), VOLTS, AMPS)
    assert stamps(table) == ["2024-03-14T00:00:00Z", "2024-03-14T00:15:00Z", "2024-03-14T00:30:00Z"]


def test_rows_are_named_by_as_many_columns_as_tell_them_apart(tmp_path):
    rows = [
        ["Meter", "Unit", "Register", *times(5)],
        [71, "kWh", "1.8.0", *VOLTS],
        [71, "kWh", "2.8.0", *AMPS],
    ]
    for content in csv(*rows), save_workbook(tmp_path / "book", {"S": rows}):
        table = read(tmp_path, content)
        assert table.units == {"71 1.8.0": "kWh", "71 2.8.0": "kWh"}
        assert column(table, "71 2.8.0") == [*AMPS, None, None]


def test_a_sideways_row_with_more_readings_than_times_is_refused(tmp_path):
    with pytest.raises(UserError, match="line 2 has more than 4 cells"):
        read(tmp_path, csv(["time", *times(3)], ["U", "230,5", 231, 229]))


@pytest.mark.parametrize(
    "rows",
    [
        [["time", "1.8.0", "2.8.0", "3.8.0"], *([1_710_374_400 + 900 * n, n, n, n] for n in range(12))],
        [["Period", *times(3)], ["Meters", 1, 2, 3], ["time", "a"], *series(times())],
        [["start", "end", "read", "a"], *([moment, moment, moment, 1] for moment in times())],
    ],
)
def test_other_rows_of_dates_turn_nothing(tmp_path, rows):
    assert len(read(tmp_path, csv(*rows))) == 12


def test_numbered_channels_are_no_times_where_the_times_need_a_format(tmp_path):
    rows = series(f"{moment:%Hh%M on %d/%m/%Y}" for moment in times())
    content = csv(["time", 40001, 40003, 40005], *([*row, 1, 2] for row in rows))
    table = read(tmp_path, content, time_format="%Hh%M on %d/%m/%Y")
    assert (table.values.shape, table.interval) == ((12, 3), 900)


def stacked(upper, lower):
    return csv(["Export 1"], ["time", "value"], *upper, [], ["Export 2"], ["time", "value"], *lower)


@pytest.mark.parametrize("block", [1 << 21, 150])
@pytest.mark.parametrize("keep_repeats", [False, True])
@pytest.mark.parametrize("seconds", [0, 7])
def test_two_tables_over_one_period_are_not_mixed(tmp_path, monkeypatch, seconds, keep_repeats, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    content = stacked(series(times()), series(times(start=START + timedelta(seconds=seconds)), 10))
    with pytest.raises(UserError, match=r"line 16 starts another table.*--repeats"):
        read(tmp_path, content, keep_repeats)
    assert column(read(tmp_path, content, repeats="first"))[0] == 230


@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        (slice(12), slice(12, 24)),
        (slice(12, 24), slice(12)),
        (slice(20), slice(4, 24)),
        (slice(24), slice(24)),
    ],
)
def test_joined_exports_may_overlap_and_come_in_any_order(tmp_path, upper, lower):
    rows = series(times(24))
    assert column(read(tmp_path, stacked(rows[upper], rows[lower]))) == [value for _, value in rows]


def test_a_second_table_is_known_under_another_name_for_the_time(tmp_path):
    first, later = [["time", "U"], *series(times())], series(times(start=START + timedelta(days=1)))
    with pytest.raises(UserError, match="line 14 names the column 'U' anew, as 'I'"):
        read(tmp_path, csv(*first, ["Timestamp", "I"], *later))
    assert len(read(tmp_path, csv(*first, ["Timestamp", "U"], *later, ["Export date", "2024-03-16"]))) == 24


@pytest.mark.parametrize("heading", [["", ""], ["Statistic", "Value"], ["Total", 2776.5]])
def test_figures_beside_the_table_are_no_channel(tmp_path, heading):
    beside = [["", "Min", 230], ["", "Max", 232.75], *[["", "", ""]] * 10]
    rows = [[*row, *more] for row, more in zip(series(times()), beside, strict=True)]
    assert read(tmp_path, csv(["time", "U", "", *heading], *rows)).channels == ("U",)


def test_a_channel_may_stand_apart_or_end_early(tmp_path):
    rows = [[*row, 1 if number < 2 else "", "", 5] for number, row in enumerate(series(times()))]
    assert read(tmp_path, csv(["time", "U", "P", "", "I"], *rows)).channels == ("U", "P", "I")


def on_a_dial(when):
    return csv(["time", "U"], *series(f"{moment:%Y-%m-%d %I:%M}" for moment in when))


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("when", [times(36, START.replace(hour=8)), times(300, minutes=17)])
def test_a_clock_that_lost_its_am_and_pm_is_refused(tmp_path, when, way):
    with pytest.raises(UserError, match=r"no AM or PM.*--time-column none"):
        read(tmp_path, on_a_dial(when[::way]))
    assert len(read(tmp_path, on_a_dial(when[::way]), time_column="none")) == len(when)


def test_readings_from_one_to_noon_are_only_that(tmp_path):
    morning = times(12, START.replace(hour=1), minutes=60)
    for when in morning, morning[::-1], morning[::2] + morning[1::2]:
        assert stamps(read(tmp_path, on_a_dial(when)))[-1] == "2024-03-14T12:00:00Z"
    tags = [[tag, *row] for tag in "UI" for row in series(morning)]
    assert read(tmp_path, csv(["tag", "time", "value"], *tags)).channels == ("U", "I")
