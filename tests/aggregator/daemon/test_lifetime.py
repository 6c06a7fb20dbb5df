"""A fleet's life on Mosquitto with TLS: a real aggregator, relay, holders and encryption; a toy task."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gridagent import membership
from gridagent.core.models import anomaly
from gridagent.core.protocol import membership as papers
from gridagent.core.protocol.events import NewRoster
from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.roster import ClassChannel, DeviceClass
from gridagent.federation.member import Member
from gridaggregator.daemon.config import CONFIG, prepare_folder
from support.fleet import Fleet
from support.waiting import wait_for

ROUNDS = "[web]\nenabled = false\n[rounds]\ninterval = 0.3\nretry = 1\nconverged_after = 9999\n"


class Climber:
    """Each round adds 0.01 to the first weight, which so counts the rounds that a model has been through."""

    architecture = anomaly.architecture(1)

    def examples(self):
        return 100

    def validate(self, weights):
        return 1.0

    def train(self, weights, epochs, seed):
        return weights + np.eye(1, len(weights), dtype=np.float32)[0] * 0.01


class Site:
    def __init__(self, fleet, name, worker, **options):
        folder, self.models, ready = fleet.folder / name, [], threading.Event()
        bundle = fleet.authority.add([membership.make_request(folder, name)], **options)[name]
        joined = membership.join(folder, bundle)
        fleet.mosquitto.reload()
        self.ear = fleet.link(name, wait=False, react=lambda event: ready.wait() and self._hear(event))
        self._member = Member(
            folder,
            joined.identity,
            joined.roster,
            send=self.ear.link.send,
            submit=worker.submit,
            tasks=lambda task, context: Climber(),
            on_model=self.models.append,
        )
        fleet.callback(self._member.close)
        ready.set()

    def _hear(self, event):
        if isinstance(event, Delivery):
            self._member.deliver(event)
        elif isinstance(event, NewRoster):
            self._member.set_roster(event.roster)
        self._member.tick()

    def climbs(self, cloud, rounds=2):
        """Waits for more models, and returns the last."""
        count = len(self.models) + rounds
        wait_for(lambda: len(self.models) >= count, what=lambda: cloud.log)
        return self.models[-1]


@pytest.fixture
def fleet(tmp_path):
    meter = DeviceClass("meter", (ClassChannel("voltage"),), 1.0)
    with ThreadPoolExecutor(1) as worker, Fleet(tmp_path, sites=[], tls=True, classes=[meter]) as fleet:
        (fleet.home / CONFIG).write_text(ROUNDS)
        fleet.mosquitto = fleet.broker()
        fleet.site = lambda name, **options: Site(fleet, name, worker, **options)
        yield fleet


def test_the_model_outlives_every_change_of_members_and_of_the_aggregator(fleet, cli, tmp_path):
    cloud = fleet.aggregator()
    *_, c = [fleet.site(name) for name in "abc"]
    heights = [c.climbs(cloud).weights[0]]

    north = tmp_path / "north"
    papers.join(north, fleet.authority.add([prepare_folder(north, "north")])["north"])
    d, _ = [fleet.site(name, relay="north") for name in "de"]
    fleet.aggregator(north, "relay")
    cloud.until(lambda view: view.tasks[0].history[-1].sites == 5)

    cli("fleet", "holders", "c", "d", "e")
    cli("fleet", "revoke", "a", "b")
    fleet.mosquitto.reload()
    cloud.until(lambda view: view.tasks[0].history[-1].sites == 3 and view.healthy)
    heights.append(d.climbs(cloud).weights[0])

    cli("aggregator", "backup", "backup.zip")
    lost = d.climbs(cloud, rounds=5)
    cloud.kill()
    shutil.rmtree(fleet.home)
    cli("aggregator", "restore", "backup.zip")
    cloud = fleet.aggregator()
    restored = d.climbs(cloud, rounds=4)
    assert restored.version > lost.version
    assert heights[0] < heights[1] < restored.weights[0]
    assert c.ear.link.state().connections == 1


def test_models_are_listed_pinned_and_rolled_back_while_it_runs(fleet, cli):
    cloud = fleet.aggregator()
    a, *_ = [fleet.site(name) for name in "abc"]
    first = a.climbs(cloud, rounds=1)
    a.climbs(cloud)
    assert "has no version 9999" in cli("fleet", "pin", 9999, code=2).stderr
    cli("fleet", "pin", first.version, "--task", "meter")
    cloud.until(lambda view: view.tasks[0].pinned)
    wait_for(lambda: a.models[-1].weights[0] == first.weights[0])
    listed = cli("fleet", "models", "--json").json()
    assert listed[-1]["version"] == a.models[-1].version > first.version
    cli("fleet", "unpin")
    assert a.climbs(cloud).weights[0] > first.weights[0]
    seen = len(a.models)
    cli("fleet", "rollback", listed[-1]["version"])
    wait_for(lambda: first.weights[0] in [model.weights[0] for model in a.models[seen:]])
