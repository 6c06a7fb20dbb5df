"""A detector over restarts and edits of its device. Jobs run in the test's own process, one at a time."""

import time
from concurrent.futures import Future
from contextlib import closing
from types import SimpleNamespace

import numpy as np

from gridagent.config import Config
from gridagent.core import settings
from gridagent.daemon.detector import Detector
from gridagent.daemon.groups import plan_groups
from gridagent.store.readings import Block, Readings
from support.site import device


class Meter:
    """The daemon's detector of one device, as it starts on `folder` with these channels."""

    def __init__(self, folder, open_alerts=(), **channels):
        document = {"site": "s", "data_dir": ".", "device": [device("m", 1, channels, 1.0)]}
        config = settings.convert(document | {"detection": {"warmup": 200}}, Config, folder)
        (group,), _ = plan_groups(config.devices, None)
        self._folder, self._recorder = folder, SimpleNamespace(added={})
        self.detector = Detector(group, config, open_alerts, self._recorder, self, lambda call: call())
        (self.post,) = self.detector.posts

    def submit(self, function, *arguments):
        job = Future()
        job.set_result(function(*arguments))
        return job

    def poll(self, start, rows, levels, train=True):
        """Returns the channels that alert. `levels` are for all rows, or for each."""
        times = np.arange(start, start + rows, dtype=float)
        values = levels * np.random.default_rng(start).normal(1, 0.005, (rows, np.shape(levels)[-1]))
        alerts = self.post.feed(times, values)
        with closing(Readings(self._folder)) as store:
            store.append([Block(self.post.seat.series, times, values)])
            self._recorder.added = store.added()
        if train:
            self.detector.tick(None)
            self.post.take_model()
        return {channel for alert in alerts for channel in alert.channels}


def test_an_added_channel_is_watched_once_it_has_warmed_up(tmp_path):
    Meter(tmp_path, amps={}).poll(0, 1000, [10])
    meter = Meter(tmp_path, amps={}, oil={})
    meter.poll(1000, 10, [10, 60])
    assert meter.post.watch.scoring
    assert meter.detector.rows(meter.post.seat) == {"amps": 1010, "oil": 10}
    assert meter.poll(1010, 200, [10, 60]) == set()
    assert meter.poll(1210, 5, [10, 90]) == {"oil"}


def test_a_mended_scale_raises_no_alert_and_blinds_no_channel(tmp_path):
    Meter(tmp_path, volts={"unit": "V"}, amps={}).poll(0, 1000, [23_000, 10])
    assert Meter(tmp_path, volts={"unit": "V", "max": 1e5}, amps={}).post.watch.scoring
    meter = Meter(tmp_path, volts={"unit": "V", "scale": 0.01}, amps={})
    assert meter.poll(1000, 10, [230, 10]) == set()
    assert meter.post.watch.scoring
    assert meter.poll(1010, 200, [230, 10]) == set()
    assert meter.poll(1210, 5, [250, 10]) == {"volts"}


def test_an_anomaly_that_spans_a_restart_ends_with_its_cause(tmp_path):
    now = int(time.time())
    meter = Meter(tmp_path, volts={})
    meter.poll(now - 7000, 1000, [230])
    assert meter.poll(now - 6000, 5000, np.linspace([230], [245], 5000), train=False) == set()
    assert meter.poll(now - 1000, 1000, [270], train=False) == {"volts"}
    meter = Meter(tmp_path, meter.post.watch.active, volts={})
    meter.poll(now, 100, [270], train=False)
    assert meter.post.watch.active
    meter.poll(now + 100, 100, [245], train=False)
    assert not meter.post.watch.active
