"""A site with no cluster in reach plans for itself."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from gridagent.config import Config
from gridagent.core.energy.days import DAY, HOUR, midnight
from gridagent.core.errors import UserError
from gridagent.core.settings import SettingError, convert
from gridagent.roles import roles_of
from gridagent.store.readings import Block, Readings, Series
from gridagent.store.results import load_results
from support.site import device

TODAY = datetime.now(UTC).date()
TOMORROW, START = TODAY + timedelta(1), midnight(TODAY, "UTC")
CHANNELS = {"power": {"unit": "W"}, "yield": {"unit": "kWh", "counter": True}}


def role_in(folder, **changes):
    microgrid = {
        "timezone": "UTC",
        "tariff": {"retail": 0.3, "feed_in": 0.1},
        "device": "meter",
        "grid": {"max_kw": 50},
        "load": {"channel": "power"},
        "pv": {"channel": "yield"},
    }
    document = {"site": "north", "data_dir": str(folder), "device": [device("meter", 502, CHANNELS)]}
    (role,) = roles_of(convert(document | {"microgrid": microgrid | changes}, Config))
    return role


def record_a_week(folder):
    """The load in kW is the hour of the day, and PV gives 4 kW throughout."""
    times = np.arange(START - 7 * DAY, START + 1, 600.0)
    values = np.column_stack([1000 * (times % DAY // HOUR), 4 * (times - times[0]) / HOUR])
    with closing(Readings(folder)) as readings:
        readings.append([Block(Series("meter", (*CHANNELS,), 600.0), times, values)])


def settle(role, now):
    role.chore(now, None)()
    assert role.chore(now, None) is None


def test_it_plans_today_at_once_and_tomorrow_at_the_set_time_from_its_own_readings(tmp_path):
    role = role_in(tmp_path)
    record_a_week(tmp_path)
    settle(role, START + 9 * HOUR)
    assert role.plan_file(TODAY).exists()
    assert role.chore(START + 20 * HOUR - 1, None) is None
    settle(role, START + 20 * HOUR)

    plan = np.genfromtxt(role.plan_file(TOMORROW), delimiter=",", names=True)
    assert plan["exchange_kw"] == pytest.approx(np.arange(24) - 4)
    summary = load_results(tmp_path)["microgrid"]["summary"]
    assert summary.startswith(
        f"runs alone on {TOMORROW}, at a cost of 56.00: no word from a cluster by 20:00"
    )


@pytest.mark.parametrize("clock", ["9:30", "09.30", "09:30:00"])
def test_a_time_of_day_keeps_its_minutes_however_it_is_typed(tmp_path, clock):
    calendar = role_in(tmp_path, alone_at=clock).settings.calendar
    assert calendar.on_eve(TOMORROW, clock) == START + 9.5 * HOUR


def test_a_load_beyond_the_tie_is_named_with_its_site_and_hour(tmp_path):
    record_a_week(tmp_path)
    with pytest.raises(UserError, match=rf"north cannot meet its load at {TOMORROW} 22:00: 1\.0 kW short"):
        role_in(tmp_path, grid={"max_kw": 17}).chore(START + 20 * HOUR, None)()


def test_a_site_with_no_readings_says_so_until_it_has_a_plan(tmp_path):
    role = role_in(tmp_path)
    with pytest.raises(UserError, match=r"the device meter has no load .* on any day of the week before"):
        role.chore(START, None)()
    queued = role.chore(START + 20 * HOUR, None)
    role.plan_file(TOMORROW).parent.mkdir()
    role.plan_file(TOMORROW).write_text("as the cluster agreed")
    queued()
    assert role.chore(START, None, retry=True) is None
    assert role.plan_file(TOMORROW).read_text() == "as the cluster agreed"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"device": None}, "needs tomorrow's profiles"),
        ({"device": "metre"}, 'no device "metre"'),
        ({"load": {}}, "set `channel` to one of: power, yield"),
        ({"alone_at": "8pm"}, "write it like 18:00"),
        ({"alone_at": "18:00+02:00"}, "on the local clock"),
        ({"timezone": "Vienna"}, "like Europe/Vienna"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, changes, message):
    with pytest.raises(SettingError, match=message):
        role_in(tmp_path, **changes)
