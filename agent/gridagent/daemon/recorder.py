"""Writes readings in batches from its own thread, so that a slow or full disk never delays an alert."""

import logging
import shutil
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridagent.config import StorageSettings
from gridagent.core.host.database import is_damage
from gridagent.store.damage import open_or_renew, renew
from gridagent.store.readings import FILE, Block, Readings, Series

log = logging.getLogger(__name__)

FLUSH_SECONDS = 4.0
FLUSH_ROWS = 32  # a device; fast devices are written sooner, as such blocks are efficient already
PRUNE_SECONDS = 60.0
RESERVE_BYTES = 64 << 20  # of the disk, left to alerts and models
MAX_HELD_BYTES = 8 << 20  # of readings that the disk refuses


class Recorder:
    def __init__(self, folder: Path, settings: StorageSettings) -> None:
        self.settings = settings
        self.problem: str | None = None
        self.dropped = 0
        self.damaged = False
        """Set by a reader that met damage, which the writer might never touch."""
        self._folder = folder
        self._store = open_or_renew(Readings, folder / FILE)
        self.added: dict[str, dict[Series, int]] = {}
        self._incoming: deque[tuple[Series, float, Sequence[float]]] = deque()
        self._held: list[Block] = []
        self._due = threading.Event()
        self._closed = False
        self._flush(prune=False)
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def add(self, series: Series, at: float, values: Sequence[float]) -> None:
        self._incoming.append((series, at, values))
        if len(self._incoming) >= FLUSH_ROWS * (1 + len(self.added)):
            self._due.set()

    def close(self) -> None:
        self._closed = True
        self._due.set()
        self._thread.join()
        self._flush(prune=False)
        self._store.close()

    def _run(self) -> None:
        began = next_prune = time.monotonic()
        while True:
            self._due.wait(began + FLUSH_SECONDS - time.monotonic())
            self._due.clear()
            if self._closed:
                return
            began = time.monotonic()
            if prune := began >= next_prune or self.problem is not None:
                next_prune = began + PRUNE_SECONDS
            self._flush(prune)

    def _flush(self, prune: bool) -> None:
        self._held += self._gather()
        try:
            if self.damaged:
                self._store.close()
                self._store, self.damaged = renew(Readings, self._folder / FILE), False
            problem = self._prune() if prune else None
            if self._held:
                self._store.append(self._held)
                self._held = []
            self.added = self._store.added()
        except (sqlite3.Error, OSError) as error:
            self.damaged |= is_damage(error)
            problem = f"readings cannot be stored ({error}); free some space in {self._folder}"
            self._let_go()
        if problem != self.problem and not self.damaged:
            log.log(logging.ERROR if problem else logging.INFO, problem or "readings are being stored again")
            self.problem = problem

    def _gather(self) -> list[Block]:
        rows: dict[Series, list[tuple[float, Sequence[float]]]] = {}
        for _ in range(len(self._incoming)):
            series, at, values = self._incoming.popleft()
            rows.setdefault(series, []).append((at, values))
        return [
            Block(
                series, np.array([row[0] for row in polls]), np.array([row[1] for row in polls], np.float64)
            )
            for series, polls in rows.items()
        ]

    def _prune(self) -> str | None:
        limit, problem = self.settings.max_mib << 20, None
        if shutil.disk_usage(self._folder).free < RESERVE_BYTES:
            # Stay within the file's present size, with room for the readings of the next minute.
            size = (self._folder / FILE).stat().st_size
            limit = min(limit, max(size - size // 16, 1 << 20))
            problem = f"the disk is nearly full, so old readings go early; free some space in {self._folder}"
        self._store.prune(self.settings.max_days * 86400, limit)
        return problem

    def _let_go(self) -> None:
        excess = sum(block.values.nbytes + 512 for block in self._held) - MAX_HELD_BYTES
        while excess > 0:
            block = self._held.pop(0)
            excess -= block.values.nbytes + 512
            self.dropped += len(block.times)
