"""The aggregator's program on a virtual clock, among members whose net load never changes."""

from functools import partial

import numpy as np
import pytest

from gridagent.core.energy.settings import TariffSettings
from gridagent.core.market.calls import Survey, decode
from gridagent.core.market.response import Outlook
from gridagent.core.protocol.sums.programs import Program
from gridagent.market.replies import Metered, reply
from gridaggregator.market.live import run_market
from gridaggregator.market.settings import MarketSettings
from gridaggregator.rounds.settings import RoundSettings
from gridlab.federation.fleet import VirtualFleet
from support.market import BATTERY

START = 1_800_000_000.0
LOADS = {"a": 1.0, "b": 2.0, "c": -1.0, "d": 3.0, "e": 4.0, "f": -2.0}
GROUPS = {"east": "abc", "west": "def"}


class Steady:
    grouped = True

    def __init__(self, site):
        self.site = site

    def answer(self, question):
        survey = decode(question.payload, Survey)
        ahead, due = (
            np.full((1, count), LOADS[self.site]) for count in (survey.terms.per_day, len(survey.due))
        )
        rows = reply(survey, [self.site], (), Outlook.of(ahead, 0, 0.1), Metered.of(due, due))
        return {name: row[0] for name, row in rows.items()}

    def hear(self, notice):
        pass


def market(groups=GROUPS, start=START, **keys):
    keys = {"timezone": "UTC", "tariff": TariffSettings(retail=0.3, feed_in=0.05), "battery": BATTERY} | keys
    sites = {site: (lambda task, context, site=site: Steady(site)) for site in LOADS}
    program = Program("market", partial(run_market, MarketSettings(**keys)))
    return VirtualFleet(sites, [program], RoundSettings(), bits=None, groups=groups, start=start)


def published(fleet, subject):
    return [one.document for one in fleet.published if one.subject == f"market.{subject}"]


def settled(fleet):
    return [one for result in published(fleet, "settlement") for one in result["intervals"]]


def test_a_group_that_drops_out_is_estimated_and_settled_when_it_returns():
    fleet = market()
    fleet.run(seconds=3 * 3600 - 100)
    fleet.stop("f")
    fleet.run(seconds=3 * 3600)
    forecast = published(fleet, "forecast")[-1]
    assert (forecast["sites"], forecast["estimated_groups"]) == (3, ["west"])
    assert forecast["net_kw"] == [7.0] * 24
    assert "no answer from f" in fleet.engine.status()[0].summary
    assert len(settled(fleet)) == 1
    fleet.start("f")
    fleet.run(seconds=3600)
    assert [(one["bought_kwh"], one["sold_kwh"], one["absent_sites"]) for one in settled(fleet)] == [
        (10, 3, 0)
    ] * 5


def test_a_group_that_stays_away_is_settled_by_its_estimate_a_day_later():
    fleet = market(interval_minutes=30)
    fleet.run(seconds=100)
    fleet.stop("f")
    fleet.run(seconds=25 * 3600)
    assert [(one["bought_kwh"], one["absent_sites"]) for one in settled(fleet)] == [(5, 3)] * 2


@pytest.mark.parametrize(("outside", "net", "estimated"), [("def", 2.0, []), ("f", 4.0, ["west"])])
def test_a_group_is_estimated_only_if_one_of_its_sites_is_in_the_market(outside, net, estimated):
    fleet = market()
    fleet.sites.update(dict.fromkeys(outside, lambda task, context: None))
    fleet.run(seconds=3 * 3600 - 100)
    forecast = published(fleet, "forecast")[-1]
    assert (forecast["net_kw"][0], forecast["estimated_groups"]) == (net, estimated)
    assert bool(settled(fleet)) == (not estimated)


def test_no_interval_is_cleared_or_settled_twice_across_restarts():
    fleet = market()
    for _ in range(7):
        fleet.run(seconds=2000)
        fleet.start("aggregator")
    for results, count in ((published(fleet, "prices"), 4), (settled(fleet), 2)):
        assert len({one["start"] for one in results}) == len(results) == count


@pytest.mark.parametrize(("late", "rests"), [(0, False), (2000, True)])
def test_the_battery_sits_out_an_interval_that_is_mostly_over(tmp_path, late, rests):
    (path := tmp_path / "tariff.csv").write_text("start,retail\n08:00,0.9\n09:00,0.3\n")
    fleet = market(start=START + late, tariff=TariffSettings(file=path, feed_in=0.05))
    fleet.run(seconds=100)
    assert published(fleet, "schedule")[0]["battery_kw"][0] == (0 if rests else -7)


def test_a_tariff_that_is_upside_down_is_named_until_it_is_mended(tmp_path):
    (path := tmp_path / "tariff.csv").write_text("start,retail,feed_in\n00:00,0.05,0.3\n12:00,0.05,0.3\n")
    fleet = market(tariff=TariffSettings(file=path))
    fleet.run(seconds=100)
    assert "feed-in price, 0.3, is above the retail price" in published(fleet, "health")[-1]["summary"]
    assert not published(fleet, "prices")
    path.write_text("start,feed_in,retail\n00:00,0.05,0.3\n12:00,0.05,0.3\n")
    fleet.run(seconds=100)
    assert published(fleet, "prices")[0]["retail"] == [0.3] * 24
    assert published(fleet, "health")[-1]["problems"] == []


@pytest.mark.parametrize(
    ("keys", "problem"),
    [({"groups": {}}, "has no groups"), ({"customised": ("a",)}, "a get the common prices")],
)
def test_groups_that_will_not_do_are_named(keys, problem):
    fleet = market(**keys)
    fleet.run(seconds=100)
    assert problem in published(fleet, "health")[-1]["summary"]
