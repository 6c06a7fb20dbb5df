import os
import resource
import shutil
import socket
import stat
from contextlib import closing

import pytest

from gridagent.core.errors import UserError
from gridagent.core.protocol import membership
from gridagent.core.protocol.events import Acknowledged, AggregatorUp, NewRoster
from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.reports import AlertReport, Result, moment
from gridagent.core.protocol.roster import ClassChannel, DeviceClass
from gridaggregator.daemon import records
from gridaggregator.daemon.backup import back_up, restore
from gridaggregator.daemon.config import CONFIG, RECORDS, prepare_folder
from support.fleet import Fleet, alert, plain_client
from support.waiting import wait_for

METER = DeviceClass("meter", (ClassChannel("voltage", "V"), ClassChannel("current", "A")), 1.0)


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path, classes=[METER]) as fleet:
        yield fleet


def acknowledged(site):
    return {key for event in site.heard(Acknowledged) for key in event.alerts}


def test_1500_alerts_sent_while_it_was_offline_are_recorded_once_each(fleet):
    fleet.broker(extra="")
    fleet.aggregator().kill()
    site, alerts = fleet.link("a"), [alert(number) for number in range(1500)]
    for one in alerts:
        site.link.publish_alert(one)
    wait_for(lambda: not site.link.state().queued)
    assert not acknowledged(site)
    cloud = fleet.aggregator()
    site.until(AggregatorUp)
    for start in range(0, 1500, 500):
        for one in alerts[start : start + 500]:
            site.link.publish_alert(one)
        wait_for(lambda start=start: len(acknowledged(site)) == start + 500)
    cloud.kill()
    assert sorted(one.id for one in cloud.alerts()) == [one.id for one in alerts]


def test_a_repeated_or_late_revision_is_acknowledged_but_changes_nothing(fleet):
    fleet.broker()
    cloud, site = fleet.aggregator(), fleet.link("a")
    ended = alert(revision=2, end=1.8e9 + 5)
    for count, one in enumerate([alert(), ended, alert(), ended], 1):
        site.link.publish_alert(one)
        site.until(Acknowledged, count)
    view = cloud.until(lambda view: view.aggregator.dropped == {"replayed": 2})
    assert cloud.alerts() == [AlertReport.of("a", ended)]
    assert (view.open_alerts, cloud.log.count("alert from a, meter")) == (0, 2)


def test_with_a_full_disk_nothing_is_acknowledged_until_there_is_room(fleet):
    fleet.broker()
    cloud, site = fleet.aggregator(), fleet.link("a")
    cloud.until(lambda view: view.sites.get("up"))
    limits = resource.prlimit(cloud.process.pid, resource.RLIMIT_FSIZE)
    # The log is far shorter than the write-ahead file, so it can still grow.
    resource.prlimit(cloud.process.pid, resource.RLIMIT_FSIZE, (8192, limits[1]))
    site.link.publish_alert(alert())
    wait_for(lambda: "cannot write the records" in cloud.get("/status.json"))
    assert not acknowledged(site)
    resource.prlimit(cloud.process.pid, resource.RLIMIT_FSIZE, limits)
    site.link.publish_alert(alert())
    site.until(Acknowledged)
    assert len(cloud.alerts()) == 1


def test_junk_is_counted_and_the_daemon_carries_on(fleet):
    fleet.broker(extra="")
    cloud, site = fleet.aggregator(), fleet.link("a")
    with plain_client(fleet.port) as client:
        for topic, payload in [
            ("alerts/a", b"{}"),
            ("to/aggregator/a", b"?"),
            ("health/z", b"?"),
            ("alerts/b", bytes(200_000)),
        ]:
            client.say(f"gridagent/grid/{topic}", payload)
    site.link.send("aggregator", "update", b"")
    site.link.publish_alert(alert(message="one\nline \x1b[2J"))
    site.until(Acknowledged)
    cloud.until(
        lambda view: view.aggregator.dropped == {"unsigned": 1, "malformed": 2, "foreign": 1, "oversized": 1}
    )
    cloud.until_logged(r"one\nline \x1b[2J")


def test_it_passes_on_each_change_to_the_fleet_without_a_restart(fleet):
    fleet.broker()
    cloud, site, other = fleet.aggregator(), fleet.link("a"), fleet.link("c")
    other.link.publish_alert(alert())
    cloud.until(lambda view: view.open_alerts == 1)
    fleet.enrol("d")
    assert site.until(NewRoster)[0].roster.sites == ("a", "b", "c", "d")
    fleet.authority.revoke(["c"])
    assert site.until(NewRoster, 2)[1].roster.sites == ("a", "b", "d")
    cloud.until(lambda view: view.open_alerts == 0)
    assert len(cloud.alerts()) == 1


def test_it_tells_systemd_and_a_bad_config_leaves_the_old_one_running(fleet, tmp_path):
    fleet.broker()
    address = f"gridagent-test-{os.urandom(8).hex()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address)
        systemd.settimeout(90)

        def expect(word):
            wait_for(lambda: systemd.recv(999).startswith(word))

        cloud = fleet.aggregator(env=os.environ | {"NOTIFY_SOCKET": "@" + address})
        expect(b"READY=1")
        expect(b"WATCHDOG=1")
        (fleet.home / CONFIG).write_text("[web]\nenabeld = false\n")
        cloud.reload()
        expect(b"RELOADING=1")
        expect(b"READY=1")
        assert "keeping the running config" in cloud.log
        assert "did you mean `enabled`" in cloud.log
        assert cloud.get("/health") == "ok\n"
        (fleet.home / CONFIG).write_text("[web]\nenabled = false\n[broker]\nkeepalive = 30\n")
        cloud.reload()
        expect(b"RELOADING=1")
        cloud.until(
            lambda view: view.aggregator.page is None and cloud.log.count("connected to the broker") == 2
        )
        cloud.process.terminate()
        expect(b"STOPPING=1")
        assert cloud.process.wait(60) == 0


@pytest.mark.parametrize("running", [True, False])
def test_the_results_of_a_task_go_when_it_is_removed(fleet, running):
    def subjects(*wanted):
        cloud.until(lambda view: tuple(result.subject for result in view.results) == wanted)

    market = "[web]\nport = 0\n[market]\ntimezone = 'UTC'\ntariff = { retail = 0.3, feed_in = 0.1 }\n"
    (fleet.home / CONFIG).write_text(market + "[classification]\n")
    with closing(records.Records(fleet.home / RECORDS)) as store:
        for subject in "market.prices", "microgrid":
            store.set_result(Result(subject=subject, time=moment(0), result={}))
    fleet.broker()
    cloud = fleet.aggregator()
    subjects("classifier.meter", "market.health", "market.prices")
    (fleet.home / CONFIG).write_text(market)
    if running:
        cloud.reload()
    else:
        cloud.stop()
        cloud = fleet.aggregator()
    subjects("market.health", "market.prices")


def test_a_second_daemon_and_the_wrong_command_are_refused(fleet, cli):
    fleet.broker()
    fleet.aggregator()
    assert "another daemon" in cli("aggregator", "run", code=2).stderr
    assert "`gridagent aggregator run`" in cli("aggregator", "relay", code=2).stderr


def test_a_relay_follows_the_roster_and_shows_in_the_fleet(fleet, tmp_path):
    fleet.broker()
    membership.join(
        tmp_path / "north", fleet.authority.add([prepare_folder(tmp_path / "north", "north")])["north"]
    )
    cloud, relay = fleet.aggregator(), fleet.aggregator(tmp_path / "north", "relay")
    fleet.enrol("d", relay="north")
    relay.until_logged("with 4 sites")
    cloud.until(lambda view: [m.name for m in view.members if m.state == "up"] == ["north"])
    fleet.link("d").link.send("north", "update", b"")
    relay.until(lambda view: view.aggregator.dropped == {"malformed": 1})


def test_a_backup_taken_while_it_runs_restores_a_working_aggregator(fleet, tmp_path):
    fleet.broker()
    cloud, site = fleet.aggregator(), fleet.link("a")
    site.link.publish_alert(alert(1))
    site.until(Acknowledged)
    before = cloud.until(lambda view: view.tasks).tasks[0]
    back_up(fleet.home, tmp_path / "backup.zip")
    assert stat.S_IMODE((tmp_path / "backup.zip").stat().st_mode) == 0o600
    with pytest.raises(UserError, match="move that folder away"):
        restore(tmp_path / "backup.zip", fleet.home)
    cloud.kill()
    shutil.rmtree(fleet.home)
    restore(tmp_path / "backup.zip", fleet.home)
    calls = len(site.heard(Delivery))
    cloud = fleet.aggregator()
    site.link.publish_alert(alert(2))
    site.until(Acknowledged, 2)
    assert [one.message for one in cloud.alerts()] == ["alert 2", "alert 1"]
    wait_for(lambda: f"call/{before.task}" in [one.kind for one in site.heard(Delivery)[calls:]])


def test_a_backup_holds_the_files_in_the_folder_that_the_config_names(fleet, tmp_path):
    files = {"broker.password": "secret", "prices/tariff.csv": "retail,feed_in\n0.3,0.1\n"}
    files[CONFIG] = (
        "broker = { username = 'a', password_file = 'broker.password', ca_file = '../ca.pem' }\n"
        "market = { timezone = 'UTC', tariff = { file = 'prices/tariff.csv' } }\n"
    )
    (fleet.home / "prices").mkdir()
    for name, text in (files | {"../ca.pem": "elsewhere"}).items():
        (fleet.home / name).write_text(text)
    back_up(fleet.home, tmp_path / "backup.zip")
    restore(tmp_path / "backup.zip", tmp_path / "new")
    assert {name: (tmp_path / "new" / name).read_text() for name in files} == files
    assert stat.S_IMODE((tmp_path / "new" / "broker.password").stat().st_mode) == 0o600
    assert not (tmp_path / "ca.pem").exists()


def test_a_damaged_backup_restores_nothing_and_no_other_file_is_overwritten(fleet, tmp_path):
    archive = tmp_path / "backup.zip"
    back_up(fleet.home, archive)
    back_up(fleet.home, archive)
    whole = archive.read_bytes()
    for damaged in (whole[:-100], whole[:400] + bytes(50) + whole[450:], b"text"):
        archive.write_bytes(damaged)
        with pytest.raises(UserError, match="not a whole backup"):
            restore(archive, tmp_path / "new")
        assert list((tmp_path / "new").iterdir()) == []
    with pytest.raises(UserError, match="no earlier backup"):
        back_up(fleet.home, archive)


def test_a_noisy_site_pushes_out_only_its_own_ended_alerts(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "ALERTS_PER_SITE", 40)
    with closing(records.Records(tmp_path / RECORDS)) as store:
        store.add_alerts([AlertReport.of("quiet", alert(end=2e9)), AlertReport.of("noisy", alert())])
        for number in range(1, 20):
            store.add_alerts(AlertReport.of("noisy", alert(10 * number + i, end=2e9)) for i in range(10))
        assert len(store.alerts(site="noisy")) == 40
        assert len(store.alerts(site="quiet")) == len(store.alerts(only_open=True)) == 1
