"""Writes alerts and health to the records in batches, and acknowledges an alert only once it is written."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable

from gridagent.core.protocol.events import Heartbeat
from gridagent.core.protocol.reports import AlertReport
from gridaggregator.daemon.records import DaemonState, Heard, Records

log = logging.getLogger(__name__)

_STATES = {"up": "is up", "stopped": "has stopped", "lost": "lost its link to the broker"}


class Recorder:
    def __init__(
        self, records: Records, acknowledge: Callable[[str, Iterable[tuple[str, int]]], None]
    ) -> None:
        self.recorded = 0
        self.repeated = 0
        self.fault: str | None = None
        self._records = records
        self._acknowledge = acknowledge
        self._alerts: list[AlertReport] = []
        self._health = records.health()
        self._unsaved: set[str] = set()
        self._members: tuple[str, ...] | None = None
        self._saved_state: DaemonState | None = None

    def hear(self, event: AlertReport | Heartbeat, now: float) -> None:
        if isinstance(event, AlertReport):
            self._alerts.append(event)
            return
        report = event.report
        known = self._health.get(report.site)
        if known and known.report == report:
            return
        if known is None or known.report.state != report.state:
            log.log(
                logging.WARNING if report.state == "lost" else logging.INFO,
                "%s %s",
                report.site,
                _STATES[report.state],
            )
        # A last will carries the time when its connection began, which says nothing of when it ended.
        dated = event.retained and report.state != "lost"
        self._health[report.site] = Heard(min(now, report.time.timestamp()) if dated else now, report)
        self._unsaved.add(report.site)

    def set_members(self, names: Iterable[str]) -> None:
        self._members = tuple(names)
        self._health = {name: self._health[name] for name in self._members if name in self._health}
        self._unsaved.intersection_update(self._health)

    def flush_alerts(self) -> None:
        """If the disk refuses, the sites get no acknowledgement, keep the alerts and send them again."""
        alerts, self._alerts = self._alerts, []
        if not alerts:
            return
        try:
            news = self._records.add_alerts(alerts)
        except sqlite3.Error as error:
            self._fail(error)
            return
        self.fault = None
        self.recorded += len(news)
        self.repeated += len(alerts) - len(news)
        by_site = defaultdict(list)
        for alert in alerts:
            by_site[alert.site].append((alert.id, alert.revision))
        for site, keys in by_site.items():
            self._acknowledge(site, keys)
        for alert in news:
            level, word = (logging.INFO, "ended") if alert.end else (logging.WARNING, alert.severity)
            log.log(level, "alert from %s, %s (%s): %s", alert.site, alert.device, word, alert.message)

    def flush_state(self, state: DaemonState, is_published: Callable[[str], bool]) -> None:
        try:
            self._records.keep_results(is_published)
            if self._members is not None:
                self._records.keep_only(self._members)
                self._members = None
            if self._unsaved:
                self._records.set_health({site: self._health[site] for site in self._unsaved})
                self._unsaved.clear()
                self.fault = None
            if state != self._saved_state:
                self._records.set_daemon(state)
                self._saved_state = state
        except sqlite3.Error as error:
            self._fail(error)

    def _fail(self, error: sqlite3.Error) -> None:
        fault = f"cannot write the records ({error}); check the free space. Sites keep their alerts meanwhile"
        if fault != self.fault:
            log.error("%s", fault)
        self.fault = fault
