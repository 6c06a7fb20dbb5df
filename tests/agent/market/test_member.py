import time
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose

from gridagent.config import Config
from gridagent.core.energy.days import DAY
from gridagent.core.errors import UserError
from gridagent.core.market.calls import SURVEY, TOTALS, Published, Quote, Survey, Terms, encode
from gridagent.core.market.response import KNOTS
from gridagent.core.protocol import membership
from gridagent.core.protocol.sums.actions import NewModel
from gridagent.core.protocol.sums.programs import Notice, Question
from gridagent.core.settings import convert
from gridagent.market.accounts import Accounts
from gridagent.roles import roles_of
from gridagent.store.readings import Block, Readings, Series
from gridagent.store.results import load_results
from support.fleet import Fleet
from support.site import device

NOW = 1_800_000_000.0
TERMS = Terms(3600, "UTC", 0.1)
QUOTE = Quote(NOW - 7200, 0.3, 0.05, 0.25, 0.1)
TIMES = np.arange(NOW - 10 * DAY, NOW + 1, 300)
CHANNELS = {
    "net": {"unit": "W"},
    "use": {"unit": "kW"},
    "sun": {"unit": "kW"},
    "in": {"unit": "kWh", "counter": True},
    "out": {"unit": "Wh", "counter": True},
    "volts": {"unit": "V"},
}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW + 5)


def role(folder, interval=300, **market):
    document = {
        "site": "a",
        "data_dir": str(folder),
        "device": [device("m", 502, CHANNELS, interval)],
        "market": market,
    }
    return next(role for role in roles_of(convert(document, Config)) if role.name == "market")


def meter(folder, net=2.0, times=TIMES):
    """A home with 3 kW of PV, whose meter gives every channel."""
    net = np.broadcast_to(net, len(times))
    counters = (
        np.cumulative_sum(np.maximum(sign * net[:-1], 0) / 12, include_initial=True) for sign in (1, -1000)
    )
    values = np.column_stack([1000 * net, net + 3, np.full(len(net), -3), *counters, np.full(len(net), 230)])
    with closing(Readings(folder)) as readings:
        readings.append([Block(Series("m", tuple(CHANNELS), 300), times, values)])


def answer(role, survey=None, fields=None):
    survey = survey or Survey(TERMS, NOW, (QUOTE,))
    return role.part("market", b"").answer(Question(1, SURVEY, encode(survey), fields or survey.fields))


def bill(folder):
    with closing(Accounts(folder)) as accounts:
        return accounts.bill()


@pytest.mark.parametrize(
    "channels", [{"net": "net"}, {"import": "in", "export": "out"}, {"load": "use", "pv": "sun"}]
)
@pytest.mark.parametrize(("net", "paid", "utility"), [(2.0, 0.5, 0.6), (-1.0, -0.1, -0.05)])
def test_every_kind_of_meter_gives_the_same_forecast_and_bill(tmp_path, channels, net, paid, utility):
    meter(tmp_path, net)
    values = answer(role(tmp_path, **channels))
    assert_allclose((values["demand"] - values["supply"])[::KNOTS], net, atol=1e-3)
    assert_allclose(values["bought"] - values["sold"], net, atol=1e-3)
    assert_allclose([bill(tmp_path).paid, bill(tmp_path).utility], [paid, utility], atol=1e-3)


def test_a_missing_interval_is_billed_as_usual_and_once(tmp_path):
    gap = (TIMES - QUOTE.start) // 3600 == 0
    meter(tmp_path, times=TIMES[~gap])
    first = answer(role(tmp_path, net="net"))
    meter(tmp_path, 9.0, TIMES[gap])
    again = answer(role(tmp_path, net="net"))
    assert_allclose([first["bought"], again["bought"], first["estimated"]], [[2], [2], [1]])
    assert (bill(tmp_path).intervals, bill(tmp_path).estimated) == (1, 1)


def test_a_site_sits_out_while_its_meter_is_dead_and_joins_once_history_is_imported(tmp_path):
    meter(tmp_path, times=TIMES[:1000])
    assert answer(role(tmp_path, net="net")) is None
    assert "sits out" in load_results(tmp_path)["market"]["summary"]
    meter(tmp_path, times=TIMES[1000:-100])
    assert answer(role(tmp_path, net="net")) is not None


@pytest.mark.parametrize(("net", "kept"), [("net", True), ("use", False)])
def test_the_net_load_outlasts_its_readings_and_a_new_poll_rate_but_not_another_meter(tmp_path, net, kept):
    meter(tmp_path)
    answer(role(tmp_path, net="net"))
    (tmp_path / "readings.db").unlink()
    assert (answer(role(tmp_path, interval=60, net=net)) is not None) == kept


def test_a_failed_fine_tuning_is_tried_again_at_once(tmp_path):
    member, models = role(tmp_path, net="net"), {"forecast": NewModel("forecast", 3, np.zeros(1), b"")}.get
    assert [bool(member.chore(NOW, models, retry)) for retry in (False, False, True)] == [True, False, True]


def test_a_site_may_be_less_flexible_than_the_market(tmp_path):
    meter(tmp_path)
    curves = [answer(role(tmp_path, net="net", flexible_share=share))["demand"] for share in (0.5, 0.05, 0.0)]
    assert_allclose([curve[KNOTS - 1] for curve in curves], [2.2, 2.1, 2.0])


@pytest.mark.parametrize(
    ("survey", "why"),
    [
        (Survey(TERMS, NOW + DAY), "check both clocks"),
        (Survey(TERMS, NOW, (replace(QUOTE, start=NOW - 8 * DAY),)), "outside the last week"),
        (Survey(TERMS, NOW, (replace(QUOTE, start=NOW - 100),)), "outside the last week"),
    ],
)
def test_it_answers_only_for_the_present_and_the_last_week(tmp_path, survey, why):
    meter(tmp_path)
    with pytest.raises(ValueError, match=why):
        answer(role(tmp_path, net="net"), survey)


def test_it_answers_only_in_its_own_layout(tmp_path):
    with pytest.raises(ValueError, match="another layout"):
        answer(role(tmp_path, net="net"), fields=Survey(TERMS, NOW).fields)


def test_only_the_site_itself_can_take_it_out_of_the_sum(tmp_path):
    with Fleet(tmp_path, sites="abcd") as fleet:
        with fleet.authority.change() as register:
            register.define_group("street", "abcd")
        fleet.authority.renew(["a"])
        membership.join(folder := tmp_path / "a", fleet.authority.bundle("a"))
    meter(folder)
    listed = Survey(TERMS, NOW, (QUOTE,), ("a",))
    hidden, shown = (answer(role(folder, net="net", customised=flag), listed) for flag in (False, True))
    assert (hidden["own_curve"].any(), hidden["own_metered"].any(), hidden["demand"].all()) == (
        False,
        False,
        True,
    )
    assert (shown["own_curve"].all(), shown["own_metered"].all(), shown["demand"].any()) == (
        True,
        True,
        False,
    )
    with pytest.raises(ValueError, match="for a sum to hide it"):
        answer(role(folder, net="net"), replace(listed, customised=("b", "c")))


@pytest.mark.parametrize(("sign", "trains"), [(1, True), (-1, False)])
def test_a_site_unlike_the_published_total_does_not_train(tmp_path, sign, trains):
    meter(tmp_path, np.sin(TIMES // 3600))
    member, hours = role(tmp_path, net="net"), TIMES[:-1:12]
    totals = Published(TERMS, {int(start): sign * float(np.sin(start // 3600)) for start in hours}, 0.5)
    member.part("market", b"").hear(Notice("market", TOTALS, 1, encode(totals)))
    assert (member.part("forecast", encode(TERMS)) is not None) == trains


@pytest.mark.parametrize(
    ("market", "message"),
    [
        ({}, "one of: net; import and export; load and pv"),
        ({"net": "nett"}, 'no channel "nett"'),
        ({"net": "volts"}, 'is in "V"'),
        ({"net": "in"}, "is a counter"),
    ],
)
def test_a_meter_that_will_not_do_is_named(tmp_path, market, message):
    with pytest.raises(UserError, match=message):
        role(tmp_path, **market)
