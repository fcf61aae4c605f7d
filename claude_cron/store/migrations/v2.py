"""Moves version 1's memos, which were pairs of a key and a text, into version 2's tables.

It uses nothing of the rest of the package, so that later changes there cannot alter this step.
"""

import json
import sqlite3
import time
from pathlib import Path
from typing import Any
from zlib import crc32

_OLD_DEFAULT_EVENTS = ["result", "failure", "recovery", "missed", "limited"]
_TABLES_OF_LOOPS = "probes", "alerts", "job_targets"


def convert(db: sqlite3.Connection, base: Path) -> None:
    _mark_single_runs(db, base)
    targets = _TargetConverter()
    _convert_deliveries(db, targets)
    memos = db.execute("SELECT * FROM memos ORDER BY key != 'targets'").fetchall()
    for name, key, value in memos:
        if key == "usage":
            windows = [(window, *reading) for window, reading in json.loads(value).items()]
            db.executemany("INSERT INTO plan_usage VALUES (?, ?, ?)", windows)
        for table, row in _rows(key, value, targets):
            statement = f"REPLACE INTO {table} VALUES (?{', ?' * len(row)})"
            job_keys = _job_keys(db, name) if table in _TABLES_OF_LOOPS else [name]
            db.executemany(statement, [(job_key, *row) for job_key in job_keys])
    db.execute("DROP TABLE memos")


class _TargetConverter:
    """A target that names no events now has None for them, and so another id."""

    def __init__(self) -> None:
        self.new_ids: dict[str, int] = {}  # by the old id

    def one(self, old: list[Any]) -> list[Any]:
        kind, address, on, headers, format, append = old
        new = [kind, address, None if on == _OLD_DEFAULT_EVENTS else on, headers, format, append]
        old_repr = (
            f"Target(kind={kind!r}, address={address!r}, on={tuple(on)!r}, "
            f"headers={tuple(map(tuple, headers))!r}, format={format!r}, append={append!r})"
        )
        self.new_ids[f"{crc32(old_repr.encode()):x}"] = crc32(json.dumps(new).encode())
        return new

    def all(self, stored: str) -> str:
        old = json.loads(stored)
        return json.dumps(old and [self.one(each) for each in old])


def _mark_single_runs(db: sqlite3.Connection, base: Path) -> None:
    """`run` and `exec` both had the trigger `hand`. It was `run` if there is no such job file."""
    files = {path.stem for path in base.glob("*.md")}
    files |= {path.stem.rpartition(".")[0] for path in base.glob("removed/*.md")}
    query = "SELECT job FROM runs WHERE trigger = 'hand' EXCEPT SELECT job_key FROM jobs"
    statement = "UPDATE runs SET job_key = 'loop/' || job WHERE job = ? AND trigger = 'hand'"
    db.executemany(statement, [row for row in db.execute(query).fetchall() if row[0] not in files])


def _convert_deliveries(db: sqlite3.Connection, targets: _TargetConverter) -> None:
    db.execute("UPDATE deliveries SET job_key = (SELECT job_key FROM runs WHERE id = run)")
    for id, old in db.execute("SELECT id, target FROM deliveries").fetchall():
        new = json.dumps(targets.one(json.loads(old)))
        db.execute("UPDATE deliveries SET target = ? WHERE id = ?", (new, id))
    for run, old in db.execute("SELECT run, targets FROM pending").fetchall():
        db.execute("UPDATE pending SET targets = ? WHERE run = ?", (targets.all(old), run))


def _job_keys(db: sqlite3.Connection, name: str) -> list[str]:
    """A job and a loop of one name had their memos in common."""
    loop_key = f"loop/{name}"
    query = "SELECT 1 FROM runs WHERE job_key = ?"
    return [key for key in (name, loop_key) if db.execute(query, (key,)).fetchone()] or [name]


def _rows(key: str, value: str, targets: _TargetConverter) -> list[tuple[str, tuple[Any, ...]]]:
    """The tables and rows that a memo becomes, without the job key that each row starts with."""
    match key.split():
        case ["targets"]:
            return [("job_targets", (targets.all(value),))]
        case ["told", old_id, *missed] if old_id in targets.new_ids:
            kind = "missed" if missed else "trouble"
            # When it was told was not stored, so its reminders count from now.
            return [("alerts", (targets.new_ids[old_id], kind, value, time.time(), 1))]
        case ["probe", source]:
            return [("probes", (int(source, 16), *json.loads(value)))]
        case ["followed"]:
            return [("chain_progress", (*each, 0)) for each in json.loads(value).items()]
        case ["task", "created"]:
            return [("tasks", (float(value),))]
        case ["task", field]:
            own, by_handler = json.loads(value)
            return [("task_links", (field, parent, parent in own)) for parent in by_handler]
    return []  # `gated at` mattered only for a second or two
