"""What the runs of a period add up to: in all, by job and by tool."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from claude_cron.model.changes import Changes
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import CallResult, Run, Usage
from claude_cron.model.state import Ending
from claude_cron.model.times import iso
from claude_cron.model.tool_use import ToolUse, tool_statistics

DID_NOT_RUN = Outcome.SKIPPED, Outcome.MISSED


class Setback(NamedTuple):
    """The times that one job did not end well, for one reason."""

    latest: Run
    times: int

    def as_json(self) -> dict[str, Any]:
        run = self.latest
        latest = {"latest_id": run.id, "latest_at": iso(run.started_at)}
        what = {"job": run.job, "outcome": run.outcome, "cause": run.cause, "reason": run.reason}
        return what | {"times": self.times} | latest


class RepeatedWarning(NamedTuple):
    """The times that one job's runs had one warning."""

    text: str
    latest: Run
    times: int

    def as_json(self) -> dict[str, Any]:
        run = self.latest
        latest = {"latest_id": run.id, "latest_at": iso(run.started_at)}
        return {"job": run.job, "warning": self.text, "times": self.times} | latest


class Totals:
    def __init__(self, records: Sequence[Run]) -> None:
        self.records = records
        self.runs = [run for run in records if run.outcome not in DID_NOT_RUN]
        counts: Counter[Outcome] = Counter()
        for record in records:
            counts[record.outcome] += record.repeats
        self.outcomes = {outcome: counts[outcome] for outcome in Outcome if outcome in counts}
        self.duration_s = sum(run.duration_s for run in self.runs)
        self.usage = Usage.total(run.usage for run in self.runs)
        self.cost_usd = sum(run.cost_usd or 0 for run in self.runs)
        self.changes = Changes()
        for run in self.runs:
            if run.changes and not run.changes.is_empty and run.work in ("", "kept"):
                self.changes = self.changes.followed_by(run.changes)

    @property
    def answered(self) -> list[Run]:
        return [run for run in self.runs if run.answer.strip()]

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": len(self.runs),
            "outcomes": self.outcomes,
            "duration_s": round(self.duration_s, 3),
            "tokens": self.usage.tokens,
            "usage": self.usage._asdict(),
            "cost_usd": round(self.cost_usd, 6),
            "changes": self.changes.as_json(),
        }


def _tool_as_json(tool: ToolUse) -> dict[str, Any]:
    slowest = tool.slowest
    return {
        "name": tool.name,
        "calls": tool.calls,
        "errors": tool.results[CallResult.ERROR],
        "denied": tool.results[CallResult.DENIED],
        "duration_s": round(tool.duration_s, 3),
        "slowest": {
            "duration_s": slowest.duration_s,
            "detail": slowest.detail,
            "id": tool.slowest_run,
        },
    }


class Report:
    def __init__(
        self,
        records: list[Run],
        endings: list[Ending],
        since: float,
        until: float,
        notices: list[str],
    ) -> None:
        """The records and the endings come oldest first."""
        self.endings = endings
        self.since, self.until, self.notices = since, until, notices
        self.total = Totals(records)
        by_job = defaultdict(list)
        for record in records:
            by_job[record.job].append(record)
        self.jobs = {name: Totals(by_job[name]) for name in sorted(by_job)}
        self.setbacks = _setbacks(records)
        self.warnings = _warnings(records)
        self.tools = tool_statistics((run.id, run.tools) for run in records)

    def as_json(self) -> dict[str, Any]:
        return {
            "since": iso(self.since),
            "until": iso(self.until),
            "notices": self.notices,
            "totals": self.total.as_json(),
            "jobs": [{"name": name} | totals.as_json() for name, totals in self.jobs.items()],
            "endings": [ending.as_json() for ending in self.endings],
            "setbacks": [setback.as_json() for setback in self.setbacks],
            "warnings": [warning.as_json() for warning in self.warnings],
            "tools": [_tool_as_json(tool) for tool in self.tools],
            "runs": [record.as_json() for record in self.total.records],
        }


def _setbacks(records: list[Run]) -> list[Setback]:
    """The latest first, but skips last: most are a gate doing what it is for."""
    found: dict[tuple[str, Outcome, str], Setback] = {}
    for run in reversed(records):
        if run.outcome not in (Outcome.OK, Outcome.RUNNING):
            latest, times = found.get(key := (run.job, run.outcome, run.reason), (run, 0))
            found[key] = Setback(latest, times + run.repeats)
    return sorted(found.values(), key=lambda setback: setback.latest.outcome is Outcome.SKIPPED)


def _warnings(records: list[Run]) -> list[RepeatedWarning]:
    """The latest first."""
    runs = defaultdict(list)
    for run in reversed(records):
        for text in run.warnings:
            runs[run.job, text].append(run)
    return [RepeatedWarning(text, each[0], len(each)) for (_, text), each in runs.items()]
