from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from gridagent.core.errors import UserError
from support.tables import column, read, stamps


def times(folder, cells, **options):
    return read(folder, "time;x\n" + "".join(f"{cell};{n}\n" for n, cell in enumerate(cells)), **options)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T15:30:00Z",
        "2024-03-14 15:30",
        "2024-03-14T21:00:00.000+05:30",
        "2024-03-14 10:30:00 -0500",
        "2024-03-14 16:30 CET",
        "2024-03-14 17:30:00 UTC+2",
        "2024/3/14 15:30",
        "2024年3月14日 15:30",
        "14.03.2024 15:30:00",
        "14.3.24, 15:30 Uhr",
        "14/03/2024 15.30",
        "3/14/2024 3:30 PM",
        "3/14/24 15:30",
        "14-Mar-24 15:30:00",
        "14. März 2024 15:30",
        "Thu, March 14th, 2024 3:30 p.m.",
        "14.03.2024 15:30 - 14.03.2024 15:45",
        "20240314T153000Z",
        "20240314:1530",
        "'2024-03-14 15:30",
        "15:30:00 14/03/2024",
        "Thu Mar 14 16:30:00 CET 2024",
        "Thu Mar 14 2024 16:30:00 GMT+0100 (Central European Standard Time)",
        "2024-03-14T16:30:00+01:00[Europe/Vienna]",
        "2024-03-14 15:30:00 +0000 UTC",
        "14/03/2024 16:30:00 (CET) - 14/03/2024 16:45:00 (CET)",
        "14.03.2024 16:30 - 14.03.2024 16:45 (CET/CEST)",
        "202403141530",
        "1710430200",
        "1710430200000",
        "1710430200000000000",
        "45365,64583333",
    ],
)
def test_spellings_of_one_moment(tmp_path, cell):
    assert stamps(times(tmp_path, [cell])) == ["2024-03-14T15:30:00Z"]


@pytest.mark.parametrize(
    "content",
    [
        "Datum;Zeit;x\n14.03.2024;23:45:00;1\n15.03.2024;00:00:00;2\n",
        "Datum;Zeit;x\n14.03.2024;23:45;1\n;24:00;2\n",
        "Time;Date;x\n11:45 PM;3/14/2024;1\n12:00 AM;3/15/2024;2\n",
        "Date;Period;x\n20240314;23:45-24:00;1\n20240315;00:00-00:15;2\n",
        "Date;Time;x\n14/03/2024;23.45.00;1\n15/03/2024;00.00.00;2\n",
        "Date;Time;x\n20240314;2345;1\n20240314;2400;2\n",
        "Date;Time;x\n20240314;234500;1\n20240314;240000;2\n",
        "Date;Time;AM/PM;x\n3/14/2024;11:45;PM;1\n3/15/2024;12:00;AM;2\n",
        "Time;tz_cd;x\n2024-03-14 19:45;EDT;1\n2024-03-14 20:00;EDT;2\n",
        "Year;Month;Day;Hour;Minute;x\n2024;3;14;23;45;1\n2024;3;15;0;0;2\n",
        "End;Start;x\n15.03.2024 00:00;14.03.2024 23:45;1\n15.03.2024 00:15;15.03.2024 00:00;2\n",
    ],
)
def test_a_time_may_be_spread_over_columns(tmp_path, content):
    table = read(tmp_path, content)
    assert (stamps(table), table.channels) == (["2024-03-14T23:45:00Z", "2024-03-15T00:00:00Z"], ("x",))


@pytest.mark.parametrize(
    "content",
    [
        "Date,Hour Ending,x\n3/14/2024,23,1\n,24,2\n",
        "Date,Time,x\n3/14/2024,11 PM,1\n3/15/2024,12 AM,2\n",
        "Time,x\n2024-03-14 23,1\n2024-03-15 00,2\n",
        "t_stamp,x\n1710457200000,1\n1710460800000,2\n",
        "MTU (CET/CEST),x\n15.03.2024 00:00,1\n15.03.2024 01:00,2\n",
        '"Date Time, GMT-05:00",x\n2024-03-14 18:00,1\n2024-03-14 19:00,2\n',
    ],
)
def test_spellings_of_whole_hours(tmp_path, content):
    table = read(tmp_path, content)
    assert (stamps(table), table.channels) == (["2024-03-14T23:00:00Z", "2024-03-15T00:00:00Z"], ("x",))


@pytest.mark.parametrize(("name", "hour"), [("Time (UTC)", 12), ("Time (UTC+1)", 10), ("Time", 10)])
def test_the_zone_in_a_name_beats_the_option_unless_it_is_a_bare_offset(tmp_path, name, hour):
    table = read(tmp_path, f"{name},x\n2024-07-01 12:00,1\n", timezone="Europe/Vienna")
    assert (stamps(table), table.zone) == ([f"2024-07-01T{hour}:00:00Z"], "Europe/Vienna")


def test_the_skipped_hour_may_be_listed_without_readings(tmp_path):
    rows = "".join(f"31.03.2024 {row}\n" for row in ["01:30,1", "02:00,", "02:30,", "03:00,2", "03:30,3"])
    table = read(tmp_path, "MTU (CET/CEST),x\n" + rows)
    assert (column(table), set(np.diff(table.times))) == ([1, 2, 3], {1800})


def test_dates_that_a_spreadsheet_took_the_wrong_way_round_are_turned_back(tmp_path):
    assert times(tmp_path, ["2024-11-03", "2024-12-03", "13/03/2024"]).interval == 86_400
    assert times(tmp_path, ["2024-03-11", "2024-03-12", "13/03/2024"]).interval == 86_400


def test_fractions_of_a_second_survive(tmp_path):
    assert read(tmp_path, "Time,Millitm,x\n2024-03-14 10:00,0,1\n2024-03-14 10:00,20,2\n").interval == 0.02
    assert times(tmp_path, ["1.3.2024 0:00:00,02", "1.3.2024 0:00:00,04"]).interval == 0.02


def test_elapsed_seconds_are_neither_dates_nor_a_channel(tmp_path):
    table = times(tmp_path, ["0", "0,02"])
    assert (table.times, table.channels) == (None, ("x",))


def test_the_whole_file_decides_which_number_is_the_day(tmp_path):
    assert stamps(times(tmp_path, ["01/02/2024", "01/13/2024"]))[0] == "2024-01-02T00:00:00Z"
    assert stamps(times(tmp_path, ["01/02/2024", "13/02/2024"]))[0] == "2024-02-01T00:00:00Z"
    over_midnight = times(tmp_path, ["01/02/2024 23:00", "01/03/2024 00:00"])
    assert (stamps(over_midnight)[0], over_midnight.interval) == ("2024-01-02T23:00:00Z", 3600)


@pytest.mark.parametrize("cells", [["01/02/2024 10:00", "01/02/2024 11:00"], ["01/02/2024", "01/03/2024"]])
def test_dates_that_fit_either_order_ask_for_one(tmp_path, cells):
    with pytest.raises(UserError, match=r"01/02/2024.*--date-order dmy or mdy"):
        times(tmp_path, cells)
    assert stamps(times(tmp_path, cells, date_order="dmy"))[0].startswith("2024-02-01")


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["2024-02-28", "2024-02-29", "2024-02-30"], {}, "line 4"),
        (["2024-02-28 10:00", "2024-02-28 11:00", "2024-02-28 25:00"], {}, "line 4.*--time-format"),
        (["2024-02-28 10:00", "2024-02-28 11:00", "0001-01-01 00:00"], {}, "line 4"),
        (["2024-02-28 10:00 CST"], {}, "CST.*--timezone"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], {}, "line 3.*--timezone"),
        (["2024-02-28 10:00"], {"timezone": "Mars/Olympus"}, "--timezone Mars/Olympus"),
        (["2024-03-31 02:30"], {"timezone": "Europe/Vienna"}, "02:30:00 was skipped"),
        (["2024-02-28 10:00"], {"time_format": "%d.%m.%Y"}, "--time-format"),
    ],
)
def test_a_time_that_cannot_be_right_stops_the_reading(tmp_path, cells, options, message):
    with pytest.raises(UserError, match=message):
        times(tmp_path, cells, **options)


def test_options_settle_spelling_and_zone(tmp_path):
    table = times(tmp_path, ["074/2024 16h30"], time_format="%j/%Y %Hh%M", timezone="+01:00")
    assert stamps(table) == ["2024-03-14T15:30:00Z"]
    assert times(tmp_path, ["2024-03-14"], time_column="none").times is None


def night(day, step, zone, end_of_period=False):
    """The instants around a change of clocks, and how a logger in that zone writes them."""
    instants = datetime(*day, tzinfo=UTC).timestamp() + np.arange(-6 * 3600, 14 * 3600, step)
    shown = []
    for instant in instants:
        offset = datetime.fromtimestamp(instant - end_of_period, ZoneInfo(zone)).utcoffset()
        shown.append(f"{datetime.fromtimestamp(instant, UTC) + offset:%d.%m.%Y %H:%M}")
    return instants.tolist(), shown


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("end_of_period", [False, True])
@pytest.mark.parametrize("step", [900, 3600])
@pytest.mark.parametrize("day", [(2024, 3, 31), (2024, 10, 27)])
def test_a_change_of_clocks_leaves_every_reading_at_its_instant(
    tmp_path, day, step, end_of_period, newest_first
):
    instants, shown = night(day, step, "Europe/Vienna", end_of_period)
    order = -1 if newest_first else 1
    table = times(tmp_path, shown[::order], timezone="Europe/Vienna")
    assert table.times.tolist() == instants
    assert column(table) == list(range(len(shown)))[::order]


def test_the_repeated_hour_may_have_been_sorted(tmp_path):
    instants, shown = night((2024, 10, 27), 900, "Europe/Vienna")
    assert times(tmp_path, sorted(shown), timezone="Europe/Vienna").times.tolist() == instants


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "Europe/Vienna", "Europe/Helsinki"])
def test_in_europe_the_repeated_hour_gives_the_zone_away(tmp_path, zone):
    instants, shown = night((2024, 10, 27), 900, zone)
    assert times(tmp_path, shown).times.tolist() == instants


def test_in_america_it_does_not(tmp_path):
    instants, shown = night((2024, 11, 3), 900, "America/Denver")
    with pytest.raises(UserError, match="--timezone"):
        times(tmp_path, shown)
    assert times(tmp_path, shown, timezone="America/Denver").times.tolist() == instants


def test_one_repeated_row_on_that_night_is_no_change_of_clocks(tmp_path):
    instants, shown = night((2024, 10, 27), 900, "UTC")
    assert times(tmp_path, sorted([*shown, "27.10.2024 02:15"])).times.tolist() == instants
