import pytest

from gridagent.core.errors import UserError
from support.tables import column, read


def long_table(header, row, tags=("U", "I"), seconds=(0, 0)):
    """Four readings of each tag, valued 1 to 4 and 11 to 14."""
    rows = (
        row.format(time=f"2024-03-14 10:0{n}:{second:02}", tag=tag, value=10 * place + n, n=n)
        for n in range(1, 5)
        for place, (tag, second) in enumerate(zip(tags, seconds, strict=True))
    )
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize("key", ["Data Source", "Origin"])
def test_tags_with_their_own_times_are_not_mixed_into_one_channel(tmp_path, key):
    table = read(tmp_path, long_table(f"{key},Time,Value", "{tag},{time},{value}", seconds=(0, 7)))
    assert column(table, "U") == [1, None, 2, None, 3, None, 4, None]


def test_a_label_that_changes_at_even_times_is_no_tag(tmp_path):
    table = read(tmp_path, long_table("Shift,Time,Value", "{tag},{time},{value}", seconds=(0, 30)))
    assert table.channels == ("Value",)


@pytest.mark.parametrize(
    ("key", "tags"), [("tagid", ("11", "12")), ("EAN", ("541448820041234561", "541448820041234562"))]
)
def test_a_tag_may_be_a_number(tmp_path, key, tags):
    assert read(tmp_path, long_table(f"{key},Time,Value", "{tag},{time},{value}", tags)).channels == tags


def test_what_a_historian_says_about_each_value_is_no_channel(tmp_path):
    header = "DateTime,TagName,Value,vValue,QualityDetail,OPCQuality,wwResolution"
    table = read(tmp_path, long_table(header, "{time},{tag},{value},{value},192,192,60000"))
    assert table.channels == ("U", "I")


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad_CommFailure"), ("192", "24")])
@pytest.mark.parametrize("header", ["U,U Quality,I,I Quality", "U,Status,I,Status"])
def test_a_reading_marked_bad_is_missing(tmp_path, header, good, bad):
    table = read(tmp_path, f"time,{header}\n2024-03-14,230,{good},5,{good}\n2024-03-15,0,{bad},6,{good}\n")
    assert (table.channels, column(table, "U"), column(table, "I")) == (("U", "I"), [230, None], [5, 6])


def test_unknown_quality_codes_and_ignored_verdicts_change_nothing(tmp_path):
    assert column(read(tmp_path, "value,quality\n1,0\n2,1\n")) == [1, 2]
    assert column(read(tmp_path, "value,quality\n1,good\n2,bad\n")) == [1, None]
    assert column(read(tmp_path, "value,quality\n1,good\n2,bad\n", ignore=["quality"])) == [1, 2]


def test_a_column_of_units_gives_each_tag_its_own(tmp_path):
    content = long_table("time,unit,what,value", "{time},{tag}-unit,{tag},{value}")
    table = read(tmp_path, content.replace("U-unit", "V").replace("I-unit", "A"))
    assert table.units == {"U": "V", "I": "A"}


def test_a_unit_that_changes_in_its_column_is_converted_or_refused(tmp_path):
    content = "time,value,unit\n2024-03-14,900,W\n2024-03-15,1.5,kW\n"
    assert column(read(tmp_path, content)) == [900, 1500]
    with pytest.raises(UserError, match="changes from W to V"):
        read(tmp_path, content.replace("kW", "V"))


def test_a_generating_unit_is_no_unit_of_measure(tmp_path):
    table = read(tmp_path, long_table("time,Unit,Output [MW]", "{time},{tag},{value}", ("A", "B")))
    assert table.units == {"A": "MW", "B": "MW"}


def test_a_tag_is_the_same_with_a_no_break_space(tmp_path):
    content = long_table("tag,time,value", "{tag},{time},{value}", ("Bus U", "I"))
    assert read(tmp_path, content.replace("Bus U", "Bus\xa0U", 1)).channels == ("Bus U", "I")
