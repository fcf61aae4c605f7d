"""The connection to history.db, which every process opens for itself."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from claude_cron.model.errors import UserError
from claude_cron.store.base import create_base
from claude_cron.system.files import open_private

VERSION = 2  # the number of steps in migrations/
DatabaseError = sqlite3.Error
STORAGE_ERRORS = OSError, DatabaseError


class Database:
    def __init__(self, base: Path) -> None:
        self.path = base / "history.db"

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
        self._connection.close()

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        if not self.path.exists():
            create_base(self.path.parent)
            os.close(open_private(self.path))
        db = sqlite3.connect(self.path, timeout=10, isolation_level=None)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        db.execute("PRAGMA cache_size = 64")  # pages; a loop's would slowly fill with old runs
        if _version(db) != VERSION:
            self._migrate(db)
        return db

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


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _to_column(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value
