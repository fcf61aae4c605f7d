"""Runs, as claudecron's executions and its reports on tools."""

from datetime import datetime, timedelta
from typing import Literal

from claude_cron.mcp.claudecron.ledger import CREATED
from claude_cron.mcp.claudecron.schema import Json
from claude_cron.model.errors import UserError
from claude_cron.model.events import STATUSES, exit_code, status, trigger_type
from claude_cron.model.lineage import without_lineage
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import CallResult, Run
from claude_cron.model.times import iso
from claude_cron.store.history import History

Status = Literal["pending", "running", "success", "failure", "timeout", "skipped", "cancelled"]
Report = Literal["summary", "most_used", "slowest", "failure_rate", "all"]
LATEST = 500


def find(history: History, execution_id: str | int) -> Run:
    text = str(execution_id)
    if text.isdecimal() and len(text) < 18 and (run := history.get(int(text))):
        return run
    raise UserError(f"there is no execution {text[:60]}; claudecron_list_executions lists them")


def listing(history: History, job: str | None, wanted: Status | None, limit: int) -> list[Json]:
    outcomes = [outcome for outcome, word in STATUSES.items() if wanted in (None, word)]
    which = f"outcome IN ({', '.join('?' * len(outcomes))})" + " AND job = ?" * bool(job)
    values = *outcomes, *filter(None, [job]), limit
    runs = history.select(f"WHERE {which} ORDER BY id DESC LIMIT ?", *values)
    return [
        _outline(run) | {"duration_ms": _duration(run, "N/A"), "trigger": trigger_type(run)}
        for run in runs
    ]


def execution(history: History, run: Run) -> Json:
    return _outline(run) | {
        "completed_at": iso(run.ended_at) if _is_over(run) else None,
        "duration_ms": _duration(run, None),
        "trigger_type": trigger_type(run),
        "trigger_context": without_lineage(run.event),
        "outcome": run.outcome,
        "exit_code": exit_code(run),
        "error": run.reason if _is_over(run) and run.outcome is not Outcome.OK else None,
        "output": (output := _output(history, run)),
        "output_truncated": output.startswith("…"),
        "tool_calls": [
            {
                "tool_name": call.name,
                "tool_input": call.detail,
                "timestamp": iso(call.started_at),
                "duration_ms": call.duration_s and round(call.duration_s * 1000),
                "success": call.result is CallResult.OK,
            }
            for call in run.tools
        ],
        "sdk_usage": {f"{kind}_tokens": amount for kind, amount in run.usage._asdict().items()},
        "cost_usd": run.cost_usd,
    }


def progress(history: History, run: Run) -> Json:
    output = _output(history, run)
    return {
        "status": status(run),
        "output_length": len(output),
        "thinking_length": 0,  # it is never kept
        "latest_output": output[-LATEST:],
        "latest_thinking": "",
        "full_output_available": len(output) > LATEST,
        "full_thinking_available": False,
    }


def counts(history: History, job: str | None = None) -> dict[str, tuple[int, int, float]]:
    """For each job: the runs that have ended, how many succeeded, and when the last began.

    Those from before it was created were another task's. SQLite may round that time as it reads it.
    """
    ended = [o for o, word in STATUSES.items() if word in ("success", "failure", "timeout")]
    query = f"""SELECT runs.job, count(*), sum(outcome = 'ok'), max(started_at)
                FROM runs LEFT JOIN memos ON memos.job = runs.job AND key = ?
                WHERE outcome IN ({", ".join("?" * len(ended))}) {"AND runs.job = ?" * bool(job)}
                AND started_at >= coalesce(value - 1e-6, 0) GROUP BY runs.job"""
    rows = history.db.execute(query, (CREATED, *ended, *filter(None, [job])))
    return {name: (runs, successes, last) for name, runs, successes, last in rows}


def analytics(
    history: History, job: str | None, start: str | None, end: str | None, limit: int, kind: Report
) -> Json:
    query = f"""
        WITH calls AS (
            SELECT json_extract(value, '$[0]') AS name, json_extract(value, '$[2]') AS at,
                   json_extract(value, '$[3]') * 1000 AS ms, json_extract(value, '$[4]') AS result
            FROM runs, json_each(runs.tools) WHERE runs.tools != '[]' {"AND job = ?" * bool(job)}
        )
        SELECT name, count(*), sum(result = 'ok'), count(ms), total(ms), min(at), max(at)
        FROM calls WHERE at >= ? AND at <= ? GROUP BY name"""
    period = _moment(start or "1970-01-01"), _moment(end or "9000-01-01", is_end=True)
    rows = history.db.execute(query, (*filter(None, [job]), *period)).fetchall()
    tools = [
        {
            "tool_name": name,
            "total_calls": calls,
            "successful_calls": successes,
            "failed_calls": calls - successes,
            "avg_duration_ms": round(ms / (timed or 1)),
            "total_duration_ms": round(ms),
            "first_used": iso(first),
            "last_used": iso(last),
        }
        for name, calls, successes, timed, ms, first, last in rows
    ]
    calls, successes, timed, ms = (sum(row[column] for row in rows) for column in range(1, 5))

    def top(among: list[Json], key: str) -> list[Json]:
        return sorted(among, key=lambda tool: -tool[key])[:limit]

    summary = {
        "total_tool_calls": calls,
        "unique_tools": len(tools),
        "most_used_tool": top(tools, "total_calls")[0]["tool_name"] if tools else None,
        "success_rate": round(100 * successes / (calls or 1), 1),
        "avg_tool_duration_ms": round(ms / (timed or 1)),
    }
    failing = [
        tool | {"failure_rate": tool["failed_calls"] / tool["total_calls"]}
        for tool in tools
        if tool["failed_calls"]
    ]
    reports = {
        "summary": ("summary", summary),
        "most_used": ("most_used_tools", top(tools, "total_calls")),
        "slowest": ("slowest_tools", top(tools, "avg_duration_ms")),
        "failure_rate": ("high_failure_rate_tools", top(failing, "failure_rate")),
    }
    return dict(report for name, report in reports.items() if kind in (name, "all"))


def _outline(run: Run) -> Json:
    return {
        "id": str(run.id),
        "task_id": run.job,
        "status": status(run),
        "started_at": iso(run.started_at),
    }


def _is_over(run: Run) -> bool:
    return run.outcome not in (Outcome.QUEUED, Outcome.RUNNING)


def _duration(run: Run, unknown: str | None) -> int | str | None:
    return round(run.duration_s * 1000) if _is_over(run) else unknown


def _output(history: History, run: Run) -> str:
    """What a script has written; Claude's answer; or, until it has one, the run's log."""
    lines = [line.text for line in history.lines(run.id or 0)]
    if not _is_over(run):
        written = [text[8:] for text in lines if text.startswith(("stdout: ", "stderr: "))]
        is_claude = any(text.startswith("prompt: ") for text in lines)
        return "\n".join(lines if is_claude else written)
    errors = [text[8:] for text in lines if text.startswith("stderr: ")]
    return "\n".join(filter(None, [run.answer, *errors]))


def _moment(text: str, is_end: bool = False) -> float:
    """A date that ends a period is part of it."""
    try:
        moment = datetime.fromisoformat(text) + timedelta(days=is_end and len(text) <= 10)
        return moment.timestamp()
    except (ValueError, OverflowError):
        raise UserError(f"{text[:60]!r} is not a date; write it like 2027-03-14") from None
