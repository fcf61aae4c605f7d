"""Questions about the whole history, each asked so that it reads no more rows than it needs."""

from claude_cron.core.record import Run
from claude_cron.store.history import History, Line

# DISTINCT would read the whole index; this hops from each name to the next.
_WITH_NAMES = """WITH RECURSIVE names (name) AS (
    SELECT min(job) FROM runs
    UNION ALL
    SELECT (SELECT min(job) FROM runs WHERE job > name) FROM names WHERE name IS NOT NULL
)"""


def latest_line(history: History, run_id: int | None) -> Line:
    query = "SELECT id, at, text FROM lines WHERE run = ? ORDER BY id DESC LIMIT 1"
    return next(map(Line._make, history.db.execute(query, (run_id,))), Line(0, 0, ""))


def runs_since(history: History, since: float, job: str | None) -> list[Run]:
    """The records that reach into the time since then, oldest first."""
    wanted = "outcome != 'queued' AND job = coalesce(?2, job)"
    # One that began earlier is among its job's last few: a run, and the skips that it caused.
    earlier = f"""{_WITH_NAMES} SELECT id FROM names CROSS JOIN runs ON id IN (
        SELECT id FROM runs WHERE job = name AND +started_at < ?1 ORDER BY id DESC LIMIT 5)"""
    reaching_in = f"id IN ({earlier}) AND (outcome = 'running' OR started_at + duration_s >= ?1)"
    return [
        run
        for which in (reaching_in, "started_at >= ?1")
        for run in history.select(f"WHERE {which} AND {wanted} ORDER BY started_at", since, job)
    ]
