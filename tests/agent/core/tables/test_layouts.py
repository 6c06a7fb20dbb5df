import gzip
from datetime import datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridagent.core.errors import UserError
from gridagent.core.tables import text
from gridagent.core.tables.reader import read_table
from support.tables import column, read, save_workbook, stamps

HEADER = "time,Öl °C,I\n"
ROWS = ["2024-03-14 10:00,20.5,3\n", "2024-03-14 10:15,21.25,4\n", "2024-03-14 10:30,-0.5,5\n"]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "clean": CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "latin-1": CLEAN.encode("latin-1"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "windows, no last line end": CLEAN.replace("\n", "\r\n").strip(),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "sep line": "\ufeffsep=;\n" + GERMAN,
    "trailing separator": GERMAN.replace("\n", ";\n"),
    "trailing separator in data alone": HEADER + BODY.replace("\n", ",\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted and spaced": "".join('"' + line.replace(",", '", "') + '" \n' for line in CLEAN.splitlines()),
    "spaced": CLEAN.replace(",", " , "),
    "title": "Feeder 7, north,,\n\n" + CLEAN,
    "details above": "Customer;1234567\nFrom;14.03.2024\nTo;14.03.2024\nDirection;in\n\n\n" + GERMAN,
    "details right above": "Exported,2024-03-15 08:00\nMeter,12\n" + CLEAN,
    "comments": "# logger 3\n# " + CLEAN,
    "units": HEADER + ",°C,A\n" + BODY,
    "units and aggregation": "TOA5,station,CR1000\n" + HEADER + "TS,degC,A\n,Avg,Avg\n" + BODY,
    "units that are words": HEADER + "TS,Deg C,Amps\n,Min,Smp\n" + BODY,
    "descriptions and ranges": HEADER + "Description,Top oil,Load\nUnits,°C,A\nMax,120,400\n" + BODY,
    "many statistics": CLEAN + BODY * 2 + "Statistic,1,2\n" * 7,
    "a sentence with commas": CLEAN + "Given as is, with no warranty, express or implied, by us, 2024\n",
    "groups": ",Transformer,\n" + CLEAN,
    "blank rows": HEADER + "\n" + ROWS[0] + ",,\n  \n" + ROWS[1] + ROWS[2] + "\n\n",
    "quoted blank rows": HEADER + '"","",""\n' + BODY.replace("2024-03-14", "14.03.2024"),
    "totals and footer": CLEAN + "Total,41.25,12\n\nExported on 15.03.2024\n",
    "two files joined": HEADER + ROWS[0] + ROWS[1] + HEADER + ROWS[1] + ROWS[2],
    "unsorted": HEADER + ROWS[2] + ROWS[0] + ROWS[1],
    "power cut": CLEAN + "2024-03-1" + "\0" * 300,
    "row numbers": "".join(f"{n},{row}" for n, row in zip(["", 0, 1, 2], [HEADER, *ROWS], strict=True)),
    "identifiers and status": "Meter ID,Tariff,"
    + HEADER.replace("\n", ",Status\n")
    + "".join(f'4711,,{row.strip()},5" bar\n' for row in ROWS),
    "text over two lines": HEADER.replace("\n", ",Note\n") + BODY.replace("\n", ',"a,\nb"\n'),
    "a row for each tag": "tag,time,value\n"
    + "".join(
        f"{tag},{row.split(',')[0]},{row.strip().split(',')[place]}\n"
        for place, tag in ((1, "Öl °C"), (2, "I"))
        for row in ROWS
    ),
}


def assert_clean(table):
    assert table.channels == ("Öl °C", "I")
    assert table.values.tolist() == [[20.5, 3], [21.25, 4], [-0.5, 5]]
    assert stamps(table) == ["2024-03-14T10:00:00Z", "2024-03-14T10:15:00Z", "2024-03-14T10:30:00Z"]


@pytest.mark.parametrize("block", [1 << 21, 150])
@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_saving_a_table_reads_the_same(tmp_path, monkeypatch, form, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    assert_clean(read(tmp_path, FORMS[form]))


def cells(split=False):
    for row in ROWS:
        when, *numbers = row.split(",")
        moment = datetime.fromisoformat(when)
        yield [*([moment.date(), moment.time()] if split else [moment]), *map(float, numbers)]


def test_workbooks_are_read_from_the_sheet_that_has_readings(tmp_path):
    rows = [["Feeder 7"], [], ["time", "Öl °C", "I"], ["", "°C", "A"], *cells(), ["Total", 41.25, 12]]
    table = read(tmp_path, save_workbook(tmp_path / "b", {"About": [["Some words"]], "Data": rows}))
    assert_clean(table)
    assert table.units == {"Öl °C": "°C", "I": "A"}
    split = [["Date", "Time", "Öl °C", "I"], *cells(split=True)]
    both = save_workbook(tmp_path / "b", {"One": rows, "Two": split})
    with pytest.raises(UserError, match=r"One, Two.*--sheet"):
        read(tmp_path, both)
    assert_clean(read(tmp_path, both, sheet="Two"))


def test_a_workbook_keeps_all_digits(tmp_path):
    rows = [["at", "x"], [time(1), 1.234567890123e-12], [time(2), 7]]
    assert column(read(tmp_path, save_workbook(tmp_path / "b", {"S": rows}))) == [1.234567890123e-12, 7]


def test_parquet_brings_its_own_types_and_zone(tmp_path):
    frame = pl.DataFrame(list(cells()), schema=["at", "Öl °C", "I"], orient="row").with_columns(
        pl.col("at").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Kolkata"),
        pl.col("I").cast(pl.Int8),
        site=pl.lit("a").cast(pl.Categorical),
        nested=[1, 2],
        took=timedelta(hours=24),
    )
    frame.write_parquet(tmp_path / "r.parquet")
    assert_clean(read_table(tmp_path / "r.parquet"))
    with pytest.raises(UserError, match="damaged"):
        read(tmp_path, (tmp_path / "r.parquet").read_bytes()[:-20])


@pytest.mark.parametrize("content", ["1.5,2\n3,4\n", "My title,\n\n1.5,2\n3,4\n", "  1.5   2\n    3   4\n"])
def test_a_file_needs_neither_header_nor_times(tmp_path, content):
    table = read(tmp_path, content)
    assert (table.times, table.interval, table.channels) == (None, None, ("column_1", "column_2"))
    assert table.values.tolist() == [[1.5, 2], [3, 4]]


def test_without_a_header_a_short_first_row_is_still_a_row(tmp_path):
    assert column(read(tmp_path, "2024-01-01,1\n2024-01-02,2,5\n2024-01-03,3,6\n"), 1) == [None, 5, 6]


def test_names_that_look_like_patterns_are_only_names(tmp_path):
    table = read(tmp_path, "^a$,*,^b$\nx,1,2\ny,3,4\n")
    assert (table.channels, table.labels["^a$"].tolist()) == (("*", "^b$"), ["x", "y"])


def test_totals_are_no_reading_in_a_file_without_times_either(tmp_path):
    assert column(read(tmp_path, "a,b\n1,2\n3,4\nTotal,6\nEnd of report\n"), "b") == [2, 4]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("time,40001,40003", ("40001", "40003")),
        ("Meter,ABC,main\ntime,V,A", ("V", "A")),
        (",V,A", ("V", "A")),
        ("time,V,V", ("V", "V_3")),
        (",North,South\ntime,V,V", ("North V", "South V")),
        ("time,T,Run time", ("T", "Run time")),
    ],
)
def test_unusual_names_are_still_the_names(tmp_path, header, names):
    assert read(tmp_path, f"{header}\n{BODY}").channels == names


def test_a_name_merged_over_both_heading_rows_is_kept(tmp_path):
    content = "Time,U,,I,,Frequency\n,L1,L2,L1,L2,\n2024-03-14,1,2,3,4,50\n"
    assert read(tmp_path, content).channels == ("U L1", "U L2", "I L1", "I L2", "Frequency")


def test_fractions_are_readings_under_any_identifiers_name(tmp_path):
    assert read(tmp_path, "Line,Phase,Record\n400.2,230.5,1\n401,231,2\n").channels == ("Line", "Phase")


def test_channels_may_each_repeat_the_same_times(tmp_path):
    assert read(tmp_path, "a,U,b,I\n2024-03-14 10:00,1,2024-03-14 10:00,2\n").channels == ("U", "I")


def test_labels_are_kept_apart_and_follow_their_rows(tmp_path):
    content = "time,v,anomaly,marker,spare\n2024-01-02,1,1,Attack,\n2024-01-01,2,0,,\n"
    table = read(tmp_path, content)
    assert table.channels == ("v",)
    assert (table.labels["anomaly"].tolist(), table.labels["marker"].tolist()) == ([0, 1], ["", "Attack"])
    assert table.rows.tolist() == [1, 0]
    assert column(table.select(["spare"])) == [None, None]
    assert read(tmp_path, content, channels=["Anomaly", "v"]).values.tolist() == [[0, 2], [1, 1]]
    assert read(tmp_path, CLEAN, ignore=["i"]).channels == ("Öl °C",)


def test_rows_that_share_a_time_are_merged_as_asked(tmp_path):
    content = "time,a,b\n2024-01-01,1,7\n2024-01-02,5,5\n2024-01-01,3,\n"
    table = read(tmp_path, content)
    assert table.values.tolist() == [[3, 7], [5, 5]]
    assert "the last was kept" in table.notes[-1]
    assert read(tmp_path, content, repeats="first").values.tolist() == [[1, 7], [5, 5]]
    assert read(tmp_path, content, repeats="mean").values.tolist() == [[2, 7], [5, 5]]
    assert read(tmp_path, content, keep_repeats=True).rows.tolist() == [0, 2, 1]


def test_tags_with_times_of_their_own_become_channels_but_a_replaced_meter_does_not(tmp_path):
    def rows(names):
        return "time,meter,kW\n" + "".join(f"2024-01-0{n},{name},{n}\n" for n, name in enumerate(names, 1))

    table = read(tmp_path, rows("ababab"))
    assert (column(table, "a"), column(table, "b")) == (
        [1, None, 3, None, 5, None],
        [None, 2, None, 4, None, 6],
    )
    assert read(tmp_path, rows("aaabbb")).channels == ("kW",)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no readings"),
        (CLEAN + "2024-03-14 10:45,1,5,6\n", {}, "line 5 has more than 3 cells"),
        (CLEAN + '2024-03-14 10:45,"1,5\n' + BODY, {}, "line 5 has a quote"),
        (CLEAN + "time,I,Öl °C\n2024-03-14 10:45,6,20\n", {}, "line 5 names the column 'Öl °C' anew"),
        ("a,U,b,I\n2024-03-14 10:00,1,2024-03-14 10:07,2\n", {}, "line 2: 'I' has times of its own"),
        ("day,period,v\n" + "".join(f"2024-01-01,{n},{n}\n" for n in range(48)), {}, "--time-column none"),
        ('[\n{"time": "2024-03-14", "v": 1}\n]', {}, "JSON"),
        ("kWh\n1,5\n2,5\n", {}, "--separator"),
        ("time,v\n" + "".join(f"2024-01-0{n // 2 + 1},{n}\n" for n in range(8)), {}, "--repeats"),
        (CLEAN, {"channels": ["U"]}, "--channel 'U' names no column; there are Öl °C, I"),
        (CLEAN, {"ignore": ["U"]}, "--ignore 'U'"),
        (CLEAN, {"time_column": "when"}, "--time-column 'when'"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"separator": "::"}, "--separator"),
        (CLEAN, {"header_row": 9}, "--header-row|no readings"),
        (gzip.compress(CLEAN.encode())[:-12], {}, "cut short"),
        (b"PK\x03\x04 and no more", {}, "not a workbook"),
        (b"1," * 2_000_000, {}, "over a million characters"),
        (b"1," * 6_000 + b"1\n", {}, "limit is 5,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content, options, message):
    with pytest.raises(UserError, match=rf"readings\.csv: .*({message})"):
        read(tmp_path, content, **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"nothing\.csv: No such file"):
        read_table(tmp_path / "nothing.csv")


PIECES = [*',;\t"\n\n -.:', "1", "0,5", "1.234", "1e999", "time", "V", "2024-10-27", "02:00", "3/4/05", "é"]


@settings(max_examples=150)
@given(st.integers(0, len(CLEAN)), st.integers(0, len(CLEAN)), st.lists(st.sampled_from(PIECES), max_size=20))
def test_a_damaged_file_gives_a_sound_table_or_a_message(tmp_path_factory, start, stop, pieces):
    try:
        table = read(tmp_path_factory.getbasetemp(), CLEAN[:start] + "".join(pieces) + CLEAN[stop:])
    except UserError:
        return
    assert table.values.shape == (len(table.rows), len(set(table.channels)))
    assert not np.isinf(table.values).any()
    assert table.times is None or (np.diff(table.times) > 0).all()


@pytest.mark.parametrize(
    ("name", "rows", "start", "end", "first"),
    [
        ("ikb_quoted_unsorted", 863, "2024-02-21T00:30:00Z", "2024-03-01T00:00:00Z", 0.019),
        ("kaernten_netz_title_rows_latin1", 96, "2023-11-16T00:00:00Z", "2023-11-16T23:45:00Z", 0.025),
        ("netz_noe_dst_end", 101, "2024-10-26T22:00:00Z", "2024-10-27T23:00:00Z", 0.068),
        ("steiermark_bom_sep_line", 96, "2022-04-28T00:00:00Z", "2022-04-28T23:45:00Z", 0.013),
    ],
)
def test_portal_exports_need_no_option(shared_data, name, rows, start, end, first):
    table = read_table(shared_data / "exports" / f"{name}.csv")
    assert table.values.shape == (rows, 1)
    assert (stamps(table)[0], stamps(table)[-1], table.values[0, 0]) == (start, end, first)
    assert set(np.diff(table.times)) == {900}


@pytest.mark.parametrize(
    ("name", "separator", "header", "columns"),
    [
        ("ett/ETTh1.csv", ",", 1, range(1, 8)),
        ("transformer/CurrentVoltage.csv", ",", 1, range(1, 11)),
        ("skab/valve1/1.csv", ";", 1, range(1, 9)),
        ("sgah/3-data.csv", ",", 0, range(6)),
        ("msu-ornl-layout/rows.csv", ",", 1, range(128)),
        ("simbench/profiles_hourly_2016.csv", ",", 1, range(1, 39)),
    ],
)
def test_public_data_sets_agree_with_numpy(shared_data, name, separator, header, columns):
    expected = np.loadtxt(shared_data / name, delimiter=separator, skiprows=header, usecols=columns)
    table = read_table(shared_data / name, keep_repeats=True)
    np.testing.assert_array_equal(table.values, np.where(np.isinf(expected), np.nan, expected)[table.rows])
    assert len(table) == len(expected)


def test_a_long_table_with_one_column_of_readings_keeps_its_name(tmp_path):
    rows = "".join(f"2024-03-14 {hour}:00,{home},{hour}\n" for hour in (10, 11, 12) for home in (26, 59))
    table = read(tmp_path, "time,dataid,net_kw\n" + rows)
    assert (table.channels, table.quantity) == (("26", "59"), "net_kw")


def test_hours_with_am_and_pm_are_not_numbers_with_a_unit(tmp_path):
    table = read(tmp_path, "start,price\n7am,0.3\n4 PM,0.5\n")
    assert (table.channels, table.labels["start"].tolist()) == (("price",), ["7am", "4 PM"])
