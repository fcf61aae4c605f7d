"""The history's tables. Step n takes a database from version n to n + 1.

A released step never changes. Its statements are split at each semicolon, so none may hold one.
"""

import sqlite3
from pathlib import Path

from claude_cron.store.migrations import v2


def _to_version_1(db: sqlite3.Connection, base: Path) -> None:
    _run_script(db, "v1.sql")


def _to_version_2(db: sqlite3.Connection, base: Path) -> None:
    _run_script(db, "v2.sql")
    v2.convert(db, base)


def _run_script(db: sqlite3.Connection, name: str) -> None:
    """`executescript` would end the transaction that the whole migration is in."""
    for statement in Path(__file__).with_name(name).read_text("utf-8").split(";"):
        db.execute(statement)


MIGRATIONS = _to_version_1, _to_version_2
