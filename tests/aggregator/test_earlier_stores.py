"""What gridagent 0.1.0 wrote must open whole. The keys in the archive serve nothing else.

It holds a fleet of the sites a, b and c, all key holders, stopped while its aggregator was opening the sum
of round 3. A market has run for an interval, one alert is open, and the site d has been revoked.
"""

import shutil
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from gridagent.core.energy.settings import TariffSettings
from gridagent.core.errors import UserError
from gridagent.core.protocol import membership
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.programs import Program, Train
from gridagent.core.protocol.sums.store import Store
from gridagent.federation.ledger import Ledger
from gridaggregator.fleet.authority import Authority
from gridaggregator.market.live import run_market
from gridaggregator.market.settings import MarketSettings
from gridaggregator.overview.view import read_view
from gridaggregator.rounds import control
from gridaggregator.rounds.settings import RoundSettings
from support.rounds import BITS, TASK, Meter, Seeker, Tapped, run_rounds, weights

START = 1_800_000_000.0
MARKET = MarketSettings(timezone="UTC", tariff=TariffSettings(retail=0.3, feed_in=0.1))


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("fleet-0.1.0.zip"), tmp_path)
    return tmp_path


def resume(folder, cleanup, now):
    """The members in these folders, on a virtual clock. Each round halves the distance to weights of 0.4."""
    parts = {TASK: Seeker(np.full(8, 0.4)), "market": Meter(1.0)}
    tasks = [Train(TASK, b"toy", np.zeros(8, np.float32)), Program("market", partial(run_market, MARKET))]
    sites = dict.fromkeys("abc", lambda task, context: parts[task])
    fleet = Tapped(sites, [], RoundSettings(interval=1800), bits=BITS, start=now)
    fleet.tasks = tasks
    for name in *sites, AGGREGATOR:
        home, file = (
            (folder / name, "federation.db") if name in sites else (folder / "fleet" / name, "rounds.db")
        )
        member = membership.load(home)
        fleet.roster, fleet.identities[name] = member.roster, member.identity
        fleet.stores[name] = cleanup.enter_context(closing(Store.open(home / file)))
        fleet.start(name)
    return fleet


def test_the_aggregator_and_its_key_holders_go_on_where_they_stopped(folder):
    assert [one.number for one in control.versions(folder / "fleet/aggregator/rounds.db", TASK)] == [0, 1, 2]
    with ExitStack() as cleanup:
        fleet = resume(folder, cleanup, START + 3700)
        assert fleet.running["a"].model(TASK).version == 2
        ledger, cohort = Ledger(fleet.stores["a"]), wire.decode(fleet.sent("agree")[0], wire.Cohort)
        assert [ledger.is_spent(capsule.header) for capsule in cohort.capsules] == [True] * 3
        run_rounds(fleet, 2)
        assert weights(fleet) == pytest.approx(np.full(8, 0.375), abs=1e-3)
        fleet.run(seconds=1900)
        settled = [one.document for one in fleet.published if one.subject == "market.settlement"]
        assert [one["start"] for one in settled] == ["2027-01-15T08:00:00Z"]
        assert not [note for _, note in fleet.notes if note.warning]


def test_the_records_of_the_aggregator_are_all_there(folder):
    view = read_view(folder / "fleet" / "aggregator")
    assert [(alert.site, alert.message) for alert in view.alerts] == [("b", "alert 0")]
    assert [member.name for member in view.members if member.heard] == ["a"]
    assert [(result.subject, result.result) for result in view.results] == [("market.prices", {"kw": 1})]
    assert {task.task: task.rounds_done for task in view.tasks} == {TASK: 2, "market": 2}


def test_the_authority_can_still_change_its_fleet(folder):
    authority = Authority(folder / "fleet")
    with pytest.raises(UserError, match="were revoked"):
        authority.add([folder / "d.request"])
    (bundle,) = authority.renew(["a"])
    authority.add([membership.make_request(folder / "e", "e", "site", bytes(range(32)))])
    assert membership.join(folder / "a", bundle).roster.groups == {"street": ("a", "b", "c")}
    assert membership.join(folder / "a", folder / "fleet" / "roster.json").roster.sites == (*"abc", "e")
