"""How each job stands, as any process can tell from the files and the history."""

import json
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.claude.trust import Trust
from claude_cron.engine.scheduler import current_state
from claude_cron.model.job import Job
from claude_cron.model.lineage import why_waiting
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.run import Run
from claude_cron.model.text import one_line
from claude_cron.model.times import format_duration, format_moment, iso
from claude_cron.store import lease, queries
from claude_cron.store.agenda import Agenda, JobState
from claude_cron.store.deliveries import Deliveries
from claude_cron.store.history import History
from claude_cron.store.holds import Hold, longest_hold
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.system.locks import Lock

RECENT = 10
NO_DAEMON = (
    "The daemon is not running, so nothing will run. "
    "Start it with `claude-cron start`, or for good with `claude-cron service install`."
)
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
    doing: str  # the last line that its current run has logged
    halt: str = ""  # why its limits have paused it, which is among the problems too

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
            "doing": self.doing or None,
        }


class Overview(NamedTuple):
    jobs: list[JobView]
    daemon: int | None
    hold: Hold | None
    all_paused: bool
    loops: list[JobView]  # what runs from flags, in some terminal
    undelivered: dict[str, list[str]]  # by job or loop, which may be gone by now

    def obstacles(self, now: float) -> list[str]:
        """What keeps a daemon that runs from doing its work."""
        found = []
        if hold := self.hold:
            jobs = f"Claude jobs that use {hold.account}" if hold.account else "Claude jobs"
            if hold.model:
                jobs += f" on {hold.model.title()}"
            elif hold.met_by:
                jobs = "Runs of a job with an account of its own"
            found.append(f"{jobs} hold until {format_moment(hold.until, now)}: {hold.reason}")
        if self.all_paused:
            found.append("All jobs are paused; `claude-cron unpause --all` resumes them.")
        return found

    def notices(self, now: float) -> list[str]:
        """All that needs the user's attention."""
        found = [problem for job in self.jobs for problem in job.problems]
        found += [line for lines in self.undelivered.values() for line in lines]
        found += self.obstacles(now)
        return [*found, NO_DAEMON] if self.jobs and not self.daemon else found

    def as_json(self) -> dict[str, Any]:
        return {
            "daemon": {"running": bool(self.daemon), "pid": self.daemon},
            "hold": self.hold and self.hold._asdict() | {"until": iso(self.hold.until)},
            "all_paused": self.all_paused,
            "jobs": [job.as_json() for job in self.jobs],
            "loops": [loop.as_json() for loop in self.loops],
            "undelivered": self.undelivered,
        }


def survey(base: Path, history: History, now: float) -> Overview:
    files, agenda, trust = JobFiles(base), Agenda(history), Trust(os.environ)
    states = agenda.states()
    queued = {run.job: run.reason or why_waiting(run) for run in agenda.queued()}
    all_paused, views = files.all_paused, []
    for file in files:
        view = _from_history(base, history, file.name)
        view = view._replace(state="broken", problems=problems(file, trust))
        if job := file.job:
            state = current_state(job, file.digest, states.get(job.name), now)
            view = _scheduled(view, job, state, all_paused, now)
            if (running := Outcome.RUNNING in view.recent) or job.name in queued:
                view = view._replace(state="running" if running else "queued")
            if why := queued.get(job.name):
                view.problems.append(f"{job.name} is queued: {why}")
            for run in history.latest(1, job.name):
                if run.cause in (Cause.BROKEN_GATE, Cause.CYCLE):
                    view.problems.append(f"{job.name} is skipped: {run.reason}")
        views.append(view)
    fileless = {info.job for info in lease.living(base)} - {"", *(view.name for view in views)}
    loops = [
        _from_history(base, history, name)._replace(schedule="in a terminal")
        for name in sorted(fileless)
    ]
    daemon, undelivered = Lock.of_daemon(base).holder(), Deliveries(history).troubles()
    return Overview(views, daemon, longest_hold(base), all_paused, loops, undelivered)


def problems(file: JobFile, trust: Trust) -> list[str]:
    found = file.errors + file.warnings
    if job := file.job:
        missing = not os.path.isdir(job.workdir) and f"there is no folder {job.workdir}"
        if warning := missing or trust.warning(job):
            found.append(f"{file.path}:{file.reading.lines.get('workdir', 1)}: warning: {warning}")
    return found


def _from_history(base: Path, history: History, name: str) -> JobView:
    recent = history.recent_outcomes(name, RECENT)
    last = history.get(recent[0][0]) if recent else _ccrons_last_run(base, name)
    running = next((run_id for run_id, outcome in recent if outcome is Outcome.RUNNING), None)
    doing = queries.latest_line(history, running).text.rpartition("\n")[2] if running else ""
    state, outcomes = "running" if running else "active", [outcome for _, outcome in recent]
    return JobView(name, "", "", state, None, last, outcomes, [], one_line(doing))


def _scheduled(view: JobView, job: Job, state: JobState, all_paused: bool, now: float) -> JobView:
    every = job.every and f"every {format_duration(job.every)}"
    timer = job.schedule or every or (job.at and f"at {job.at}")
    schedule = "; ".join(filter(None, [timer, *job.events])) or "by hand"
    view = view._replace(description=job.description, schedule=schedule)
    if state.halted:
        resume = f"`claude-cron unpause {job.name}` resumes it"
        view = view._replace(halt=f"{job.name} is paused: {state.halted}; {resume}")
        view.problems.append(view.halt)
    if state.halted or all_paused or not job.enabled:
        return view._replace(state="paused")
    return view._replace(state="active", next_at=job.next_start(max(state.seen, now), state.anchor))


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
