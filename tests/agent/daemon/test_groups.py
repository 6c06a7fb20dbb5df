import numpy as np
import pytest

from gridagent.config import Config
from gridagent.core import settings
from gridagent.core.protocol.roster import ClassChannel, DeviceClass, Roster
from gridagent.daemon.detector import Post
from gridagent.daemon.groups import plan_groups
from gridagent.daemon.refresh import why_refresh
from gridagent.store.models import Refresh
from support.site import device

FEEDER = DeviceClass("feeder", (ClassChannel("volts", "V"), ClassChannel("amps", "A")), 1.0)
ROSTER = Roster(fleet="f", serial=1, authority=bytes(32), modulus=b"", classes=(FEEDER,))
IN_CLASS = {"class": "feeder"}


def config(*devices):
    return settings.convert({"site": "s", "device": list(devices)}, Config)


def test_like_devices_share_a_model_whatever_their_limits():
    site = config(device("a", 1, {"x": {"max": 3}}), device("b", 2, {"x": {}}), device("c", 3, {"y": {}}))
    groups, _ = plan_groups(site.devices, None)
    assert [[seat.device for seat in group.seats] for group in groups] == [["a", "b"], ["c"]]


def test_channels_outside_the_class_are_still_watched_and_silence_alerts_once():
    site = config(device("a", 1, {"oil": {"max": 90}, "amps": {"max": 100}}, 1.0, **IN_CLASS))
    shared, own = plan_groups(site.devices, ROSTER)[0]
    assert (shared.task, shared.seats[0].columns, own.task) == ("anomaly.feeder", (-1, 1), None)

    posts = [Post(group.seats[0], site, ()) for group in (shared, own)]
    polls = np.array([[95.0, 120.0], *[[np.nan, np.nan]] * 5])
    alerts = [(a.kind, a.channels) for post in posts for a in post.feed(np.arange(6.0), polls)]
    assert sorted(alerts) == [("limit", ("amps",)), ("limit", ("oil",)), ("silent", ())]


@pytest.mark.parametrize(
    ("entry", "mend"),
    [
        (device("a", 1, {"volts": {}}, 5.0, **IN_CLASS), "set `interval`"),
        (device("a", 1, {"volts": {"unit": "kV"}}, 1.0, **IN_CLASS), "volts in V"),
        (device("a", 1, {"oil": {}}, 1.0, **IN_CLASS), "volts, amps"),
        (device("a", 1, {"volts": {}}, 1.0, **{"class": "feedr"}), "(feeder)"),
    ],
)
def test_a_device_that_does_not_fit_its_class_trains_alone_and_says_why(entry, mend):
    (group,), (misfit,) = plan_groups(config(entry).devices, ROSTER)
    assert group.task is None
    assert mend in misfit


@pytest.mark.parametrize(
    ("now", "last", "due"),
    [
        (Refresh(0, {"a": 599}, 3), None, False),
        (Refresh(0, {"a": 600}, None), None, True),
        (Refresh(9, {"a": 1199}, 3), Refresh(0, {"a": 600}, 3), False),
        (Refresh(9, {"a": 1200}, 3), Refresh(0, {"a": 600}, 3), True),
        (Refresh(9, {"a": 601}, 4), Refresh(0, {"a": 600}, 3), True),
        (Refresh(9, {"a": 601, "new": 600}, 3), Refresh(0, {"a": 600, "new": 599}, 3), True),
        (Refresh(9, {"a": 9599}, 3, {"a": 599}), Refresh(0, {"a": 9000}, 3, {"a": 0}), False),
        (Refresh(9, {"a": 9600}, 3, {"a": 600}), Refresh(0, {"a": 9000}, 3, {"a": 0}), True),
        (Refresh(9, {"a": 9600}, 3, {"a": 600}), Refresh(0, {"a": 9000}, 3), True),
        (Refresh(9, {"a": 9999}, 3, {"a": 999}), Refresh(0, {"a": 9600}, 3, {"a": 600}), False),
        (Refresh(1e5, {"a": 601}, 3), Refresh(0, {"a": 600}, 3), True),
        (Refresh(1e5, {"a": 600}, 3), Refresh(0, {"a": 600}, 3), False),
        (Refresh(0, {"a": 601}, 3), Refresh(1e9, {"a": 600}, 3), True),
    ],
)
def test_training_follows_new_data_new_models_and_the_schedule(now, last, due):
    assert bool(why_refresh(now, last, {"a"}, config())) == due
