"""What the aggregator has heard: each alert once, and each member's latest health."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from gridagent.core.host.database import open_database, transaction
from gridagent.core.protocol.reports import AlertReport, HealthReport, Result

ALERTS_PER_SITE = 10_000

_MIGRATIONS = (
    """
    CREATE TABLE alert (
        site TEXT NOT NULL, id TEXT NOT NULL, revision INTEGER NOT NULL, open INTEGER NOT NULL,
        critical INTEGER NOT NULL, start REAL NOT NULL, report BLOB NOT NULL, UNIQUE (site, id)
    );
    CREATE INDEX alert_by_start ON alert (start);
    CREATE INDEX alert_open ON alert (critical, start, site) WHERE open;
    CREATE TABLE health (site TEXT PRIMARY KEY, heard REAL NOT NULL, report BLOB NOT NULL);
    CREATE TABLE result (subject TEXT PRIMARY KEY, report BLOB NOT NULL);
    CREATE TABLE daemon (only INTEGER PRIMARY KEY CHECK (only = 1), state BLOB NOT NULL)
    """,
)

_decode_alert = msgspec.json.Decoder(AlertReport).decode
_decode_health = msgspec.json.Decoder(HealthReport).decode


class Heard(NamedTuple):
    time: float
    report: HealthReport


class DaemonState(msgspec.Struct, frozen=True, kw_only=True):
    """What the running process leaves for `fleet status`. The counts are since it started."""

    broker: str = ""
    connected: bool = False
    error: str | None = None
    broker_expires: float | None = None
    page: str | None = None
    dropped: dict[str, int] = {}
    alerts_recorded: int = 0
    faults: tuple[str, ...] = ()


class Records:
    def __init__(self, path: Path) -> None:
        self._db: sqlite3.Connection = open_database(path, _MIGRATIONS)
        self._until_pruning: Counter[str] = Counter()

    def close(self) -> None:
        self._db.close()

    def add_alerts(self, reports: Iterable[AlertReport]) -> list[AlertReport]:
        """Returns those that were news. When it returns, all are safe on the disk."""
        with transaction(self._db):
            news = [report for report in reports if self._add_alert(report)]
            for site in {report.site for report in news}:
                self._prune(site)
        return news

    def set_health(self, heard: Mapping[str, Heard]) -> None:
        rows = [(site, time, msgspec.json.encode(report)) for site, (time, report) in heard.items()]
        with transaction(self._db):
            self._db.executemany("INSERT OR REPLACE INTO health VALUES (?, ?, ?)", rows)

    def set_result(self, result: Result) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO result VALUES (?, ?)", (result.subject, msgspec.json.encode(result))
        )

    def keep_results(self, wanted: Callable[[str], bool]) -> None:
        for (subject,) in self._db.execute("SELECT subject FROM result").fetchall():
            if not wanted(subject):
                self._db.execute("DELETE FROM result WHERE subject = ?", (subject,))

    def results(self) -> list[Result]:
        rows = self._db.execute("SELECT report FROM result ORDER BY subject")
        return [msgspec.json.decode(report, type=Result) for (report,) in rows]

    def set_daemon(self, state: DaemonState) -> None:
        self._db.execute("INSERT OR REPLACE INTO daemon VALUES (1, ?)", (msgspec.json.encode(state),))

    def keep_only(self, members: Iterable[str]) -> None:
        """A member that has left will never end its alerts. They stay on record, but no longer as open."""
        names = (msgspec.json.encode(list(members)).decode(),)
        gone = "site NOT IN (SELECT value FROM json_each(?))"
        with transaction(self._db):
            self._db.execute(f"DELETE FROM health WHERE {gone}", names)
            self._db.execute(f"UPDATE alert SET open = 0 WHERE open AND {gone}", names)

    def daemon(self) -> DaemonState:
        row = self._db.execute("SELECT state FROM daemon").fetchone()
        return msgspec.json.decode(row[0], type=DaemonState) if row else DaemonState()

    def health(self) -> dict[str, Heard]:
        rows = self._db.execute("SELECT site, heard, report FROM health")
        return {site: Heard(heard, _decode_health(report)) for site, heard, report in rows}

    def open_counts(self) -> dict[str, int]:
        return dict(
            self._db.execute(
                "SELECT site, count(*) FROM alert INDEXED BY alert_open WHERE open GROUP BY site"
            )
        )

    def alerts(self, only_open: bool = False, site: str | None = None, limit: int = -1) -> list[AlertReport]:
        """The latest revision of each, newest first; among open ones, the critical come first."""
        tests = ["open" if only_open else "1", "site = :site" if site else "1"]
        order = "critical DESC, start DESC" if only_open else "start DESC"
        query = f"SELECT report FROM alert WHERE {' AND '.join(tests)} ORDER BY {order} LIMIT :limit"
        return [
            _decode_alert(report) for (report,) in self._db.execute(query, {"site": site, "limit": limit})
        ]

    def _add_alert(self, report: AlertReport) -> bool:
        changed = self._db.execute(
            """INSERT INTO alert VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (site, id) DO UPDATE
               SET revision = excluded.revision, open = excluded.open, critical = excluded.critical,
                   start = excluded.start, report = excluded.report
               WHERE excluded.revision > revision""",
            (
                report.site,
                report.id,
                report.revision,
                report.end is None,
                report.severity == "critical",
                report.start.timestamp(),
                msgspec.json.encode(report),
            ),
        ).rowcount
        self._until_pruning[report.site] -= changed
        return bool(changed)

    def _prune(self, site: str) -> None:
        """The limit is for each site, so that a noisy one cannot push out the others' alerts."""
        if self._until_pruning[site] < 0:
            self._until_pruning[site] = ALERTS_PER_SITE // 20
            self._db.execute(
                """DELETE FROM alert WHERE rowid IN (SELECT rowid FROM alert WHERE site = ?
                   ORDER BY open DESC, rowid DESC LIMIT -1 OFFSET ?)""",
                (site, ALERTS_PER_SITE),
            )
