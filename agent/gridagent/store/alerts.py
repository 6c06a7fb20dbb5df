"""A site's alerts, with what operators said of them. The rows still `queued` are the outbox.

Only an episode's newest revision is kept and sent, since it says all that the earlier ones did.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gridagent.core.errors import UserError
from gridagent.core.host.database import open_database, transaction
from gridagent.core.protocol.alerts import Alert
from gridagent.core.times import iso

FILE = "alerts.db"
MAX_ALERTS = 100_000

_FORMATS = [
    """
    CREATE TABLE alerts (
        id TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL, device TEXT NOT NULL, start REAL NOT NULL,
        open INTEGER NOT NULL, queued INTEGER NOT NULL, shelved INTEGER NOT NULL, acknowledged REAL,
        alert BLOB NOT NULL);
    CREATE INDEX alerts_queued ON alerts (queued) WHERE queued;
    CREATE INDEX alerts_open ON alerts (device) WHERE open;
    CREATE TABLE shelves (device TEXT PRIMARY KEY, until REAL NOT NULL, reason TEXT NOT NULL);
    CREATE TABLE recipient (name TEXT NOT NULL);
    INSERT INTO recipient VALUES ('')
    """
]
_GIST = "json_extract(CAST({} AS TEXT), '$.severity', '$.channels')".format
_decode = msgspec.json.Decoder(Alert).decode


class Entry(NamedTuple):
    alert: Alert
    queued: bool
    shelved: bool
    acknowledged: float | None

    def document(self) -> dict[str, Any]:
        alert = self.alert
        fields: dict[str, Any] = msgspec.to_builtins(alert, enc_hook=float)
        return fields | {
            "start": iso(alert.start),
            "end": None if alert.end is None else iso(alert.end),
            "acknowledged": None if self.acknowledged is None else iso(self.acknowledged),
            "shelved": bool(self.shelved),
            "queued": bool(self.queued),
        }


class Shelf(NamedTuple):
    device: str
    until: float
    reason: str


class Alerts:
    def __init__(self, folder: Path) -> None:
        self._db = open_database(folder / FILE, _FORMATS)

    def close(self) -> None:
        self._db.close()

    def record(self, alerts: Iterable[Alert], now: float, send: bool) -> list[Alert]:
        """Returns those that are not shelved. An episode that was announced is followed to its end.

        An acknowledgement is of what was known then, so it lapses with a new severity or channel.
        """
        announced = []
        with transaction(self._db):
            on_shelf = {shelf.device for shelf in self.shelves(now)}
            for alert in alerts:
                (shelved,) = self._db.execute(
                    "INSERT INTO alerts VALUES (?1, ?2, ?3, ?4, ?5, ?6 AND NOT ?7, ?7, NULL, ?8) "
                    "ON CONFLICT (id) DO UPDATE SET revision = ?2, open = ?5, queued = ?6 AND NOT shelved, "
                    f"acknowledged = iif({_GIST('alert')} = {_GIST('?8')}, acknowledged, NULL), "
                    "alert = ?8 RETURNING shelved",
                    (
                        *(alert.id, alert.revision, alert.device, alert.start, alert.end is None),
                        *(send, alert.device in on_shelf, msgspec.json.encode(alert, enc_hook=float)),
                    ),
                ).fetchone()
                if not shelved:
                    announced.append(alert)
        return announced

    def unshelve_due(self, now: float, send: bool) -> list[Alert]:
        """Announces the episodes that have outlasted their device's shelf."""
        due = "open AND shelved AND device NOT IN (SELECT device FROM shelves WHERE until > ?)"
        if not self._db.execute(f"SELECT 1 FROM alerts WHERE {due}", (now,)).fetchone():
            return []
        query = f"UPDATE alerts SET shelved = 0, queued = ? WHERE {due} RETURNING alert"
        return [_decode(row[0]) for row in self._db.execute(query, (send, now))]

    def address_to(self, recipient: str) -> None:
        """A new recipient has heard of none of the open episodes, so they are queued for it."""
        if self._db.execute("SELECT name FROM recipient").fetchone()[0] != recipient:
            with transaction(self._db):
                self._db.execute("UPDATE recipient SET name = ?", (recipient,))
                if recipient:
                    self._db.execute("UPDATE alerts SET queued = 1 WHERE open AND NOT shelved")

    def queued(self, limit: int) -> list[Alert]:
        rows = self._db.execute("SELECT alert FROM alerts WHERE queued ORDER BY rowid LIMIT ?", (limit,))
        return [_decode(row[0]) for row in rows]

    def queue_length(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM alerts WHERE queued").fetchone()[0])

    def delivered(self, receipts: Iterable[tuple[str, int]]) -> None:
        with transaction(self._db):
            self._db.executemany("UPDATE alerts SET queued = 0 WHERE id = ? AND revision <= ?", receipts)

    def prune(self, limit: int = MAX_ALERTS) -> int:
        """Keeps `limit` alerts, giving up delivered ones first. Returns how many went undelivered."""
        excess = self._db.execute("SELECT count(*) FROM alerts").fetchone()[0] - limit
        if excess <= 0:
            return 0
        oldest = "SELECT rowid FROM alerts WHERE NOT open ORDER BY queued, rowid LIMIT ?"
        gone = self._db.execute(f"DELETE FROM alerts WHERE rowid IN ({oldest}) RETURNING queued", (excess,))
        return sum(row[0] for row in gone)

    def find(
        self,
        *,
        device: str | None = None,
        kind: str | None = None,
        severity: str | None = None,
        since: float | None = None,
        active: bool = False,
        unacknowledged: bool = False,
        limit: int = -1,
    ) -> list[Entry]:
        """The newest first. `since` takes in episodes that began earlier and were still open then."""
        field = "json_extract(CAST(alert AS TEXT), '$.{}')".format
        given = {
            "device = ?": device,
            f"{field('kind')} = ?": kind,
            f"{field('severity')} = ?": severity,
            f"(open OR {field('end')} >= ?)": since,
        }
        tests = {test: value for test, value in given.items() if value is not None}
        where = " AND ".join(["1", *tests, *["open"] * active, *["acknowledged IS NULL"] * unacknowledged])
        rows = self._db.execute(
            f"SELECT alert, queued, shelved, acknowledged FROM alerts WHERE {where} "
            "ORDER BY start DESC LIMIT ?",
            (*tests.values(), limit),
        )
        return [Entry(_decode(row[0]), *row[1:]) for row in rows]

    def get(self, id_: str) -> Alert:
        return _decode(self._db.execute("SELECT alert FROM alerts WHERE id = ?", (id_,)).fetchone()[0])

    def resolve(self, prefix: str, also: Iterable[str] = ()) -> str:
        """The one id, here or among `also`, that begins with `prefix`."""
        query = "SELECT id FROM alerts WHERE id >= ?1 AND id < ?1 || char(0x10FFFF) LIMIT 2"
        stored: set[str] = {row[0] for row in self._db.execute(query, (prefix,))}
        found = sorted(stored.union(id_ for id_ in also if id_.startswith(prefix)))
        if not found:
            raise UserError(f"there is no alert {prefix!r}; `gridagent alerts` lists them")
        if len(found) > 1 and prefix not in found:
            raise UserError(f"several alerts begin with {prefix!r}; give more of the id")
        return found[0]

    def acknowledge(self, ids: Iterable[str], now: float) -> None:
        query = "UPDATE alerts SET acknowledged = ? WHERE id = ? AND acknowledged IS NULL"
        with transaction(self._db):
            self._db.executemany(query, [(now, alert) for alert in ids])

    def shelve(self, shelf: Shelf) -> None:
        self._db.execute("INSERT OR REPLACE INTO shelves VALUES (?, ?, ?)", shelf)

    def unshelve(self, device: str) -> None:
        self._db.execute("DELETE FROM shelves WHERE device = ?", (device,))

    def shelves(self, now: float) -> list[Shelf]:
        return [Shelf(*row) for row in self._db.execute("SELECT * FROM shelves WHERE until > ?", (now,))]
