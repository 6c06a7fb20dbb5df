"""Which devices share a detector: those of one class in the roster, or those with the same channels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gridagent.core.models.score_summary import threshold_task
from gridagent.core.protocol.roster import DeviceClass, Roster
from gridagent.core.protocol.sums.training import anomaly_task
from gridagent.detection.layout import Layout, Signal
from gridagent.modbus.spec import Device
from gridagent.store.series import Origin, Series


@dataclass(frozen=True)
class Seat:
    """A device in a group. `columns` picks the layout from a poll, with -1 for a channel that it lacks.

    The channels that a class leaves out take a second, `spare` seat, so that none goes unwatched.
    """

    device: str
    layout: Layout
    columns: tuple[int, ...]
    origins: tuple[Origin, ...] = ()
    spare: bool = False

    @property
    def series(self) -> Series:
        return Series(self.device, self.layout.names, self.layout.interval, self.origins)


@dataclass(frozen=True)
class Group:
    """`key` names the stored model. With no `device_class` it trains alone."""

    key: str
    device_class: str | None
    layout: Layout
    seats: tuple[Seat, ...]

    @property
    def task(self) -> str | None:
        return self.device_class and anomaly_task(self.device_class)

    @property
    def threshold_task(self) -> str | None:
        return self.device_class and threshold_task(self.device_class)


def plan_groups(devices: Sequence[Device], roster: Roster | None) -> tuple[list[Group], list[str]]:
    """The groups, and a line for each device that names a class which it does not fit."""
    classes: dict[DeviceClass, list[Device]] = {}
    alone: list[Seat] = []
    misfits = []
    for device in devices:
        taken: set[str] = set()
        if roster and device.device_class:
            wanted = roster.device_class(device.device_class)
            if misfit := _misfit(device, wanted, roster):
                misfits.append(f"{device.name} trains alone: {misfit}")
            elif wanted:
                classes.setdefault(wanted, []).append(device)
                taken = {channel.name for channel in wanted.channels}
        if columns := tuple(i for i, channel in enumerate(device.channels) if channel.name not in taken):
            layout = Layout.of((device.channels[i] for i in columns), device.interval)
            alone.append(Seat(device.name, layout, columns, _origins(device, columns), spare=bool(taken)))
    fleet = roster.authority if roster else b""
    return [_class_group(*item, fleet) for item in classes.items()] + _local_groups(alone), misfits


def _misfit(device: Device, wanted: DeviceClass | None, roster: Roster) -> str | None:
    if wanted is None:
        names = ", ".join(known.name for known in roster.classes) or "none"
        return f"the fleet has no class {device.device_class}; set `class` to one that it has ({names})"
    if device.interval != wanted.interval:
        return f"class {wanted.name} is sampled every {wanted.interval:g} s; set `interval` to that"
    units = {channel.name: channel.unit for channel in wanted.channels}
    shared = [channel for channel in device.channels if channel.name in units]
    if not shared:
        return f"it has no channel of class {wanted.name}; name its channels from: {', '.join(units)}"
    for channel in shared:
        if channel.unit and units[channel.name] not in ("", channel.unit):
            return (
                f"class {wanted.name} has {channel.name} in {units[channel.name]}; set its `scale` and `unit`"
            )
    return None


def _class_group(wanted: DeviceClass, devices: list[Device], fleet: bytes) -> Group:
    counters = {channel.name for device in devices for channel in device.channels if channel.counter}
    signals = tuple(Signal(c.name, c.unit, counter=c.name in counters) for c in wanted.channels)
    seats = []
    for device in devices:
        index = {channel.name: i for i, channel in enumerate(device.channels)}
        columns = tuple(index.get(signal.name, -1) for signal in signals)
        own = tuple(
            signal if i < 0 else replace(signal, unit=signal.unit or c.unit, min=c.min, max=c.max)
            for signal, i in zip(signals, columns, strict=True)
            for c in [device.channels[i]]
        )
        seats.append(Seat(device.name, Layout(own, wanted.interval), columns, _origins(device, columns)))
    layout = Layout(signals, wanted.interval)
    return Group(_key(layout, wanted.name, fleet), wanted.name, layout, tuple(seats))


def _origins(device: Device, columns: tuple[int, ...]) -> tuple[Origin, ...]:
    return tuple(Origin() if i < 0 else Origin.of(device.channels[i]) for i in columns)


def _local_groups(seats: list[Seat]) -> list[Group]:
    by_key: dict[str, list[Seat]] = {}
    for seat in seats:
        by_key.setdefault(_key(seat.layout, "local"), []).append(seat)
    return [Group(key, None, sharing[0].layout, tuple(sharing)) for key, sharing in by_key.items()]


def _key(layout: Layout, name: str, fleet: bytes = b"") -> str:
    """Limits are left out: editing one must not cost the model."""
    shape = [(signal.name, signal.unit, signal.counter) for signal in layout.signals], float(layout.interval)
    return f"{name}-{hashlib.sha256(fleet + repr(shape).encode()).hexdigest()[:12]}"
