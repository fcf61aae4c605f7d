"""What the management tools do, on the job files, the history and the daemon."""

import math
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from claude_cron.claude.user_hooks import KNOWN_KEYS, as_text, is_out_of_reach, read_event
from claude_cron.engine.callers import calling_runs
from claude_cron.engine.checks import JobChecker
from claude_cron.engine.control import Control
from claude_cron.engine.cut_off import mark_cut_off
from claude_cron.engine.triggers.queueing import offer
from claude_cron.mcp import executions
from claude_cron.mcp.claudecron.catalog import Catalog
from claude_cron.mcp.claudecron.from_job import trigger
from claude_cron.mcp.claudecron.masking import masked
from claude_cron.mcp.claudecron.schema import Json, Task
from claude_cron.model import policy
from claude_cron.model.errors import UserError
from claude_cron.model.events import task_type
from claude_cron.model.hook_filter import HOOK_EVENTS
from claude_cron.model.job import Job
from claude_cron.model.run import Trigger
from claude_cron.model.state import JobState
from claude_cron.model.times import iso
from claude_cron.store.history import History, RunCounts
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.store.store import Store
from claude_cron.system.clock import refresh_zone
from claude_cron.system.locks import Lock
from claude_cron.system.time_limit import cpu_limit

_NO_DAEMON = (
    "no daemon is running, so nothing starts by itself; the user can start one with "
    "`claude-cron service install` or `claude-cron start`"
)
_READ_ONLY = (
    *("id", "file", "created_at", "updated_at", "last_run", "next_run"),
    *("run_count", "success_count", "failure_count"),
)
PATTERN_TIMEOUT = 0.1  # seconds of computing


class Manager:
    def __init__(self, base: Path, allow_privileged: bool) -> None:
        self._base, self._files = base, JobFiles(base)
        self.store = Store(base)
        self._control = Control(self.store)
        self._catalog = Catalog(self.store, os.getcwd(), allow_privileged)
        self._due: dict[str, tuple[object, float]] = {}

    @property
    def history(self) -> History:
        mark_cut_off(self.store)
        return self.store.history

    @property
    def catalog(self) -> Catalog:
        self._catalog.refresh()
        return self._catalog

    def check_caller(self) -> None:
        if name := os.environ.get("CLAUDE_CRON_JOB"):
            file = self._files.read(name)
            if not (file and file.job and file.job.manage_jobs):
                needed = "its job file says `manage_jobs: true`"
                raise UserError(
                    f"this is a run of {name}, which cannot manage jobs unless {needed}"
                )

    def refresh(self) -> None:
        """A server can outlast the history file and the time zone that it started with."""
        self.store.db.let_go_if_replaced()
        if refresh_zone():
            self._due.clear()

    def add(self, task: Task) -> str:
        file, notes = self.catalog.add(task)
        self._control.end_halt(file.valid())  # a deleted task of this name may have been halted
        return self._confirm("Created", file, notes)

    def update(self, name: str, updates: Mapping[str, object]) -> str:
        changes = {key: value for key, value in updates.items() if key not in _READ_ONLY}
        created_at = self._created_at(self._files.get(name).name)
        file, notes = self.catalog.update(name, changes)
        self.store.tasks.note_creation(file.name, created_at)  # the file's time no longer tells
        if changes.get("enabled"):
            self._control.end_halt(file.valid())
        return self._confirm("Updated", file, notes)

    def delete(self, name: str) -> str:
        kept, changes = self.catalog.delete(name)
        notes = [f"its file is now {kept}, and its executions stay", *changes]
        return "\n".join([f"Deleted task {name}", *(f"Note: {note}" for note in notes)])

    def task(self, name: str) -> Json:
        file, task = self._files.get(name), masked(self.catalog.task(name))
        counts = executions.counts(self.history, file.name)
        runs, successes, last = counts.get(file.name, RunCounts())
        state = self.store.states.get(file.name)
        return {"id": file.name, **task} | {
            "enabled": _is_enabled(file, state),
            "file": str(file.path),
            "created_at": iso(self._created_at(file.name)),
            "updated_at": iso(self._files.written_at(file.name)),
            "last_run": last and iso(last),
            "next_run": self._next_run(file, state),
            "run_count": runs,
            "success_count": successes,
            "failure_count": runs - successes,
        }

    def tasks(self) -> list[Json]:
        counts, states, listed = executions.counts(self.history), self.store.states.all(), []
        for file in self.catalog.newest_first():
            job, state = file.job, states.get(file.name, JobState())
            runs, successes, last = counts.get(file.name, RunCounts())
            entry = {
                "id": file.name,
                "name": (job and job.title) or file.name,
                "type": task_type(job) if job else "N/A",
                "enabled": _is_enabled(file, state),
                "trigger": self._trigger_type(job) if job else "N/A",
                "next_run": self._next_run(file, state) or "N/A",
                "last_run": iso(last) if last else "Never",
                "runs": runs,
                "success_rate": f"{successes / runs:.1%}" if runs else "N/A",
            }
            listed.append(entry if job else entry | {"errors": file.errors})
        return listed

    def run(self, name: str, override_conditions: bool) -> int | None:
        job = self._files.get(name).valid()
        if not job.enabled:
            raise UserError(f"{job.name} is disabled; enable it with claudecron_update_task")
        mark_cut_off(self.store)
        how = Trigger.HAND if override_conditions else Trigger.REQUEST
        return self._control.request_run(job, how).id

    def fire(self, name: str, context: Json) -> list[str]:
        """Returns what became of each job that the event is for."""
        if name not in HOOK_EVENTS:
            raise UserError(f"there is no event {name[:60]!r}; use {', '.join(HOOK_EVENTS)}")
        event, results = read_event(name, context, now := time.time()), []
        own = [key for key in context if key not in KNOWN_KEYS and re.fullmatch(r"\w+", key)]
        event |= {f"context_{key.lower()}": as_text(context[key]) for key in own}
        guard = (catalog := self.catalog).guard()
        mark_cut_off(self.store)
        for job in [file.job for file in catalog if file.job and file.job.enabled]:
            if not job.hook:
                continue
            try:
                with cpu_limit(PATTERN_TIMEOUT):
                    is_wanted = job.hook.matches(event)
            except TimeoutError:
                results.append(f"Not started: the expressions of {job.name} take too long")
                continue
            if is_wanted:
                try:
                    guard.check(job)  # the context would be in its prompt
                    if is_out_of_reach(job, event):
                        raise UserError(f"{job.name} hears only of files in {job.workdir}")
                    if not self._daemon():
                        self._control.check_startable(job)
                except UserError as error:
                    results.append(f"Not started: {error}")
                    continue
                run = offer(self.store, job, Trigger.HOOK, event, now, calling_runs(self.store))
                if run.id:
                    self._control.start(run)
                    results.append(f"{job.name}: execution {run.id}")
                else:
                    results.append(f"Not started: {job.name} is {run.reason or 'finished'}")
        return results or ["No task waits for it."]

    def _created_at(self, name: str) -> float:
        """For a job written by hand, the earliest sign of it."""
        if noted := self.store.tasks.created_at(name):
            return noted
        first_run = self.store.history.first_started_at(name) or math.inf
        return min(self._files.written_at(name), first_run)

    def _trigger_type(self, job: Job) -> str:
        return str(trigger(self.store.tasks.without_handlers(job))["type"])

    def _daemon(self) -> int | None:
        return Lock.of_daemon(self._base).holder()

    def _next_run(self, file: JobFile, stored: JobState) -> str | None:
        """Remembered, since working out a thousand schedules takes a while."""
        if not (file.job and _is_enabled(file, stored)):
            return None
        known, due = self._due.get(file.name, (None, 0))
        key, now = (file.digest, stored.anchor, stored.since, stored.not_before), time.time()
        if known != key or due <= now:
            state = policy.as_loaded(file.job, file.digest, stored, now)
            due = policy.next_start(file.job, state, now) or math.inf
            self._due[file.name] = key, due
        return iso(due) if due < math.inf else None

    def _confirm(self, verb: str, file: JobFile, notes: list[str]) -> str:
        job, state = file.valid(), self.store.states.get(file.name)
        checker = JobChecker(self._base, self.catalog, {file.name: state})
        warnings = [problem.text for problem in checker.problems(file)]
        if not self._daemon():
            warnings.append(_NO_DAEMON)
        lines = {
            "ID": job.name,
            "Type": task_type(job),
            "Trigger": self._trigger_type(job),
            "Enabled": str(_is_enabled(file, state)).lower(),
            "Schedule": job.when,
            "Next run": self._next_run(file, state) or "N/A",
            "File": file.path,
        }
        return "\n".join(
            [
                f"{verb} task {job.title or job.name}",
                *(f"{key}: {value}" for key, value in lines.items()),
                *(f"Note: {note}" for note in dict.fromkeys(notes)),
                *(f"Warning: {warning}" for warning in warnings),
            ]
        )


def _is_enabled(file: JobFile, state: JobState) -> bool:
    halted = state.halt and state.digest == file.digest
    return bool(file.job and file.job.enabled and not halted)
