"""Takes an alert to the journal, the disk and the broker, and lets go of it only once it is acknowledged.

An alert is written before it is sent. While the disk refuses, it waits in memory and is sent all the same.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gridagent.core.host.database import is_damage
from gridagent.core.protocol.alerts import Alert
from gridagent.core.text import describe_class, describe_others
from gridagent.store.alerts import FILE, MAX_ALERTS, Alerts, Entry, Shelf
from gridagent.store.damage import open_or_renew, renew

log = logging.getLogger(__name__)

# Far below the 1,000 that Mosquitto queues for one subscriber.
WINDOW = 100
RESEND_SECONDS = 20.0
MAX_UNSAVED = 10_000


class Outbox:
    def __init__(self, folder: Path) -> None:
        self.publish: Callable[[Alert], bool] | None = None
        """Says whether the alert left. None on a box with no broker, which queues nothing."""
        self.problem: str | None = None
        self.dropped = 0
        self._path = folder / FILE
        self._store = open_or_renew(Alerts, self._path)
        self._unsaved: dict[str, Alert] = {}
        self._sent: dict[str, tuple[int, float]] = {}
        self._pruned = -float("inf")
        self._waiting_since: float | None = None
        self.open: dict[str, Alert] = {}
        self.open = {entry.alert.id: entry.alert for entry in self.summary()[0]}

    def close(self) -> None:
        self._save()
        self._store.close()

    def address_to(self, recipient: str) -> None:
        """`recipient` names the fleet or the broker, and is empty on a box with neither."""
        with self._guard():
            self._store.address_to(recipient)

    def add(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            self._unsaved[alert.id] = self.open[alert.id] = alert
            if alert.end is not None:
                del self.open[alert.id]
        announced = self._save()
        for alert in alerts:
            self._announce(alert, shelved=announced is not None and alert.id not in announced)
        while len(self._unsaved) > MAX_UNSAVED:
            del self._unsaved[next(iter(self._unsaved))]
            self.dropped += 1

    def acknowledged(self, receipts: Iterable[tuple[str, int]]) -> None:
        receipts = list(receipts)
        self._waiting_since = None
        with self._guard():
            self._store.delivered(receipts)
            for alert, revision in receipts:
                if alert not in self._unsaved and self._sent.get(alert, (0,))[0] <= revision:
                    self._sent.pop(alert, None)
        self._send_queued()

    def resend(self) -> None:
        """The way is newly open, so nothing sent before can be counted on."""
        self._sent.clear()
        self._send_queued()

    def tick(self) -> None:
        now = time.monotonic()
        self._save()
        with self._guard():
            for alert in self._store.unshelve_due(time.time(), send=self.publish is not None):
                self._announce(alert, shelved=False)
            if now - self._pruned > 60:
                self._pruned = now
                if lost := self._store.prune():
                    self.dropped += lost
                    log.error("the outbox is at its limit of %d; %d old alerts are dropped", MAX_ALERTS, lost)
        self._sent = {alert: sent for alert, sent in self._sent.items() if now - sent[1] < RESEND_SECONDS}
        self._send_queued()

    def unanswered(self) -> float:
        """For how many seconds alerts have been sent with no acknowledgement coming back."""
        return time.monotonic() - self._waiting_since if self._waiting_since else 0.0

    def summary(self) -> tuple[list[Entry], list[Shelf], int]:
        """The open alerts, the shelves, and how many alerts are queued."""
        if not self._unsaved:
            with self._guard():
                return (
                    self._store.find(active=True),
                    self._store.shelves(time.time()),
                    self._store.queue_length(),
                )
        return [Entry(alert, True, False, None) for alert in self.open.values()], [], len(self._unsaved)

    def _save(self) -> set[str] | None:
        """The ids that are not shelved, or None if the disk refuses."""
        if not self._unsaved:
            return set()
        with self._guard():
            announced = self._store.record(self._unsaved.values(), time.time(), send=self.publish is not None)
            self._unsaved = {}
            if self.problem:
                log.info("alerts are being stored again")
                self.problem = None
            return {alert.id for alert in announced}
        return None

    def _announce(self, alert: Alert, shelved: bool) -> None:
        if not shelved:
            self._send(alert)
        state = "ended" if alert.end is not None else alert.severity
        level = logging.INFO if shelved or alert.end is not None else logging.WARNING
        log.log(
            level,
            "alert %s (%s%s): %s: %s",
            alert.id,
            state,
            ", shelved" * shelved,
            alert.device,
            alert.message
            + describe_others(alert.channels, alert.message)
            + describe_class(alert.event_class, alert.confidence),
        )

    def _send(self, alert: Alert) -> bool:
        if self.publish is None or not self.publish(alert):
            return False
        self._sent[alert.id] = (alert.revision, time.monotonic())
        self._waiting_since = self._waiting_since or time.monotonic()
        return True

    def _send_queued(self) -> None:
        if self.publish is None or len(self._sent) >= WINDOW:
            return
        waiting = list(self._unsaved.values())
        with self._guard():
            waiting += self._store.queued(WINDOW)
        for alert in waiting:
            if alert.id not in self._sent and (len(self._sent) >= WINDOW or not self._send(alert)):
                return

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """No fault of the disk may stop the daemon."""
        try:
            try:
                yield
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                self._store.close()
                self._store = renew(Alerts, self._path)
                self._unsaved = self.open | self._unsaved
        except (sqlite3.Error, OSError) as error:
            if self.problem is None:
                self.problem = f"alerts cannot be stored ({error}); free some space in {self._path.parent}"
                log.error(self.problem)
            self._unsaved = self.open | self._unsaved
