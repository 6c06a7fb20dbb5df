import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridagent.core.errors import UserError
from gridagent.core.tables import text
from support.tables import column, read


def numbers(folder, cells, separator=";", **options):
    rows = (f'2024-01-01 {n // 60:02}:{n % 60:02}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    return read(folder, f"time{separator}x\n" + "".join(rows), **options)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "0.019"], [1.234, 0.019]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1,234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["1 234,5", "1\u202f234,5", "1'234,5"], [1234.5] * 3),
        (["\u22120.019", "(2.5)", "3.5-", "+4", "\u22126.123E-05"], [-0.019, -2.5, -3.5, 4, -6.123e-5]),
        (["1.5", "2.5", "3,5", "\uff10.\uff10\uff11\uff15"], [1.5, 2.5, 3.5, 0.015]),
        (["1,5E3", ",5"], [1500, 0.5]),
        (["$0.22", "$1,200.50"], [0.22, 1200.5]),
        (["TRUE", "false"], [1, 0]),
        (["1", "", "n/a", "-", "NaN", "inf", "1e999", "2"], [1, *[None] * 6, 2]),
    ],
)
def test_spellings_of_numbers(tmp_path, cells, values):
    assert column(numbers(tmp_path, cells)) == values


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_number_that_could_be_either_asks_for_the_decimal_mark(tmp_path, cell):
    with pytest.raises(UserError, match=f"line 3: '{cell}' in 'x'.*--decimal"):
        numbers(tmp_path, ["7", cell])
    read_as = [column(numbers(tmp_path, [cell], decimal=mark)) for mark in ("point", "comma")]
    assert sorted(read_as) == [[1.234], [1234]]


def test_between_commas_a_point_is_a_point(tmp_path):
    assert column(numbers(tmp_path, ["1.234"], separator=",")) == [1.234]


def test_another_column_may_settle_the_decimal_mark(tmp_path):
    assert read(tmp_path, "a;b\n1.234;0,5\n2.345;1\n").values.tolist() == [[1234, 0.5], [2345, 1]]


def test_a_column_may_start_empty_or_whole_and_go_on_with_fractions(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 200)
    table = read(tmp_path, "a;b;c\n" + "0;;\n" * 100 + "0,5;1,234;open\n")
    assert (column(table, "a")[-2:], column(table, "b")[-2:]) == ([0, 0.5], [None, 1.234])
    assert table.labels["c"].tolist() == [""] * 100 + ["open"]


def test_unreadable_cells_are_missing_and_reported(tmp_path):
    table = numbers(tmp_path, ["1", "Bad Input", "2", "1O", "3", "#DIV/0!", "4"])
    assert column(table) == [1, None, 2, None, 3, None, 4]
    assert "x: read 3 cells as missing, such as 'Bad Input' on line 3." in table.notes


def test_a_stated_marker_is_missing(tmp_path):
    assert column(numbers(tmp_path, ["-9999.0", "1.5", "OFF"], missing=["-9999", "off"])) == [None, 1.5, None]


def test_nines_are_missing_unless_readings_come_near_them(tmp_path):
    assert column(numbers(tmp_path, ["-3", "-9999", "20"])) == [-3, None, 20]
    assert column(numbers(tmp_path, ["-700", "-999", "20"])) == [-700, -999, 20]


def test_a_unit_in_the_cells_is_taken_off_and_only_its_prefix_may_change(tmp_path):
    table = numbers(tmp_path, ["1,5 kW", "2kW", "500 W", "3 MW", "4"])
    assert (column(table), table.units) == ([1.5, 2, 0.5, 3000, 4], {"x": "kW"})
    with pytest.raises(UserError, match="line 3: 'x' changes from kW to kWh"):
        numbers(tmp_path, ["1,5 kW", "9 kWh"])


@settings(max_examples=40)
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=6),
    st.integers(0, 4),
    st.sampled_from(["", ",", ".", " "]),
    st.sampled_from(".,"),
)
def test_numbers_are_read_right_or_not_at_all(tmp_path_factory, wholes, places, group, point):
    values = [whole / 10**places for whole in wholes]
    marks = str.maketrans({",": group if group != point else "", ".": point})
    cells = [f"{value:,.{places}f}".translate(marks) for value in values]
    folder = tmp_path_factory.getbasetemp()
    try:
        table = numbers(folder, cells)
    except UserError:
        table = numbers(folder, cells, decimal="point" if point == "." else "comma")
    assert column(table) == values
