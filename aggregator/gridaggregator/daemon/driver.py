"""Runs the logic of rounds, and starts it afresh from its store if it ever fails.

The logic is built to survive a crash at any step, so a restart is the one safe answer to an error, and
alerts go on being recorded meanwhile.
"""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from gridagent.core.protocol.identity import Identity
from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.protocol.roster import Roster
from gridagent.core.protocol.sums.actions import Action
from gridagent.core.protocol.sums.store import Store
from gridaggregator.daemon.config import ROUNDS
from gridaggregator.rounds.engine import Engine
from gridaggregator.rounds.relay import Relay
from gridaggregator.rounds.settings import TaskSettings

log = logging.getLogger(__name__)

RETRY_SECONDS = 10.0


class Driver:
    def __init__(
        self,
        folder: Path,
        identity: Identity,
        roster: Roster,
        settings: TaskSettings,
        perform: Callable[[Action], None],
    ) -> None:
        self.fault: str | None = None
        self._identity = identity
        self._roster = roster
        self._settings = settings
        self._perform = perform
        self._store = Store.open(folder / ROUNDS) if identity.name == AGGREGATOR else None
        self._logic: Engine | Relay | None = self._start()
        self._retry_at = 0.0

    @property
    def dropped(self) -> Counter[str]:
        return Counter(self._logic.dropped if self._logic else ())

    def publishes(self, subject: str) -> bool:
        return not isinstance(self._logic, Engine) or self._logic.publishes(subject)

    def close(self) -> None:
        if self._store:
            self._store.close()

    def connected(self) -> None:
        self._step(lambda logic, now: logic.connected(now))

    def deliver(self, delivery: Delivery) -> None:
        self._step(lambda logic, now: logic.deliver(delivery, now))

    def tick(self) -> None:
        self._step(lambda logic, now: logic.tick(now))

    def set_roster(self, roster: Roster) -> None:
        self._roster = roster
        self._step(lambda logic, now: logic.set_roster(roster, now))

    def configure(self, settings: TaskSettings) -> None:
        self._settings = settings
        self._step(lambda logic, now: logic.configure(settings, now) if isinstance(logic, Engine) else [])

    def _start(self) -> Engine | Relay:
        if self._store is None:
            return Relay(self._roster, self._identity.name)
        self._store.rollback()
        return Engine(self._roster, self._identity, self._store, self._settings)

    def _step(self, step: Callable[[Engine | Relay, float], Iterable[Action]]) -> None:
        if self._logic is None and time.monotonic() < self._retry_at:
            return
        try:
            actions: list[Action] = []
            if self._logic is None:
                self._logic = self._start()
                actions += self._logic.connected(time.time())
            for action in [*actions, *step(self._logic, time.time())]:
                self._perform(action)
            self.fault = None
        except Exception as error:
            of_the_disk = isinstance(error, sqlite3.Error | OSError)
            self.fault = (
                f"rounds are paused ({error}); {'check the free space' if of_the_disk else 'see the log'}"
            )
            log.error("%s", self.fault, exc_info=not of_the_disk)
            self._logic, self._retry_at = None, time.monotonic() + RETRY_SECONDS
            if self._store:
                self._store.rollback()
