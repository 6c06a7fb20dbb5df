"""One box, no fleet: real daemon, real sockets."""

import json
import os
import socket
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import psutil
import pytest

from gridagent.core.tables.writer import write_csv
from gridlab.simulation.feeder import simulate
from gridlab.simulation.rtu import Playback, serve_rtu
from support.ports import free_port
from support.site import Site, device
from support.waiting import wait_for

LIMITED = {"voltage": {"unit": "V", "min": 207, "max": 253}, "current": {"unit": "A"}}
NO_MODEL = {"warmup": 100_000}


def steady():
    return Playback([[230.0, 12.5], [230.5, 12.0]])


def test_it_trains_alone_on_imported_history_alerts_and_keeps_the_model_over_a_restart(tmp_path, cli):
    feeder = simulate(1, 4000)
    channels = {name: {"unit": feeder.units.get(name, "")} for name in feeder.channels}
    columns = dict(zip(feeder.channels, feeder.values[:2000].T, strict=True))
    write_csv(tmp_path / "past.csv", {"time": 1.7e9 + 0.05 * np.arange(2000)} | columns)
    rtu = Playback(feeder.values[2000:])
    with serve_rtu(rtu) as port, Site(tmp_path, device=[device("feeder", port, channels, 0.05)]) as site:
        assert cli("import", "past.csv", "--json").json()["stored"] == 2000
        site.start()
        site.until(lambda status: status["devices"][0]["detector"] == "scoring")
        assert "torch" not in Path(f"/proc/{site.process.pid}/maps").read_text()
        children = psutil.Process(site.process.pid).children()
        assert all(child.nice() > os.nice(0) or os.nice(0) == 19 for child in children)
        site.stop()
        assert not any(child.is_running() for child in children)

        site.start()
        site.until(lambda status: status["devices"][0]["polls"] > 30)
        assert site.status()["devices"][0]["detector"] == "scoring"
        rtu.offset[1] = 40
        alert = wait_for(
            lambda: [a for a in site.alerts(kind="anomaly") if feeder.channels[1] in a.channels],
            what=site.log,
        )[0]
        assert alert.device == "feeder"
        assert site.log.count("training the detector") == 1
        assert alert.id in site.log


def test_limits_and_silence_alert_at_once_and_polling_resumes_unaided(tmp_path, cli):
    port, rtu = free_port(), steady()
    with Site(tmp_path, device=[device("meter", port, LIMITED)], detection=NO_MODEL) as site:
        site.start()
        site.until(lambda status: [alert["kind"] for alert in status["alerts"]] == ["silent"])
        shown = cli("status", code=1).stdout
        assert "meter is down" in shown
        assert "warming up, 0%" in shown
        assert site.log.count("refused") == 1

        with serve_rtu(rtu, port):
            site.until(lambda status: status["healthy"] and not status["alerts"])
            assert cli("status", "--json").json()["devices"][0]["state"] == "up"
            rtu.offset[0] = 30
            (alert,) = site.until(lambda status: status["alerts"])
            assert (alert["kind"], alert["channels"]) == ("limit", ["voltage"])
            shown = cli("status", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
            assert alert["id"] in shown.stdout
            assert [name for name in ("typer", "msgspec", "numpy") if name in shown.stderr] == ["typer"]

            site.kill()
            down = cli("status", "--json", code=1).json()
            assert not down["running"]
            assert [active["id"] for active in down["alerts"]] == [alert["id"]]

            rtu.offset[0] = 0
            site.start()
            site.until(lambda status: not status["alerts"])
            assert [(a.id, a.revision) for a in site.alerts(kind="limit")] == [(alert["id"], 2)]


def test_a_reload_takes_a_good_config_and_leaves_a_bad_one(tmp_path):
    rtu = steady()
    rtu.offset[0] = 30
    with (
        serve_rtu(rtu) as port,
        Site(tmp_path, device=[device("old", port, LIMITED)], detection=NO_MODEL) as site,
    ):
        site.start()
        site.until(lambda status: status["alerts"])
        site.configure(storage={"max_dayz": 3})
        site.reload()
        (problem,) = site.until(lambda status: status["problems"])
        assert "did you mean `max_days`" in problem["detail"]
        polls = rtu.polls
        wait_for(lambda: rtu.polls > polls + 3)

        site.configure(storage={}, device=[device("new", port, {"voltage": {}})])
        site.reload()
        site.until(
            lambda s: s["healthy"] and [(d["name"], d["state"]) for d in s["devices"]] == [("new", "up")]
        )
        assert site.alerts(device="old")[0].end is not None


def test_systemd_hears_ready_watchdog_reloading_and_stopping_and_every_poll_is_stored(tmp_path, cli):
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        serve_rtu(rtu := steady()) as port,
        Site(tmp_path, device=[device("meter", port, LIMITED)], detection=NO_MODEL) as site,
    ):
        systemd.bind(f"\0gridagent-test-{port}")
        systemd.settimeout(60)

        def hear(word):
            wait_for(lambda: word in systemd.recv(4096).decode())

        site.start(env=os.environ | {"NOTIFY_SOCKET": f"@gridagent-test-{port}"})
        hear("READY=1")
        hear("WATCHDOG=1")
        assert "another daemon" in cli("run", code=2).stderr
        site.reload()
        hear("RELOADING=1")
        hear("READY=1")
        site.stop()
        hear("STOPPING=1")
    lines = cli("export").stdout.splitlines()
    assert lines[0] == "time,voltage,current"
    assert lines[1].endswith("Z,230.0,12.5")
    assert rtu.polls - 1 <= len(lines) - 1 <= rtu.polls  # the last reply may have been on its way


def test_metrics_and_health_are_served_on_loopback(tmp_path):
    web = free_port()
    with Site(tmp_path, metrics={"port": web}, detection=NO_MODEL) as site:
        with serve_rtu(steady()) as port:
            site.configure(device=[device('say "hi"', port, LIMITED)])
            site.start()
            site.until(lambda status: status["devices"][0]["state"] == "up")
            page = urllib.request.urlopen(f"http://127.0.0.1:{web}/metrics").read().decode()
            assert r'gridagent_device_up{device="say \"hi\""} 1.0' in page
            assert json.load(urllib.request.urlopen(f"http://127.0.0.1:{web}/health"))["healthy"]
        site.until(lambda status: not status["healthy"])
        with pytest.raises(urllib.error.HTTPError, match="503"):
            urllib.request.urlopen(f"http://127.0.0.1:{web}/health")
        listening = [
            c.laddr for c in psutil.Process(site.process.pid).net_connections() if c.status == "LISTEN"
        ]
        assert listening == [("127.0.0.1", web)]


def test_damaged_databases_are_set_aside_and_the_site_carries_on(tmp_path, cli):
    rtu = steady()
    rtu.offset[0] = 30
    with (
        serve_rtu(rtu) as port,
        Site(tmp_path, device=[device("m", port, LIMITED)], detection=NO_MODEL) as site,
    ):
        site.data.mkdir()
        for name in ("readings.db", "alerts.db"):
            (site.data / name).write_bytes(b"scribble" * 1000)
        site.start()
        site.until(lambda status: status["alerts"])
        assert cli("status", code=1).stdout.count("a database was damaged") == 2
        assert [path.read_bytes()[:8] for path in site.data.glob("damaged-*.db")] == [b"scribble"] * 2


def test_a_shelved_device_is_recorded_and_alerts_can_be_acknowledged(tmp_path, cli):
    rtu = steady()
    rtu.offset[0] = 30
    with (
        serve_rtu(rtu) as port,
        Site(tmp_path, device=[device("m", port, LIMITED)], detection=NO_MODEL) as site,
    ):
        assert "name one of: m" in cli("alerts", "shelve", "x", code=2).stderr
        cli("alerts", "shelve", "m", "--for", "2h", "--reason", "[b]oil")
        site.start()
        (alert,) = site.until(lambda status: status["alerts"])
        assert alert["shelved"]
        assert "([b]oil)" in cli("status").stdout
        cli("alerts", "unshelve", "m")
        site.until(lambda status: not status["alerts"][0]["shelved"])
        cli("alerts", "ack", alert["id"][:4])
        assert cli("alerts", "--unacknowledged", "--json").json() == []
        assert "active, acknowledged" in cli("alerts", "--kind", "limit", "--since", "1h").stdout
        assert "name one of: m" in cli("alerts", "--device", "n", code=2).stderr
        assert cli("alerts", "--device", "m", "--kind", "silent").stdout == "No alerts.\n"
