"""The `lines` table: what each run has logged."""

import time
from enum import StrEnum
from typing import NamedTuple

from claude_cron.store.database import Queries
from claude_cron.store.history import RunFilter


class LineKind(StrEnum):
    NOTE = ""
    PROMPT = "prompt"
    ANSWER = "answer"
    STDOUT = "stdout"
    STDERR = "stderr"


class Line(NamedTuple):
    id: int
    at: float
    kind: LineKind
    text: str

    @property
    def labelled(self) -> str:
        return f"{self.kind}: {self.text}" if self.kind else self.text


class RunLog(Queries):
    def add(self, run_id: int, text: str, kind: LineKind = LineKind.NOTE) -> None:
        statement = "INSERT INTO lines (run, at, kind, text) VALUES (?, ?, ?, ?)"
        self._db.execute(statement, run_id, time.time(), kind, text)

    def lines(self, run_id: int, after: int = 0) -> list[Line]:
        return self._select("WHERE run = ? AND id > ? ORDER BY id", run_id, after)

    def last_line(self, run_id: int) -> Line | None:
        return next(iter(self._select("WHERE run = ? ORDER BY id DESC LIMIT 1", run_id)), None)

    def last_id(self) -> int:
        return int(self._db.value("SELECT coalesce(max(id), 0) FROM lines"))

    def runs_with_lines(self, after: int, of: RunFilter) -> dict[int, int]:
        """The runs that have written a line since that one, each with the id of its last."""
        which, values = of.condition()
        query = f"""SELECT run, max(lines.id) FROM lines NOT INDEXED CROSS JOIN runs
                    ON runs.id = run WHERE lines.id > ? AND {which} GROUP BY run"""
        return dict(self._db.execute(query, after, *values))

    def _select(self, clauses: str, *values: object) -> list[Line]:
        rows = self._db.execute(f"SELECT id, at, kind, text FROM lines {clauses}", *values)
        return [Line(id, at, LineKind(kind), text) for id, at, kind, text in rows]
