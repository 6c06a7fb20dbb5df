"""A small meter whose readings are easy to reason about, and a detector for it."""

import functools

import numpy as np

from gridagent.detection.layout import History, Layout, Signal
from gridagent.detection.settings import DetectionSettings
from gridagent.detection.task import DetectorTask
from gridagent.detection.watch import Watch

START = 1_700_000_000.0
TRAINED = 1500
SETTINGS = DetectionSettings(warmup=100)
LAYOUT = Layout(
    (
        Signal("v1", "V", max=260.0),
        Signal("v2", "V"),
        Signal("load", "A"),
        Signal("pressure"),
        Signal("setpoint"),
        Signal("energy", "Wh", counter=True),
    ),
    1.0,
)
V1, V2, LOAD, PRESSURE, SETPOINT, ENERGY = range(6)


def meter(rows, seed=0):
    """Two voltages that wander together, a load that wanders, white noise, a constant and a counter."""
    noise = np.random.default_rng(seed).normal(size=(rows, 7)).T
    mains = 230 + 0.1 * np.cumsum(noise[0])
    columns = [
        mains + 0.05 * noise[1],
        mains + 0.05 * noise[2],
        100 + 0.3 * np.cumsum(noise[3]),
        5 + 0.1 * noise[4],
        np.full(rows, 12.5),
        np.cumsum(10 + 0.5 * noise[5]),
    ]
    return START + np.arange(rows), np.column_stack(columns)


def past():
    return History(*meter(TRAINED))


def future(rows=1000):
    times, values = meter(TRAINED + rows)
    return times[TRAINED:], values[TRAINED:]


@functools.cache
def weights():
    task = DetectorTask(LAYOUT, {"meter": past()}, SETTINGS)
    return task.train(task.architecture.initial(0), 3, 0)


def model_for(history, settings=SETTINGS):
    return DetectorTask(LAYOUT, {"meter": history}, settings).calibrated(weights())


def model(settings=SETTINGS):
    return _model(settings)


@functools.cache
def _model(settings):
    return model_for(past(), settings)


def watch(settings=SETTINGS, open_alerts=()):
    result = Watch("meter", LAYOUT, settings, open_alerts)
    result.set_model(model(settings), past())
    return result


def episodes(alerts):
    """The last revision of each."""
    return list({alert.id: alert for alert in alerts}.values())


def only(alerts):
    (alert,) = episodes(alerts)
    return alert
