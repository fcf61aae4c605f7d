"""What starts a run other than the time, as named pieces of text."""

from collections.abc import Iterable

from claude_cron.model.job import Job
from claude_cron.model.lineage import without_lineage
from claude_cron.model.options import JobType
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run, Trigger
from claude_cron.model.times import iso

Event = dict[str, str]

PARENT_OUTPUT = 1000  # characters from each end
CLOCK_VARIABLES = {
    "date": "%Y-%m-%d",
    "time": "%H:%M",
    "datetime": "%Y-%m-%d_%H-%M-%S",
    "date_hour": "%Y-%m-%d_%H",
    "timestamp": "%s",
    "week_number": "%-V",
    "year": "%Y",
    "month": "%m",
    "day": "%d",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
}
# Variables and the MCP server use claudecron's words, which its users' scripts compare with.
STATUSES = dict.fromkeys(Outcome, "failure") | {
    Outcome.QUEUED: "pending",
    Outcome.RUNNING: "running",
    Outcome.OK: "success",
    Outcome.TIMEOUT: "timeout",
    Outcome.SKIPPED: "skipped",
    Outcome.MISSED: "skipped",
    Outcome.STOPPED: "cancelled",
}
_TRIGGER_TYPES = {
    Trigger.HAND: "manual",
    Trigger.REQUEST: "manual",
    Trigger.SCHEDULE: "scheduled",
    Trigger.LOOP: "interval",
    Trigger.WATCH: "file_watch",
    Trigger.AFTER: "dependency",
}


def status(run: Run) -> str:
    return STATUSES[run.outcome]


def trigger_type(run: Run) -> str:
    return _TRIGGER_TYPES.get(run.trigger, run.trigger)


def task_type(job: Job) -> str:
    return "bash" if job.type is JobType.SHELL else "subagent"


def with_paths(event: Event, paths: Iterable[str]) -> Event:
    """One a line. A name with a line break is left out: it would read as two other files."""
    return event | {"file_paths": "\n".join(path for path in paths if "\n" not in path)}


def merged(earlier: Event, later: Event) -> Event:
    """The later event, with the paths of both."""
    paths = [path for each in (earlier, later) for path in each.get("file_paths", "").split("\n")]
    return with_paths(later, filter(None, dict.fromkeys(paths))) if any(paths) else later


def is_repeat(earlier: Event, later: Event) -> bool:
    timeless = {"timestamp": ""}
    return without_lineage(earlier) | timeless == without_lineage(later) | timeless


def exit_code(run: Run) -> int | None:
    return 0 if run.outcome is Outcome.OK else run.exit_code


def after_run(run: Run, job: Job) -> Event:
    """What a job is told of the run that it follows."""
    parent = {
        "task_id": run.job,
        "task_name": job.title or job.name,
        "task_type": task_type(job),
        "execution_id": run.id,
        "status": status(run),
        "started_at": iso(run.started_at),
        "completed_at": iso(run.ended_at),
        "duration_ms": round(run.duration_s * 1000),
        "output": _both_ends(run.answer),
        "error": "" if run.outcome is Outcome.OK else run.reason,
        "exit_code": exit_code(run),
    }
    told = {f"parent_{key}": str(value) for key, value in parent.items() if value is not None}
    return {"triggered_by": run.job} | told


def _both_ends(output: str) -> str:
    """An error is mostly at the end. Each `…` lets the redactor find a secret that a cut splits."""
    left_out = len(output) - 2 * PARENT_OUTPUT
    mark = f"…\n[{left_out:,} characters left out]\n…"
    if left_out <= len(mark):
        return output
    return output[:PARENT_OUTPUT] + mark + output[-PARENT_OUTPUT:]
