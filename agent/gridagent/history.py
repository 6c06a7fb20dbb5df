"""History into and out of a site's store."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridagent.config import Config
from gridagent.core.errors import UserError
from gridagent.core.host.files import make_folder
from gridagent.core.tables.table import Table
from gridagent.core.times import iso
from gridagent.modbus.spec import Device
from gridagent.store.readings import FILE, Block, Floats, Readings
from gridagent.store.series import Origin, Series

# Each transaction is short, so that a running daemon's writes get their turn.
_ROWS_AT_ONCE = 50_000


def describe(table: Table) -> dict[str, Any]:
    times = table.times
    return {
        "rows": len(table),
        "channels": table.channels,
        "start": None if times is None else iso(times[0]),
        "end": None if times is None else iso(times[-1]),
        "interval": table.interval,
        "units": dict(table.units),
        "missing": dict(zip(table.channels, np.isnan(table.values).sum(axis=0).tolist(), strict=True)),
        "other_columns": list(table.labels),
        "notes": list(table.notes),
    }


def import_table(table: Table, config: Config, device: Device, renames: Mapping[str, str]) -> dict[str, Any]:
    """Adds the readings that the device does not have yet, so importing twice changes nothing."""
    if table.times is None:
        raise UserError(f"{table.source} has no times; name their column with --time-column")
    columns = match_channels(table, device, renames)
    notes = list(table.notes)
    if unused := [name for name in table.channels if name not in columns.values()]:
        notes.append(f"Left out, as {device.name} has no such channel (see --map): {', '.join(unused)}.")
    if lacking := [channel.name for channel in device.channels if channel.name not in columns]:
        notes.append(f"No column gives {', '.join(lacking)}.")
    times, values = table.times.copy(), table.select(list(columns.values())).values
    fresh = np.isfinite(values)
    rows = np.flatnonzero(fresh.any(axis=1))
    origins = tuple(Origin(channel.unit) for channel in device.channels if channel.name in columns)
    series = Series(device.name, tuple(columns), table.interval or device.interval, origins)
    paces = (
        f"The rows are {series.interval:g} s apart and {device.name} is polled every {device.interval:g} s"
    )
    if series.interval < device.interval / 2:
        rows = rows[np.unique(times[rows] // device.interval, return_index=True)[1]]
        series = series._replace(interval=device.interval)
        notes.append(f"{paces}, so one row in each {device.interval:g} s is taken.")
    elif not series.paced_like(device.interval):
        notes.append(f"{paces}, so they are kept for export but do not shorten the warm-up.")
    with closing(Readings(make_folder(config.data_dir))) as store:
        _strike_stored(store, series, times, fresh)
        new = rows[fresh[rows].any(axis=1)]
        wanted = np.logical_or.reduce(fresh[new], axis=0)
        series = series._replace(
            channels=tuple(compress(series.channels, wanted)), origins=tuple(compress(origins, wanted))
        )
        size = 8 * len(new) * (1 + len(series.channels))
        if size and size + store.used_bytes() > config.storage.max_mib << 20:
            raise UserError(
                f"{table.source} needs up to {size / 2**20:.1f} MiB, which would take the store past its "
                f"{config.storage.max_mib} MiB; raise [storage] max_mib, or import a shorter span"
            )
        for at in range(0, len(new), _ROWS_AT_ONCE):
            chosen = new[at : at + _ROWS_AT_ONCE]
            readings = np.where(fresh[chosen], values[chosen], np.nan)
            store.append([Block(series, times[chosen], readings[:, wanted])])
    counts = {"stored": len(new), "already_there": len(rows) - len(new)}
    return describe(table) | {"notes": notes, "device": device.name} | counts


def _strike_stored(store: Readings, series: Series, times: Floats, fresh: NDArray[np.bool_]) -> None:
    """Clears `fresh` where the store has the reading, and gives such rows the store's own `times`.

    An export is precise to a microsecond, so times are compared at that.
    """
    micros, span = np.round(times * 1e6), (times[0] - 1, times[-1] + 1)
    for known, values in store.scan(series.device, series.channels, *span, series.origins):
        stamps = np.round(known * 1e6)
        rows = np.searchsorted(micros, stamps).clip(max=len(times) - 1)
        same = micros[rows] == stamps
        times[rows[same]] = known[same]
        fresh[rows[same]] &= ~np.isfinite(values[same])


def parse_pairs(pairs: Iterable[str]) -> dict[str, str]:
    """The channel for each column, from the values of `--map`."""
    renames = {}
    for pair in pairs:
        column, equals, channel = pair.rpartition("=")
        if not equals:
            raise UserError(f"--map {pair} pairs nothing; write it as COLUMN=CHANNEL")
        renames[column] = channel
    return renames


def match_channels(table: Table, device: Device, renames: Mapping[str, str]) -> dict[str, str]:
    """The file's column for each of the device's channels that has one."""

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    names = [channel.name for channel in device.channels]
    if unknown := [column for column in renames if column not in table.channels]:
        raise UserError(f"{table.source} has no channel {unknown[0]!r}; it has {', '.join(table.channels)}")
    if unknown := [name for name in renames.values() if name not in names]:
        raise UserError(f"{device.name} has no channel {unknown[0]!r}; it has {', '.join(names)}")
    columns = {}
    for channel in device.channels:
        free = [column for column in table.channels if column not in renames]
        found = (
            [column for column, name in renames.items() if name == channel.name]
            or [column for column in free if column == channel.name]
            or [column for column in free if column not in names and plain(column) == plain(channel.name)]
        )
        if len(found) > 1:
            raise UserError(
                f"{found[0]!r} and {found[1]!r} both stand for {channel.name}; choose one with --map"
            )
        if found:
            columns[channel.name] = found[0]
            unit = table.units.get(found[0], "")
            if plain(unit) and plain(channel.unit) and plain(unit) != plain(channel.unit):
                raise UserError(
                    f"{found[0]!r} is in {unit} and {device.name} reads {channel.name} in {channel.unit}; "
                    "convert the column, or leave it out with --ignore"
                )
    if not columns:
        raise UserError(
            f"no column of {table.source} ({', '.join(table.channels)}) is a channel of {device.name} "
            f"({', '.join(names)}); pair them with --map COLUMN=CHANNEL"
        )
    return columns


def stored_device(folder: Path, device: str | None) -> str:
    """Devices that have left the config can still be exported."""
    if not (folder / FILE).exists():
        raise UserError(f"{folder} holds no readings yet; start the daemon, or use `gridagent import`")
    with closing(Readings(folder)) as store:
        known = sorted(store.added())
    if device in known or (device is None and len(known) == 1):
        return device or known[0]
    cause = f"there are no readings of {device!r}" if device else "name a device with --device"
    raise UserError(f"{cause}; the store has: {', '.join(known) or 'none'}")


def export_blocks(folder: Path, device: str, since: float, until: float) -> Iterator[dict[str, Floats]]:
    with closing(Readings(folder)) as store:
        channels = store.channels(device)
        yield {name: np.empty(0) for name in ("time", *channels)}
        for times, values in store.scan(device, channels, since, until):
            yield {"time": times} | dict(zip(channels, values.T, strict=True))
