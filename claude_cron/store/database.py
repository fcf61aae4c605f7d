"""The connection to history.db, which every process opens for itself."""

import fcntl
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from claude_cron.model.errors import UserError
from claude_cron.store.base import create_base
from claude_cron.system.files import open_private, private_folder

VERSION = 2  # the number of steps in migrations/
DatabaseError = sqlite3.Error
STORAGE_ERRORS = OSError, DatabaseError


class Database:
    def __init__(self, base: Path) -> None:
        self.path, self.damaged_folder = base / "history.db", base / "damaged"
        self._parts = [Path(f"{self.path}{suffix}") for suffix in ("", "-wal", "-shm")]
        self._opened: dict[Path, int | None] = {}  # the inodes of those that we have open

    @property
    def is_replaced(self) -> bool:
        """Whether a file that we have open is no longer the one that other processes get."""
        return any(inode and _inode(path) != inode for path, inode in self._opened.items())

    def execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        """Lists, tuples and dictionaries among the values are stored as JSON."""
        return self._connection.execute(statement, [_to_column(value) for value in values])

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        row = self.execute(query, *values).fetchone()
        return row[0] if row else None

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.execute(query, *values)]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another transaction, this is simply part of it."""
        if self._connection.in_transaction:
            yield
            return
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        if connection := self.__dict__.pop("_connection", None):
            connection.close()
        self._opened = {}

    def let_go_if_replaced(self) -> bool:
        """Have the next statement open the file that is at the path now. True if that is new."""
        if not self.is_replaced:
            return False
        with _locked(self.path.parent):
            # SQLite would take the old file's log for the new one's, and so corrupt it.
            for path in self._parts[1:]:
                if _inode(path) == self._opened.get(path):
                    path.unlink(missing_ok=True)
        if connection := self.__dict__.get("_connection"):
            with suppress(DatabaseError):  # the old file may only have been moved
                connection.execute("PRAGMA wal_checkpoint")
        self.close()
        return True

    def set_aside_if_damaged(self, error: Exception) -> bool:
        """If the error shows damage, move the file away whole, so that a new one can begin."""
        if not is_damage(error):
            return False
        try:
            with _locked(self.path.parent):
                if not self.is_replaced:  # or else another process has been here first
                    name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(2).hex()}"
                    folder = private_folder(self.damaged_folder / name)
                    for path in filter(Path.exists, reversed(self._parts)):
                        path.rename(folder / path.name)
        except OSError:
            return False
        return True

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        if not self.path.exists():
            self._create()
        self._opened = {self.path: _inode(self.path)}
        db = sqlite3.connect(self.path, timeout=10, isolation_level=None)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        db.execute("PRAGMA cache_size = 64")  # pages; a loop's would slowly fill with old runs
        if _version(db) != VERSION:
            self._migrate(db)
            _version(db)  # which opens the log
        self._opened = {path: _inode(path) for path in self._parts} | self._opened
        return db

    def _create(self) -> None:
        with _locked(self.path.parent):
            if not self.path.exists():
                for path in self._parts[1:]:  # a process may still use them, with a deleted file
                    path.unlink(missing_ok=True)
                os.close(open_private(self.path))

    def _migrate(self, db: sqlite3.Connection) -> None:
        from claude_cron.store.migrations import MIGRATIONS

        if _version(db) > VERSION:
            raise UserError(f"{self.path} was written by a newer claude-cron; upgrade this one")
        with db:
            db.execute("BEGIN IMMEDIATE")
            for migrate in MIGRATIONS[_version(db) :]:
                migrate(db, self.path.parent)
            db.execute(f"PRAGMA user_version = {VERSION}")
        db.execute("PRAGMA journal_mode = WAL")


class Queries:
    """Base of the classes that each hold the SQL for one kind of record."""

    def __init__(self, db: Database) -> None:
        self._db = db


def marks(count: int) -> str:
    """That many placeholders for a statement."""
    return ", ".join("?" * count)


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # less the extended part
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    fd = os.open(create_base(folder), os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _to_column(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value
