import time

import pytest
from msgspec.structs import replace

from gridagent.core.protocol.alerts import Alert
from gridagent.daemon import outbox as module
from gridagent.daemon.outbox import Outbox
from gridagent.store.alerts import Alerts, Shelf


def alert(number, **changes):
    fields = {"revision": 1, "device": "meter", "kind": "limit", "severity": "critical", "message": "high"}
    return Alert(id=f"a{number}", start=float(number), **fields | changes)


class Wire(list):
    up = True

    def __call__(self, one):
        if self.up:
            self.append((one.id, one.revision))
        return self.up


@pytest.fixture
def wire():
    return Wire()


def opened(folder, wire):
    box = Outbox(folder)
    box.publish = wire
    return box


def test_an_alert_is_sent_until_its_newest_revision_is_acknowledged(tmp_path, wire, monkeypatch):
    box = opened(tmp_path, wire)
    box.add([alert(1)])
    box.add([alert(1, revision=2, end=5.0)])
    box.acknowledged([("a1", 1)])
    box.tick()
    assert wire == [("a1", 1), ("a1", 2)]

    monkeypatch.setattr(module, "RESEND_SECONDS", 0)
    box.tick()
    box.acknowledged([("a1", 2)])
    box.tick()
    assert wire[2:] == [("a1", 2)]
    assert box.summary() == ([], [], 0)


def test_a_backlog_survives_a_restart_and_leaves_a_window_at_a_time(tmp_path, wire):
    wire.up = False
    opened(tmp_path, wire).add([alert(n) for n in range(250)])
    wire.up = True
    box = opened(tmp_path, wire)
    box.resend()
    assert len(wire) == module.WINDOW
    box.acknowledged(list(wire))
    box.acknowledged(list(wire))
    assert wire == [(f"a{n}", 1) for n in range(250)]


def test_a_box_with_no_broker_queues_nothing(tmp_path):
    box = Outbox(tmp_path)
    box.add([alert(1)])
    assert box.summary()[2] == 0


def test_a_shelf_holds_back_new_episodes_but_not_the_end_of_an_announced_one(tmp_path, wire):
    box, store = opened(tmp_path, wire), Alerts(tmp_path)
    box.add([alert(1)])
    store.shelve(Shelf("meter", time.time() + 3600, ""))
    box.add([alert(1, revision=2, end=2.0), alert(2), alert(3), alert(3, revision=2, end=4.0)])
    box.tick()
    assert wire == [("a1", 1), ("a1", 2)]
    store.shelve(Shelf("meter", time.time() - 1, ""))
    box.tick()
    assert wire[2:] == [("a2", 1)]


def test_on_a_full_disk_alerts_still_leave_and_are_stored_later(tmp_path, wire):
    box = opened(tmp_path, wire)
    box._store._db.execute("PRAGMA max_page_count = 1")  # SQLite now fails just as on a full disk
    alerts = [alert(n, end=1e3) for n in range(200)]
    box.add(alerts)
    box.acknowledged(list(wire))
    assert len(wire) == 200
    assert "full" in box.problem

    box._store._db.execute("PRAGMA max_page_count = 100000")
    box.tick()
    assert box.problem is None
    assert [entry.alert for entry in Alerts(tmp_path).find()] == alerts[::-1]


def test_the_bound_gives_up_delivered_alerts_first_and_never_an_open_one(tmp_path):
    store = Alerts(tmp_path)
    store.record([alert(0), *(replace(alert(n), end=9.0) for n in (1, 2, 3))], 0, send=True)
    store.delivered([("a3", 1)])
    assert store.prune(limit=3) == 0
    assert store.prune(limit=2) == 1
    assert [one.id for one in store.queued(10)] == ["a0", "a2"]


def test_a_new_recipient_hears_of_the_open_alerts_once(tmp_path, wire):
    alone = Outbox(tmp_path)
    alone.add([alert(1), alert(2, end=3.0)])
    alone.close()
    for recipient, heard in [("a broker", 1), ("a broker", 1), ("a fleet", 2)]:
        box = opened(tmp_path, wire)
        box.address_to(recipient)
        box.resend()
        assert wire == [("a1", 1)] * heard
        box.acknowledged(wire)
        box.close()


@pytest.mark.parametrize(
    ("change", "lapses"),
    [({"severity": "critical"}, True), ({"channels": ("u", "i")}, True), ({"end": 5.0}, False)],
)
def test_an_acknowledgement_lapses_when_the_episode_worsens(tmp_path, change, lapses):
    store, first = Alerts(tmp_path), alert(1, severity="warning", channels=("u",))
    store.record([first], 0, send=False)
    store.acknowledge([first.id], 1)
    store.record([replace(first, revision=2, **change)], 2, send=False)
    assert bool(store.find(unacknowledged=True)) == lapses
