"""How each job and loop stands, as any process can tell from the files and the history."""

import json
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.engine.checks import JobChecker
from claude_cron.engine.vitals import daemon_trouble
from claude_cron.model import policy
from claude_cron.model.job import Job
from claude_cron.model.limits import Hold
from claude_cron.model.lineage import why_waiting
from claude_cron.model.loop import LoopRecord
from claude_cron.model.outcome import TROUBLED_SKIPS, Cause, Outcome
from claude_cron.model.run import Run, Trigger
from claude_cron.model.state import Ending, Halt, JobState, why_paused
from claude_cron.model.text import count, one_line
from claude_cron.model.times import format_moment, iso
from claude_cron.store.history import ALL_RUNS, RunFilter
from claude_cron.store.holds import Holds
from claude_cron.store.job_files import JobFiles
from claude_cron.store.store import Store
from claude_cron.system.locks import Lock
from claude_cron.views.style import interval_in_words

RECENT = 10
ENDED_SHOWN_FOR = 86400
NO_DAEMON = (
    "The daemon is not running, so nothing will run. "
    "Start it with `claude-cron start`, or for good with `claude-cron service install`."
)
_UNTROUBLED = Outcome.OK, Outcome.RUNNING, Outcome.STOPPED, Outcome.LIMITED


class ShownState(StrEnum):
    ACTIVE = auto()
    RUNNING = auto()
    QUEUED = auto()
    PAUSED = auto()
    STOPPING = auto()  # a loop that ends after its current run
    BROKEN = auto()


class JobView(NamedTuple):
    name: str
    state: ShownState
    last: Run | None
    recent: list[Outcome]  # newest first
    doing: str  # the last line that its current run has logged
    problems: list[str]
    description: str = ""
    schedule: str = ""
    next_at: float | None = None
    halt: Halt | None = None
    loop: LoopRecord | None = None
    stuck: str = ""  # says so, if its run seems to hang

    @property
    def failures(self) -> int:
        return sum(outcome not in _UNTROUBLED for outcome in self.recent)

    @property
    def why_halted(self) -> str:
        return f"{self.name} is {why_paused(self.halt.reason, self.name)}" if self.halt else ""

    def as_json(self) -> dict[str, Any]:
        process = {"workdir": self.loop.workdir, "pid": self.loop.pid} if self.loop else {}
        return {
            "name": self.name,
            **process,
            "description": self.description,
            "schedule": self.schedule,
            "state": self.state,
            "ended": self.halt and self.halt._asdict(),
            "next_run": iso(self.next_at) if self.next_at else None,
            "last_run": self.last and self.last.as_json(),
            "recent_outcomes": self.recent,
            "recent_failures": self.failures,
            "problems": self.problems,
            "doing": self.doing or None,
        }


class Overview(NamedTuple):
    jobs: list[JobView]
    loops: list[JobView]
    ended_loops: list[Ending]
    daemon: int | None
    daemon_trouble: str | None
    hold: Hold | None
    all_paused: bool
    undelivered: dict[str, list[str]]  # by job or loop, which may be gone by now

    def obstacles(self, now: float) -> list[str]:
        """What keeps jobs and loops from running, though there is a process for them."""
        found = []
        if hold := self.hold:
            jobs = f"Claude jobs that use {hold.account}" if hold.account else "Claude jobs"
            if hold.model:
                jobs += f" on {hold.model.title()}"
            found.append(f"{jobs} hold until {format_moment(hold.until, now)}: {hold.reason}")
        if self.all_paused:
            found.append("All jobs are paused; `claude-cron unpause --all` resumes them.")
        return found

    def notices(self, now: float) -> list[str]:
        """All that needs the user's attention."""
        found = [problem for view in self.jobs + self.loops for problem in view.problems]
        found += [line for lines in self.undelivered.values() for line in lines]
        found += self.obstacles(now)
        found += filter(None, [self.daemon_trouble])
        return [*found, NO_DAEMON] if self.jobs and not self.daemon else found

    def as_json(self) -> dict[str, Any]:
        return {
            "daemon": {
                "running": bool(self.daemon),
                "pid": self.daemon,
                "problem": self.daemon_trouble,
            },
            "hold": self.hold and self.hold.as_json(),
            "all_paused": self.all_paused,
            "jobs": [job.as_json() for job in self.jobs],
            "loops": [loop.as_json() for loop in self.loops],
            "ended_loops": [ending.as_json() for ending in self.ended_loops],
            "undelivered": self.undelivered,
        }


def read_overview(store: Store, now: float) -> Overview:
    all_paused, loops = JobFiles(store.base).all_paused, store.loops.running()
    live = {loop.key for loop in loops if loop.interval is not None}
    endings = {each.job_key: each for each in store.endings.since(now - ENDED_SHOWN_FOR, ALL_RUNS)}
    daemon = Lock.of_daemon(store.base).holder()
    return Overview(
        jobs=_job_views(store, all_paused, now),
        loops=[_loop_view(store, loop, all_paused) for loop in loops],
        ended_loops=[each for key, each in endings.items() if each.is_of_loop and key not in live],
        daemon=daemon,
        daemon_trouble=daemon_trouble(store.base, daemon) if daemon else None,
        hold=next(iter(Holds(store.base).in_force()), None),
        all_paused=all_paused,
        undelivered=_undelivered(store),
    )


def _job_views(store: Store, all_paused: bool, now: float) -> list[JobView]:
    files, states, views = list(JobFiles(store.base)), store.states.all(), []
    checker = JobChecker(store.base, files, states)
    queued = {run.job_key: run.reason or why_waiting(run) for run in store.queue.waiting()}
    for file in files:
        view = _from_history(store, file.name, file.name)
        view.problems.extend(problem.text for problem in checker.problems(file))
        if not (job := file.job):
            views.append(view._replace(state=ShownState.BROKEN))
            continue
        state = policy.as_loaded(job, file.digest, states.get(job.key, JobState()), now)
        view = _scheduled(view, job, state, all_paused, now)
        if Outcome.RUNNING in view.recent:
            view = view._replace(state=ShownState.RUNNING)
        elif job.key in queued:
            view = view._replace(state=ShownState.QUEUED)
        if why := queued.get(job.key):
            view.problems.append(f"{job.name} is queued: {why}")
        for run in store.history.latest(1, RunFilter(key=job.key)):
            if run.cause is Cause.STUCK:
                if not Lock.of_job(store.base, job.name).holder():  # that run has ended since
                    continue
                view = view._replace(stuck=run.reason)
            if run.cause in (Cause.BROKEN_GATE, *TROUBLED_SKIPS):
                view.problems.append(f"{job.name} is skipped: {run.reason}")
        views.append(view)
    return views


def _loop_view(store: Store, loop: LoopRecord, all_paused: bool) -> JobView:
    view = _from_history(store, loop.name, loop.key)
    if loop.every is None:
        return view._replace(schedule="once", loop=loop)
    view = view._replace(schedule=interval_in_words(loop.every), loop=loop)
    if loop.stops_after_run:
        return view._replace(state=ShownState.STOPPING)
    if loop.is_paused or all_paused:
        return view._replace(state=ShownState.PAUSED)
    if loop.waits_for:
        view.problems.append(f"{loop.name} is waiting: {loop.waits_for}")
    return view._replace(next_at=loop.next_at)


def _from_history(store: Store, name: str, key: str) -> JobView:
    recent = store.history.recent_outcomes(key, RECENT)
    last = store.history.get(recent[0][0]) if recent else _ccrons_last_run(store.base, key)
    running = next((run_id for run_id, outcome in recent if outcome is Outcome.RUNNING), None)
    line = store.log.last_line(running) if running else None
    doing = one_line(line.labelled.rpartition("\n")[2]) if line else ""
    state = ShownState.RUNNING if running else ShownState.ACTIVE
    return JobView(name, state, last, [outcome for _, outcome in recent], doing, problems=[])


def _scheduled(view: JobView, job: Job, state: JobState, all_paused: bool, now: float) -> JobView:
    every = None if job.every is None else interval_in_words(job.every)
    timer = job.schedule or every or (job.at and f"at {job.at}")
    schedule = "; ".join(filter(None, [timer, *job.events])) or "by hand"
    halt = policy.current_halt(job, state, now)
    view = view._replace(description=job.description, schedule=schedule, halt=halt)
    if halt:
        view.problems.append(view.why_halted)
    if halt or all_paused or not job.enabled:
        return view._replace(state=ShownState.PAUSED)
    return view._replace(state=ShownState.ACTIVE, next_at=policy.next_start(job, state, now))


def _undelivered(store: Store) -> dict[str, list[str]]:
    lines = defaultdict(list)
    for job, target, error, messages, is_given_up in store.deliveries.failing():
        what = f"{count(messages, 'message')} not delivered to {target.label} ({error})"
        lines[job].append(f"{job}: {what}; {'given up' if is_given_up else 'still trying'}")
    return dict(lines)


def _ccrons_last_run(base: Path, name: str) -> Run | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        with open(f"{base}/state/{name}.json", "rb") as file:
            state = json.load(file)
        return Run(
            job=name,
            trigger=Trigger.CCRON,
            started_at=datetime.fromisoformat(state["started_at"]).timestamp(),
            duration_s=state["duration_ms"] / 1000,
            outcome=Outcome.FAILED if state["exit_code"] else Outcome.OK,
            reason=str(state.get("error", "")),
            summary=str(state.get("summary", "")),
        )
    return None
