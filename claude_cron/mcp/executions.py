"""Runs, as claudecron's executions and its reports on tools."""

from datetime import datetime, timedelta
from typing import Literal

from claude_cron.mcp.claudecron.schema import Json
from claude_cron.model.errors import UserError
from claude_cron.model.events import STATUSES, exit_code, status, trigger_type
from claude_cron.model.lineage import without_lineage
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import CallResult, Run
from claude_cron.model.times import iso
from claude_cron.model.tool_use import tool_statistics
from claude_cron.store.history import History, RunCounts, RunFilter
from claude_cron.store.run_log import LineKind, RunLog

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
    return [
        _outline(run) | {"duration_ms": _duration(run, "N/A"), "trigger": trigger_type(run)}
        for run in history.newest_first(RunFilter(job), outcomes, limit)
    ]


def execution(log: RunLog, run: Run) -> Json:
    return _outline(run) | {
        "completed_at": iso(run.ended_at) if run.is_over else None,
        "duration_ms": _duration(run, None),
        "trigger_type": trigger_type(run),
        "trigger_context": without_lineage(run.event),
        "outcome": run.outcome,
        "exit_code": exit_code(run),
        "error": run.reason if run.is_over and run.outcome is not Outcome.OK else None,
        "output": (output := _output(log, run)),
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


def progress(log: RunLog, run: Run) -> Json:
    output = _output(log, run)
    return {
        "status": status(run),
        "output_length": len(output),
        "thinking_length": 0,  # it is never kept
        "latest_output": output[-LATEST:],
        "latest_thinking": "",
        "full_output_available": len(output) > LATEST,
        "full_thinking_available": False,
    }


def counts(history: History, job: str | None = None) -> dict[str, RunCounts]:
    """For each job, the runs that have ended as a success, a failure or a timeout."""
    ended = [o for o, word in STATUSES.items() if word in ("success", "failure", "timeout")]
    return history.counts(RunFilter(key=job), ended)


def analytics(
    history: History, job: str | None, start: str | None, end: str | None, limit: int, kind: Report
) -> Json:
    first, last = _moment(start or "1970-01-01"), _moment(end or "9000-01-01", is_end=True)
    uses = tool_statistics(history.tool_calls(RunFilter(job)), first, last)
    tools: list[Json] = [
        {
            "tool_name": use.name,
            "total_calls": use.calls,
            "successful_calls": use.results[CallResult.OK],
            "failed_calls": use.calls - use.results[CallResult.OK],
            "avg_duration_ms": round(1000 * use.duration_s / (use.timed_calls or 1)),
            "total_duration_ms": round(1000 * use.duration_s),
            "first_used": iso(use.first_at),
            "last_used": iso(use.last_at),
        }
        for use in uses
    ]
    calls, timed = sum(use.calls for use in uses), sum(use.timed_calls for use in uses)
    successes = sum(use.results[CallResult.OK] for use in uses)
    ms = 1000 * sum(use.duration_s for use in uses)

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


def _duration(run: Run, unknown: str | None) -> int | str | None:
    return round(run.duration_s * 1000) if run.is_over else unknown


def _output(log: RunLog, run: Run) -> str:
    """What a script has written; Claude's answer; or, until it has one, the run's log."""
    lines = log.lines(run.id or 0)
    if run.is_over:
        errors = [line.text for line in lines if line.kind is LineKind.STDERR]
        return "\n".join(filter(None, [run.answer, *errors]))
    if any(line.kind is LineKind.PROMPT for line in lines):
        return "\n".join(line.labelled for line in lines)
    return "\n".join(line.text for line in lines if line.kind in (LineKind.STDOUT, LineKind.STDERR))


def _moment(text: str, is_end: bool = False) -> float:
    """A date that ends a period is part of it."""
    try:
        moment = datetime.fromisoformat(text) + timedelta(days=is_end and len(text) <= 10)
        return moment.timestamp()
    except ValueError, OverflowError:
        raise UserError(f"{text[:60]!r} is not a date; write it like 2027-03-14") from None
