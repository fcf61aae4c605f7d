"""How each job stands, as any process can tell from the files and the history."""

import json
import math
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.claude.trust import Trust
from claude_cron.core.job import Job
from claude_cron.core.outcome import Outcome
from claude_cron.core.record import Run
from claude_cron.core.times import format_duration, iso
from claude_cron.daemon.scheduler import current_state, next_due
from claude_cron.store.agenda import Agenda, JobState
from claude_cron.store.history import History
from claude_cron.store.hold import Hold, HoldFile
from claude_cron.store.jobs import JobFile, JobFiles
from claude_cron.store.locks import Lock

RECENT = 10
_UNTROUBLED = Outcome.OK, Outcome.RUNNING, Outcome.STOPPED, Outcome.LIMITED


class JobView(NamedTuple):
    name: str
    description: str
    schedule: str
    state: str  # active, running, queued, paused or broken
    next_at: float | None
    last: Run | None
    recent: list[Outcome]  # newest first
    problems: list[str]

    @property
    def failures(self) -> int:
        return sum(outcome not in _UNTROUBLED for outcome in self.recent)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "schedule": self.schedule,
            "state": self.state,
            "next_run": iso(self.next_at) if self.next_at else None,
            "last_run": self.last and self.last.as_json(),
            "recent_outcomes": self.recent,
            "recent_failures": self.failures,
            "problems": self.problems,
        }


class Overview(NamedTuple):
    jobs: list[JobView]
    daemon: int | None
    hold: Hold | None
    all_paused: bool

    def as_json(self) -> dict[str, Any]:
        return {
            "daemon": {"running": bool(self.daemon), "pid": self.daemon},
            "hold": self.hold and self.hold._asdict() | {"until": iso(self.hold.until)},
            "all_paused": self.all_paused,
            "jobs": [job.as_json() for job in self.jobs],
        }


def survey(base: Path, history: History, now: float) -> Overview:
    files, agenda, trust = JobFiles(base), Agenda(history), Trust(os.environ)
    states, queued = agenda.states(), {run.job for run in agenda.queued()}
    all_paused, views = files.all_paused, []
    for file in files:
        recent = history.recent_outcomes(file.name, RECENT)
        last = history.get(recent[0][0]) if recent else _ccrons_last_run(base, file.name)
        outcomes = [outcome for _, outcome in recent]
        view = JobView(file.name, "", "", "broken", None, last, outcomes, problems(file, trust))
        if job := file.job:
            state = current_state(job, file.digest, states.get(job.name), now)
            view = _scheduled(view, job, state, all_paused, now)
            if Outcome.RUNNING in outcomes or job.name in queued:
                view = view._replace(state="running" if Outcome.RUNNING in outcomes else "queued")
        views.append(view)
    return Overview(views, Lock.of_daemon(base).holder(), HoldFile(base).current(), all_paused)


def problems(file: JobFile, trust: Trust) -> list[str]:
    found = file.errors + file.warnings
    if job := file.job:
        missing = not os.path.isdir(job.workdir) and f"there is no folder {job.workdir}"
        if warning := missing or trust.warning(job):
            found.append(f"{file.path}:{file.reading.lines.get('workdir', 1)}: warning: {warning}")
    return found


def _scheduled(view: JobView, job: Job, state: JobState, all_paused: bool, now: float) -> JobView:
    every = job.every and f"every {format_duration(job.every)}"
    schedule = job.schedule or every or (job.at and f"at {job.at}") or "by hand"
    view = view._replace(description=job.description, schedule=schedule)
    if state.halted:
        resume = f"`claude-cron unpause {job.name}` resumes it"
        view.problems.append(f"{job.name} is paused: {state.halted}; {resume}")
    if state.halted or all_paused or not job.enabled:
        return view._replace(state="paused")
    state.seen = max(state.seen, now)
    due = next_due(job, state)
    return view._replace(state="active", next_at=due if due < math.inf else None)


def _ccrons_last_run(base: Path, name: str) -> Run | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        with open(f"{base}/state/{name}.json", "rb") as file:
            state = json.load(file)
        return Run(
            job=name,
            trigger="ccron",
            started_at=datetime.fromisoformat(state["started_at"]).timestamp(),
            duration_s=state["duration_ms"] / 1000,
            outcome=Outcome.FAILED if state["exit_code"] else Outcome.OK,
            reason=str(state.get("error", "")),
            summary=str(state.get("summary", "")),
        )
    return None
