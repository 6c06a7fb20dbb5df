from contextlib import closing

import numpy as np
import pytest

from gridagent.config import load_config
from gridagent.core.errors import UserError
from gridagent.core.tables.reader import read_table
from gridagent.history import import_table
from gridagent.store.readings import Readings, Series
from support.site import Site, device

CSV = "time;U1;Current L1;note\n31.01.2027 08:00:00;230,5;;a\n31.01.2027 08:00:01;231;12,25;b\n"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, device=[device("m", 1, {"voltage_l1": {"unit": "V"}, "current_l1": {}}, 1.0)])


def imported(site, text, **renames):
    (site.data.parent / "in.csv").write_text(text)
    config = load_config(site.config)
    return import_table(read_table(site.data.parent / "in.csv"), config, config.devices[0], renames)


def test_a_dry_run_needs_no_config(tmp_path, cli):
    (tmp_path / "in.csv").write_text(CSV)
    shown = cli("import", "in.csv", "--dry-run", "--json").json()
    assert (shown["rows"], shown["channels"]) == (2, ["U1", "Current L1"])
    assert (shown["start"], shown["end"]) == ("2027-01-31T08:00:00Z", "2027-01-31T08:00:01Z")


def test_history_comes_out_as_it_went_in_and_never_twice(site, cli):
    assert imported(site, CSV, U1="voltage_l1")["stored"] == 2
    exported = cli("export").stdout
    assert (
        exported
        == "time,voltage_l1,current_l1\n2027-01-31T08:00:00Z,230.5,\n2027-01-31T08:00:01Z,231.0,12.25\n"
    )
    again = imported(site, exported)
    assert (again["stored"], again["already_there"]) == (0, 2)
    assert cli("export", "--since", "2027-01-31T09:00:01+01:00").stdout.count("\n") == 2


def test_a_second_import_adds_the_columns_and_cells_that_the_first_left_out(site, cli):
    assert "No column gives voltage_l1." in imported(site, CSV)["notes"]
    assert imported(site, CSV, U1="voltage_l1")["stored"] == 2
    again = imported(site, CSV.replace(";;", ";7;").replace("12,25", "99"))
    assert (again["stored"], again["already_there"]) == (1, 1)
    assert cli("export").stdout.splitlines() == [
        "time,current_l1,voltage_l1",
        "2027-01-31T08:00:00Z,7.0,230.5",
        "2027-01-31T08:00:01Z,12.25,231.0",
    ]


@pytest.mark.parametrize(("step", "usable"), [(0.25, 10), (1, 40), (900, 0)])
def test_only_history_at_the_devices_pace_counts_for_its_warm_up(site, step, usable):
    imported(site, "time,voltage_l1\n" + "".join(f"{1.7e9 + t},230\n" for t in step * np.arange(40)))
    with closing(Readings(site.data)) as store:
        assert len(store.newest(Series("m", ("voltage_l1",), 1.0), 100)[0]) == usable


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x\n2027-01-01 00:00,1\n", "--map COLUMN=CHANNEL"),
        ("time,voltage_l1\n,kV\n2027-01-01 00:00,0.23\n2027-01-01 00:01,0.23\n", "is in kV"),
        ("voltage_l1,current_l1\n1,2\n3,5\n", "--time-column"),
    ],
)
def test_a_file_that_does_not_fit_the_device_is_refused(site, text, message):
    with pytest.raises(UserError, match=message):
        imported(site, text)
