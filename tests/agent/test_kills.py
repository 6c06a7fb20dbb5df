"""The daemon is killed at random moments, while faults come and go and the broker does too.

The full run takes about five minutes: GRIDAGENT_TEST_KILLS=100 pytest tests/agent/test_kills.py
"""

import os
import random
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing

import numpy as np
import pytest

from gridagent import membership
from gridagent.daemon.control import ask
from gridagent.store.readings import Readings, Series
from gridaggregator.daemon.records import Records
from gridaggregator.fleet.founding import found_fleet
from gridlab.simulation.rtu import Playback, serve_rtus
from support.mosquitto import Mosquitto
from support.site import Site, device
from support.waiting import wait_for

KILLS = int(os.environ.get("GRIDAGENT_TEST_KILLS", "5"))
GRIDAGENT = [sys.executable, "-m", "gridagent"]
INTERVAL = 0.02


class Faults(threading.Thread):
    """Takes a meter over its limit and back, again and again, and knows how many alerts that is.

    Each state lasts until one daemon has handled ten polls of it. So a kill can cut into the raising or
    the ending of an alert, but cannot hide a fault.
    """

    def __init__(self, site, place):
        super().__init__(daemon=True)
        self.meter = Playback(np.random.default_rng(place).normal(230, 1, (5000, 1)))
        self.count, self.ending, self.abandoned = 0, False, False
        self._site, self._place = site, place

    def run(self):
        while not self.ending:
            self.count += 1
            for offset in (100, 0):
                self.meter.offset[0] = offset
                self._hold()

    def _hold(self):
        first = {}
        while not self.abandoned:
            time.sleep(0.03)
            if status := ask(self._site.data):
                state = status["devices"][self._place]
                good = state["polls"] - state["errors"]
                if good - first.setdefault(status["pid"], good) >= 10:
                    return

    def abandon(self):
        self.ending = self.abandoned = True


def start_aggregator(stack, folder):
    (folder / "aggregator.toml").write_text("[web]\nenabled = false\n")
    process = subprocess.Popen([*GRIDAGENT, "aggregator", "run", "--dir", folder], stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.kill)


def kill_again_and_again(site, broker):
    chance, broker_up = random.Random(8), True
    for kill in range(KILLS):
        if kill % 5 == 0:  # while it starts, and the first time while it makes its databases
            site.process = subprocess.Popen([*GRIDAGENT, "run", "-c", site.config], stderr=subprocess.DEVNULL)
            time.sleep(chance.uniform(0.2, 0.6))
        else:
            site.start()
            for _ in range(2):
                time.sleep(chance.uniform(0, 8 if kill % 20 == 19 else 1.2))
                if chance.random() < (0.3 if broker_up else 0.5):
                    broker.stop() if broker_up else broker.start()
                    broker_up = not broker_up
            time.sleep(chance.uniform(0, 0.2))
            assert site.process.poll() is None, site.log
        site.kill()
    if not broker_up:
        broker.start()


@pytest.mark.timeout(300 + 20 * KILLS)
def test_kills_and_outages_lose_and_duplicate_no_alert_and_leave_the_store_sound(tmp_path):
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(tmp_path))
        site = stack.enter_context(Site(tmp_path / "site"))
        fleet = found_fleet(tmp_path / "fleet", "grid", broker.url, key=2048)
        membership.join(site.data, fleet.add([membership.make_request(site.data, "north")])["north"])
        start_aggregator(stack, fleet.aggregator_dir)
        faults = [Faults(site, place) for place in range(3)]
        ports = stack.enter_context(serve_rtus([fault.meter for fault in faults]))
        site.configure(
            device=[device(f"m{n}", p, {"v": {"max": 253}}, INTERVAL) for n, p in enumerate(ports)]
        )
        for fault in faults:
            fault.start()
            stack.callback(fault.abandon)

        kill_again_and_again(site, broker)

        site.start()
        for fault in faults:
            fault.ending = True
        wait_for(lambda: not any(fault.is_alive() for fault in faults), 120, lambda: site.log)
        site.configure(device=[])
        site.reload()
        site.until(lambda status: not status["devices"] and not status["queued_alerts"])
        site.stop()

    with closing(Records(fleet.aggregator_dir / "fleet.db")) as records:
        heard = records.alerts()
    limits = [alert for alert in heard if alert.kind == "limit"]
    print(f"{KILLS} kills, {sum(fault.count for fault in faults)} faults, {len(heard)} alerts")
    assert Counter(alert.device for alert in limits) == {f"m{n}": f.count for n, f in enumerate(faults)}
    assert len(limits) > len(faults)
    assert all(alert.end for alert in limits)
    assert sorted((a.id, a.revision) for a in heard) == sorted((a.id, a.revision) for a in site.alerts())
    assert "damaged" not in site.log
    for path in site.data.glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with closing(Readings(site.data)) as readings:
        times, values = readings.newest(Series("m0", ("v",), INTERVAL), 1_000_000)
        assert len(times) == sum(readings.added()["m0"].values())  # none was stored twice
    assert np.minimum(abs(values - 230), abs(values - 330)).max() < 10
