"""What a site stored with gridagent 0.1.0 must open whole.

The archive is the folder of a daemon that imported and polled a simulated feeder, trained, and was stopped
with two alerts open. `export.csv` and `alerts.json` are what that version's commands printed of it.
"""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np

from gridlab.simulation.rtu import Playback, serve_rtu
from support.site import Site


def test_its_readings_alerts_shelf_and_detector_carry_on(tmp_path, cli):
    shutil.unpack_archive(Path(__file__).with_name("site-0.1.0.zip"), tmp_path)
    export, alerts = (tmp_path / "export.csv").read_text(), json.loads((tmp_path / "alerts.json").read_text())
    assert cli("export").stdout == export
    assert cli("alerts", "--json").json() == alerts

    (feeder,) = tomllib.loads((tmp_path / "gridagent.toml").read_text())["device"]
    healthy = np.loadtxt(export.splitlines()[1:701], delimiter=",", usecols=(1, 2, 3))
    rtu = Playback(healthy[::-1])
    with serve_rtu(rtu) as port, Site(tmp_path, device=[feeder | {"port": port}]) as site:
        (device,) = site.start()["devices"]
        assert (device["detector"], bool(device["shelved_until"])) == ("scoring", True)
        site.until(lambda status: status["devices"][0]["polls"] > 20 and not status["alerts"])
        rtu.offset[1] = 200
        site.until(lambda status: any("current_l1" in alert["channels"] for alert in status["alerts"]))
        site.stop()
    assert {alert["id"] for alert in alerts} < {alert.id for alert in site.alerts()}
    assert set(export.splitlines()) < set(cli("export").stdout.splitlines())
