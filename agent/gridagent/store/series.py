"""A series is a device with one list of channels, read in one way at one interval.

Editing any of that starts a new series, and reading lines the old ones up by name.
"""

import json
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridagent.modbus.channels import Channel


class Origin(NamedTuple):
    """What a channel's numbers mean. An imported one has no `register`, which says how it was polled."""

    unit: str = ""
    register: str = ""

    @classmethod
    def of(cls, c: Channel) -> "Origin":
        return cls(c.unit, f"{c.table} {c.address} {c.type} {c.byte_order} {c.bit} {c.scale} {c.offset}")

    def agrees(self, other: "Origin") -> bool:
        """What is not known is taken to agree."""
        if self.register and other.register:
            return self.register == other.register
        return self.unit == other.unit or not (self.unit and other.unit)


class Series(NamedTuple):
    device: str
    channels: tuple[str, ...]
    interval: float
    origins: tuple[Origin, ...] = ()  # of each channel, where they are known

    def paced_like(self, interval: float) -> bool:
        """Signals move differently at another pace."""
        return 0.5 <= self.interval / interval <= 2

    def teaches(self, wanted: "Series") -> tuple[int, ...]:
        """The columns of `wanted` that its detector can learn from this series of its device."""
        return pair(self, wanted.channels, wanted.origins)[1] if self.paced_like(wanted.interval) else ()


def spell(series: Series) -> tuple[str, str, float, str]:
    """As it is stored."""
    return series.device, json.dumps(series.channels), series.interval, json.dumps(series.origins)


def parse(device: str, channels: str, interval: float, origins: str) -> Series:
    return Series(device, _names(channels), interval, _origins(origins))


@cache
def _names(channels: str) -> tuple[str, ...]:
    return tuple(json.loads(channels))


@cache
def _origins(origins: str) -> tuple[Origin, ...]:
    return tuple(Origin(*origin) for origin in json.loads(origins))


@cache
def pair(
    stored: Series, channels: tuple[str, ...], origins: tuple[Origin, ...]
) -> tuple[NDArray[np.bool_], tuple[int, ...]]:
    """Which stored channels are among `channels` and mean the same there, and their places in it."""
    places = {name: place for place, name in enumerate(channels)}
    picked = [
        name in places
        and (not (origins and stored.origins) or stored.origins[i].agrees(origins[places[name]]))
        for i, name in enumerate(stored.channels)
    ]
    return np.array(picked), tuple(places[name] for name in compress(stored.channels, picked))
