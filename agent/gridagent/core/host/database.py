"""Opens a versioned SQLite database, and brings an older one up to date."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gridagent.core.errors import UserError
from gridagent.core.host.files import SECRET, follow_folder_owner


class DamagedDatabaseError(UserError):
    pass


def open_database(path: Path, migrations: Sequence[str], page_size: int = 4096) -> sqlite3.Connection:
    """`migrations[k]` is the SQL script from format version k to k + 1; released ones never change.

    The connection commits each statement, durably, unless it is inside `transaction`. It may be handed
    to another thread, but not shared. A file keeps the `page_size` that it was made with.
    """
    if not path.exists():
        path.touch(SECRET)
        follow_folder_owner(path)
    db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    try:
        db.execute(f"PRAGMA page_size = {page_size}")
        _migrate(db, path, migrations)
    except BaseException as error:
        db.close()
        if is_damage(error):
            raise DamagedDatabaseError(
                f"{path} is damaged ({error}); restore it from a backup, or move it away to start afresh"
            ) from None
        raise
    return db


def _migrate(db: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> None:
    def version() -> int:
        return int(db.execute("PRAGMA user_version").fetchone()[0])

    if version() > len(migrations):
        raise UserError(
            f"{path} has format {version()}, and this gridagent reads up to {len(migrations)}; "
            "install the newer gridagent again, or restore a backup made by this one"
        )
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA cache_size = -32")  # KiB; the kernel caches the file, and can give that memory back
    db.execute(f"PRAGMA journal_size_limit = {8 << 20}")
    while (step := version()) < len(migrations):
        try:
            db.executescript(f"BEGIN IMMEDIATE; {migrations[step]}; PRAGMA user_version = {step + 1}; COMMIT")
        except sqlite3.OperationalError:
            db.rollback()
            # Another process may have made this step between our look and our lock.
            if version() == step:
                raise


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing. Inside another transaction it is part of that one."""
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.commit()
    except BaseException:
        db.rollback()
        raise


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
