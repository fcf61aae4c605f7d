"""Questions about the whole history, each asked so that it reads no more rows than it needs."""

from collections.abc import Mapping

from claude_cron.model import lineage
from claude_cron.model.run import Run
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


def active_since(history: History, since: float) -> list[Run]:
    """The runs that go on, or have ended or logged a line since that moment, which is recent."""
    ended = f"""{_WITH_NAMES} SELECT id FROM names CROSS JOIN runs ON id IN (
        SELECT id FROM runs WHERE job = name AND +outcome NOT IN ('queued', 'skipped', 'missed')
        ORDER BY id DESC LIMIT 2) WHERE started_at + duration_s >= ?1"""
    logged = "SELECT run FROM (SELECT run, at FROM lines ORDER BY id DESC LIMIT 200) WHERE at >= ?1"
    running = "SELECT id FROM runs WHERE outcome = 'running'"
    return list(history.select(f"WHERE id IN ({ended} UNION {logged} UNION {running})", since))


def calling_runs(history: History, env: Mapping[str, str]) -> list[Run]:
    """The run that a process with this environment is part of, if there is one."""
    job = env.get("CLAUDE_CRON_JOB")
    return list(history.latest(1, job, ran=True)) if job else []


def event_of_caller(history: History, env: Mapping[str, str]) -> dict[str, str]:
    """The event for a run that this process asks for. It holds only the lineage."""
    ancestors = lineage.ancestors_through(calling_runs(history, env))
    return lineage.with_lineage({}, lineage.Lineage(ancestors))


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
