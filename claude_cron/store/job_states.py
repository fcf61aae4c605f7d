"""The `jobs` table, with each job file's state, and the `endings` table, with each halt."""

from typing import Any

from claude_cron.model.state import EndCause, Ending, Halt, JobState
from claude_cron.store.database import Queries, marks
from claude_cron.store.history import RunFilter

_PLAIN = [name for name in JobState._fields if name not in ("halt", "queue")]
_COLUMNS = ", ".join(["job_key", *_PLAIN, "halt_cause", "halt_reason"])
_ENDING_COLUMNS = ", ".join(Ending._fields)


class JobStates(Queries):
    """A state is stored and read without its `queue`, which RunQueue holds."""

    def get(self, key: str) -> JobState:
        row = self._db.execute(f"SELECT {_COLUMNS} FROM jobs WHERE job_key = ?", key).fetchone()
        return _to_state(row) if row else JobState()

    def all(self) -> dict[str, JobState]:
        return {row[0]: _to_state(row) for row in self._db.execute(f"SELECT {_COLUMNS} FROM jobs")}

    def halted(self) -> set[str]:
        return set(self._db.column("SELECT job_key FROM jobs WHERE halt_cause IS NOT NULL"))

    def latest_seen(self) -> float:
        return float(self._db.value("SELECT max(seen) FROM jobs") or 0)

    def clear(self) -> None:
        self._db.execute("DELETE FROM jobs")

    def save(self, key: str, state: JobState) -> None:
        values = key, *(getattr(state, name) for name in _PLAIN), *(state.halt or (None, None))
        self._db.execute(f"REPLACE INTO jobs ({_COLUMNS}) VALUES ({marks(len(values))})", *values)


class Endings(Queries):
    def add(self, ending: Ending) -> int:
        """Returns its id."""
        statement = f"INSERT INTO endings ({_ENDING_COLUMNS}) VALUES ({marks(len(ending))})"
        return self._db.execute(statement, *ending).lastrowid or 0

    def get(self, ending_id: int) -> Ending | None:
        return next(iter(self._select("id = ?", ending_id)), None)

    def since(self, moment: float, of: RunFilter) -> list[Ending]:
        which, values = of.condition()
        return self._select(f"at >= ? AND {which}", moment, *values)

    def prune(self, before: float) -> None:
        self._db.execute("DELETE FROM endings WHERE at < ?", before)

    def _select(self, condition: str, *values: object) -> list[Ending]:
        query = f"SELECT {_ENDING_COLUMNS} FROM endings WHERE {condition} ORDER BY at"
        endings = map(Ending._make, self._db.execute(query, *values))
        return [ending._replace(cause=EndCause(ending.cause)) for ending in endings]


def _to_state(row: tuple[Any, ...]) -> JobState:
    *plain, cause, reason = row[1:]
    return JobState._make([*plain, Halt(EndCause(cause), reason) if cause else None, ()])
