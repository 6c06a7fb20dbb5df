"""The readings of a site's devices, in blocks that are only ever appended, which is kind to flash.

Rows of one device and time are read as one row, so a history can be imported a few channels at a time.

A block's age is counted in the daemon's running time since it was stored, so that neither a jump of the clock
nor the import of old history makes retention delete too much.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridagent.core.host.database import open_database, transaction
from gridagent.store.series import Origin, Series, pair, parse, spell

__all__ = ["FILE", "Block", "Floats", "Readings", "Series"]

Floats = NDArray[np.float64]

FILE = "readings.db"
BLOCK_ROWS = 2048
# Readings dated further ahead than any time zone were taken under a wrong clock.
FUTURE_SECONDS = 86400
# A commit rewrites whole pages of the table, its index and the counts, and there is one every few seconds.
PAGE_BYTES = 512

_FORMATS = [
    """
    CREATE TABLE series (
        id INTEGER PRIMARY KEY, device TEXT NOT NULL, channels TEXT NOT NULL, interval REAL NOT NULL,
        added INTEGER NOT NULL, UNIQUE (device, channels, interval));
    CREATE TABLE blocks (
        id INTEGER PRIMARY KEY, series INTEGER NOT NULL, stored REAL NOT NULL, first REAL NOT NULL,
        last REAL NOT NULL, count INTEGER NOT NULL, times BLOB NOT NULL, readings BLOB NOT NULL);
    CREATE INDEX blocks_by_time ON blocks (first, series, last, count)
    """,
    """
    CREATE TABLE counts (series INTEGER PRIMARY KEY, added INTEGER NOT NULL);
    INSERT INTO counts SELECT id, added FROM series;
    ALTER TABLE series RENAME TO old_series;
    CREATE TABLE series (
        id INTEGER PRIMARY KEY, device TEXT NOT NULL, channels TEXT NOT NULL, interval REAL NOT NULL,
        origins TEXT NOT NULL, UNIQUE (device, channels, interval, origins));
    INSERT INTO series SELECT id, device, channels, interval, '[]' FROM old_series;
    DROP TABLE old_series
    """,
]


class Block(NamedTuple):
    series: Series
    times: Floats
    values: Floats


class _Part(NamedTuple):
    """Stored rows, and which of the wanted columns their values are."""

    times: Floats
    values: Floats
    columns: tuple[int, ...]


class Readings:
    def __init__(self, folder: Path) -> None:
        self._db = open_database(folder / FILE, _FORMATS, PAGE_BYTES)
        newest = self._db.execute("SELECT stored FROM blocks ORDER BY id DESC LIMIT 1").fetchone()
        self._epoch: float = (newest[0] if newest else 0.0) - time.monotonic()

    def close(self) -> None:
        self._db.close()

    def append(self, blocks: Iterable[Block]) -> None:
        stored = self._epoch + time.monotonic()
        with transaction(self._db):
            for block in blocks:
                series = self._id(block.series)
                self._db.execute(
                    "INSERT INTO counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET added = added + ?2",
                    (series, len(block.times)),
                )
                for at in range(0, len(block.times), BLOCK_ROWS):
                    times, values = block.times[at : at + BLOCK_ROWS], block.values[at : at + BLOCK_ROWS]
                    span = float(times.min()), float(times.max()), len(times)
                    self._db.execute(
                        "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                        (series, stored, *span, times.astype("<f8").tobytes(), _pack(values)),
                    )

    def added(self) -> dict[str, dict[Series, int]]:
        """By device, how many rows each of its series has ever stored."""
        added: dict[str, dict[Series, int]] = {}
        for _, *row, rows in self._db.execute(
            "SELECT series.*, added FROM series JOIN counts ON id = series"
        ):
            added.setdefault(row[0], {})[parse(*row)] = rows
        return added

    def channels(self, device: str) -> tuple[str, ...]:
        """Every channel that the device has ever had."""
        return tuple(dict.fromkeys(name for one in self._series(device).values() for name in one.channels))

    def scan(
        self,
        device: str,
        channels: Sequence[str],
        since: float = -np.inf,
        until: float = np.inf,
        origins: tuple[Origin, ...] = (),
    ) -> Iterator[tuple[Floats, Floats]]:
        """The rows with `since <= time < until`, in order of time, a few thousand at once."""
        pairs = {key: pair(one, tuple(channels), origins) for key, one in self._series(device).items()}
        found = self._db.execute(
            f"SELECT id, series, first, count FROM blocks WHERE {_before(pairs)} AND last >= ? "
            "ORDER BY first",
            (float(until), *pairs, float(since)),
        ).fetchall()
        held: list[_Part] = []
        rows = 0
        for index, (block, key, _, count) in enumerate(found):
            held += self._load(block, *pairs[key])
            rows += count
            last = index + 1 == len(found)
            if last or rows >= BLOCK_ROWS:
                # Blocks may overlap, so only the rows before the next block are known to be in place.
                times, values = _merged(held, len(channels))
                settled = np.searchsorted(times, until if last else found[index + 1][2])
                start = np.searchsorted(times, since)
                if start < settled:
                    yield times[start:settled], values[start:settled]
                held, rows = [_Part(times[settled:], values[settled:], tuple(range(len(channels))))], 0

    def newest(self, wanted: Series, rows: int) -> tuple[Floats, Floats]:
        """The last rows that a detector of `wanted` can learn from."""
        pairs = {
            key: pair(one, wanted.channels, wanted.origins)
            for key, one in self._series(wanted.device).items()
            if one.teaches(wanted)
        }
        found = self._db.execute(
            f"SELECT id, series, first, count FROM blocks WHERE {_before(pairs)} ORDER BY first DESC",
            (time.time() + FUTURE_SECONDS, *pairs),
        )
        shares = {key: np.bincount(pairs[key][1], minlength=len(wanted.channels)) for key in pairs}
        parts: list[_Part] = []
        read, enough_from = np.zeros(len(wanted.channels), np.intp), -np.inf
        for block, key, first, count in found:
            if first < enough_from:  # blocks that begin together may each hold other channels
                break
            parts += self._load(block, *pairs[key])
            read += count * shares[key]
            if read.max() >= rows:
                enough_from = first
        found.close()
        times, values = _merged(parts[::-1], len(wanted.channels))
        return times[-rows:], values[-rows:]

    def used_bytes(self) -> int:
        pages, free, size = (
            int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size

    def prune(self, max_age: float, max_bytes: int) -> None:
        """Deletes what was stored first. Freed pages are reused, so the file stops growing."""
        expired = self._epoch + time.monotonic() - max_age
        oldest = "SELECT id FROM blocks ORDER BY id LIMIT ?"
        while self._db.execute(
            f"DELETE FROM blocks WHERE id IN ({oldest}) AND stored < ?", (1024, expired)
        ).rowcount:
            pass
        while (excess := self.used_bytes() - max_bytes) > 0:
            sizes = self._db.execute(
                "SELECT id, length(times) + length(readings) FROM blocks ORDER BY id LIMIT 1024"
            ).fetchall()
            if not sizes:
                break
            enough = np.searchsorted(np.cumsum([size for _, size in sizes]), min(excess, 4 << 20))
            self._db.execute(
                "DELETE FROM blocks WHERE id <= ?", (sizes[min(int(enough), len(sizes) - 1)][0],)
            )

    def _id(self, series: Series) -> int:
        row = spell(series)
        query = "SELECT id FROM series WHERE (device, channels, interval, origins) = (?, ?, ?, ?)"
        found = self._db.execute(query, row).fetchone()
        found = (
            found
            or self._db.execute("INSERT INTO series VALUES (NULL, ?, ?, ?, ?) RETURNING id", row).fetchone()
        )
        return int(found[0])

    def _series(self, device: str) -> dict[int, Series]:
        found = self._db.execute("SELECT * FROM series WHERE device = ? ORDER BY id", (device,))
        return {key: parse(*row) for key, *row in found}

    def _load(self, block: int, picked: NDArray[np.bool_], columns: tuple[int, ...]) -> list[_Part]:
        """Nothing, if the block was pruned since we listed it."""
        parts = []
        for stamps, readings in self._db.execute("SELECT times, readings FROM blocks WHERE id = ?", (block,)):
            times = np.frombuffer(stamps, "<f8")
            width = len(readings) // (len(times) * len(picked))
            stored = np.frombuffer(readings, f"<f{width}").reshape(len(times), len(picked))
            parts.append(_Part(times, stored if len(columns) == len(picked) else stored[:, picked], columns))
        return parts


def _pack(values: Floats) -> bytes:
    """Four bytes a value where that loses nothing, as with most meters' floats; else eight."""
    with np.errstate(over="ignore"):
        narrow = values.astype("<f4")
    return (narrow if ((narrow == values) | (values != values)).all() else values.astype("<f8")).tobytes()


def _merged(parts: Sequence[_Part], width: int) -> tuple[Floats, Floats]:
    times = np.sort(np.concatenate([np.empty(0), *(part.times for part in parts)]))
    times = times[np.diff(times, prepend=np.nan) != 0]
    merged = np.full((len(times), width), np.nan)
    for columns, run in groupby(parts, lambda part: part.columns):
        stamps, values, _ = zip(*run, strict=True)
        rows = np.searchsorted(times, np.concatenate(stamps))
        for column, readings in zip(columns, np.concatenate(values).T, strict=True):
            present = ~np.isnan(readings)
            merged[rows[present], column] = readings[present]
    return times, merged


def _before(series: Iterable[int]) -> str:
    return f"first < ? AND series IN ({', '.join('?' for _ in series)})"
