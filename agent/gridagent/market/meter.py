"""Keeps the site's net load by interval up to date, without reading its whole store each time."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from gridagent.core.energy.days import DAY, HOUR, Array
from gridagent.core.energy.power import mean_power
from gridagent.core.market.calls import Terms
from gridagent.market.accounts import Accounts
from gridagent.market.settings import Source
from gridagent.store.readings import Readings, Series

KEPT_DAYS = 400
_SLACK_ROWS = 8
_FLUSH_SECONDS = 10  # a reading is stored this long after its poll, at most


class _Progress(msgspec.Struct):
    """When the store was last read, and how many rows each source's device had added to it by then."""

    reading: bytes
    time: float
    added: list[int]


def catch_up(folder: Path, accounts: Accounts, sources: Sequence[Source], terms: Terms, gross: bool) -> None:
    """With `gross`, the sources meter the load itself, and PV is yet to be taken off."""
    now, before = time.time(), accounts.recall("progress", _Progress)
    end = terms.start_of(now)
    reading = msgspec.msgpack.encode((sources, gross, terms.interval, end % terms.interval))
    with closing(Readings(folder)) as store:
        counts = store.added()
        added = [sum(counts.get(source.device, {}).values()) for source in sources]
        # More rows than polling explains are imported history, which may lie anywhere.
        polled = (
            before is not None
            and before.reading == reading
            and 0 <= now - before.time < DAY
            and all(
                0 <= new - old <= (now - before.time + _FLUSH_SECONDS) / source.interval + _SLACK_ROWS
                for new, old, source in zip(added, before.added, sources, strict=True)
            )
        )
        since = terms.start_of(before.time - HOUR) if before and polled else end - KEPT_DAYS * DAY
        edges = np.arange(since, end + 1, terms.interval, dtype=np.float64)
        net, pv = np.zeros(len(edges) - 1), np.full(len(edges) - 1, np.nan)
        for source in sources:
            blocks = _blocks(store, source, since - HOUR, now, recent=polled)
            power = source.factor * mean_power(blocks, edges, counter=source.counter)
            if source.is_pv:
                pv = np.abs(power)  # meters differ in which way they count it
            else:
                net += power
    if gross and any(source.is_pv for source in sources):
        net -= pv
    holds = before is not None and _meaning(before.reading) == _meaning(reading)
    accounts.store_power(edges[:-1], net, pv, forget_before=end - KEPT_DAYS * DAY if holds else math.inf)
    accounts.keep("progress", _Progress(reading, now, added))


def _meaning(reading: bytes) -> object:
    """What the stored net load depends on. How often the meter is polled is no part of that."""
    sources, *terms = msgspec.msgpack.decode(reading, type=tuple[list[Source], bool, int, float])
    return [source._replace(interval=0) for source in sources], terms


def _blocks(
    store: Readings, source: Source, since: float, now: float, recent: bool
) -> Iterable[tuple[Array, Array]]:
    series = Series(source.device, (source.channel,), source.interval)
    rows = math.ceil((now - since) / source.interval) + _SLACK_ROWS
    blocks = (
        [store.newest(series, rows)] if recent else store.scan(source.device, series.channels, since, now)
    )
    return ((times, values[:, 0]) for times, values in blocks)
