"""What the management tools do, on the job files, the history and the daemon."""

import math
import os
import re
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from claude_cron.claude.trust import Trust
from claude_cron.claude.user_hooks import KNOWN_KEYS, as_text, is_out_of_reach, read_event, unheard
from claude_cron.engine.pool import worker_command
from claude_cron.engine.recovery import mark_cut_off_runs
from claude_cron.engine.scheduler import current_state
from claude_cron.engine.triggers.queueing import offer, skip_cycle
from claude_cron.mcp import executions
from claude_cron.mcp.claudecron.catalog import Catalog
from claude_cron.mcp.claudecron.from_job import trigger
from claude_cron.mcp.claudecron.ledger import Ledger
from claude_cron.mcp.claudecron.masking import masked
from claude_cron.mcp.claudecron.schema import Json, Task
from claude_cron.model import lineage
from claude_cron.model.errors import UserError
from claude_cron.model.events import task_type
from claude_cron.model.hook_filter import HOOK_EVENTS
from claude_cron.model.job import Job
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.model.times import iso
from claude_cron.notify.environment import LOGIN_VARIABLES
from claude_cron.store import queries
from claude_cron.store.agenda import Agenda, JobState
from claude_cron.store.history import History
from claude_cron.store.inbox import Inbox
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.system.locks import Lock
from claude_cron.views.status import problems

WINDING_UP = 10  # a run is on record as ended a little before it lets go of its job
_NO_DAEMON = (
    "no daemon is running, so nothing starts by itself; the user can start one with "
    "`claude-cron service install` or `claude-cron start`"
)
_READ_ONLY = (
    *("id", "file", "created_at", "updated_at", "last_run", "next_run"),
    *("run_count", "success_count", "failure_count"),
)


class Manager:
    def __init__(self, base: Path, allow_privileged: bool) -> None:
        self._base, self._files = base, JobFiles(base)
        self._agenda = Agenda(History(base))
        self._ledger = Ledger(self._agenda)
        self._catalog = Catalog(self._files, self._ledger, os.getcwd(), allow_privileged)
        self._due: dict[str, tuple[object, float]] = {}

    @property
    def history(self) -> History:
        mark_cut_off_runs(self._base, self._agenda.history)
        return self._agenda.history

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

    def add(self, task: Task) -> str:
        file, notes = self.catalog.add(task)
        self._resume(file.name)  # a deleted task of this name may have been halted
        return self._confirm("Created", file, notes)

    def update(self, name: str, updates: Mapping[str, object]) -> str:
        changes = {key: value for key, value in updates.items() if key not in _READ_ONLY}
        created_at = self._created_at(self._files.get(name).name)
        file, notes = self.catalog.update(name, changes)
        self._ledger.note_creation(file.name, created_at)  # the file's time no longer tells
        if changes.get("enabled"):
            self._resume(file.name)
        return self._confirm("Updated", file, notes)

    def delete(self, name: str) -> str:
        kept, changes = self.catalog.delete(name)
        notes = [f"its file is now {kept}, and its executions stay", *changes]
        return "\n".join([f"Deleted task {name}", *(f"Note: {note}" for note in notes)])

    def task(self, name: str) -> Json:
        file, task = self._files.get(name), masked(self.catalog.task(name))
        counts = executions.counts(self.history, file.name)
        runs, successes, last = counts.get(file.name, (0, 0, None))
        state = self._agenda.state(file.name)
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
        counts, states, listed = executions.counts(self.history), self._agenda.states(), []
        for file in self.catalog.newest_first():
            job, state = file.job, states.get(file.name)
            runs, successes, last = counts.get(file.name, (0, 0, None))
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
        self._check_startable(job)
        trigger = "hand" if override_conditions else "request"
        event = queries.event_of_caller(self.history, os.environ)
        run = Run.of(job, trigger, time.time(), event=event)
        # No wait: that is for telling a run from a person, and here it is known to be a run.
        if lineage.brake(job.name, lineage.of_run(run).ancestors) is not lineage.Brake.OFF:
            raise UserError(f"{job.name} was not started: {skip_cycle(self._agenda, run).reason}")
        self._agenda.enqueue(run)
        self._start(run)
        return run.id

    def fire(self, name: str, context: Json) -> list[str]:
        """Returns what became of each job that the event is for."""
        if name not in HOOK_EVENTS:
            raise UserError(f"there is no event {name[:60]!r}; use {', '.join(HOOK_EVENTS)}")
        event, results = read_event(name, context, now := time.time()), []
        own = [key for key in context if key not in KNOWN_KEYS and re.fullmatch(r"\w+", key)]
        event |= {f"context_{key.lower()}": as_text(context[key]) for key in own}
        guard = (catalog := self.catalog).guard()
        for job in [file.job for file in catalog if file.job and file.job.enabled]:
            if job.hook and job.hook.matches(event):
                try:
                    guard.check(job)  # the context would be in its prompt
                    if is_out_of_reach(job, event):
                        raise UserError(f"{job.name} hears only of files in {job.workdir}")
                    if not self._daemon():
                        self._check_startable(job)
                except UserError as error:
                    results.append(f"Not started: {error}")
                    continue
                causes = queries.calling_runs(self.history, os.environ)
                run = offer(self._agenda, job, "hook", event, now, causes)
                self._start(run)
                results.append(f"{job.name}: execution {run.id}")
        return results or ["No task waits for it."]

    def _resume(self, name: str) -> None:
        with self._agenda.transaction():
            if (state := self._agenda.state(name)) and state.halted:
                state.restart_counts(time.time())
                self._agenda.store(state)

    def _created_at(self, name: str) -> float:
        """For a job written by hand, the earliest sign of it."""
        if noted := self._ledger.created_at(name):
            return noted
        first = self._agenda.history.select("WHERE job = ? ORDER BY id LIMIT 1", name)
        return min([self._files.written_at(name), *(run.started_at for run in first)])

    def _trigger_type(self, job: Job) -> str:
        return str(trigger(self._ledger.without_handlers(job))["type"])

    def _daemon(self) -> int | None:
        return Lock.of_daemon(self._base).holder()

    def _check_startable(self, job: Job) -> None:
        if self._files.all_paused:
            raise UserError("all jobs are paused, until the user runs `claude-cron unpause --all`")
        deadline = time.monotonic() + WINDING_UP
        while Lock.of_job(self._base, job.name).holder():
            if job.name in dict(self.history.unfinished()) or time.monotonic() > deadline:
                raise UserError(f"{job.name} is running; wait for that execution to end")
            time.sleep(0.02)

    def _start(self, run: Run) -> None:
        """The daemon does it, within the job's limits, unless there is none or they are waived."""
        if self._daemon() and run.trigger != "hand":
            Inbox(self._base).wake_daemon()
        elif run.outcome is Outcome.QUEUED:
            reader, writer = os.pipe()
            with open(reader, "rb") as channel, open(writer, "wb", 0) as ours:
                ours.write(b"%d\n" % (run.id or 0))
                subprocess.Popen(
                    worker_command(self._base, run.job),
                    env=self._worker_env(),
                    stdin=channel,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )

    def _worker_env(self) -> dict[str, str]:
        """Ours, less what we have from a job whose run is calling: that is not for another job."""
        caller = self._files.read(os.environ.get("CLAUDE_CRON_JOB", ""))
        private = {*caller.job.env, *caller.job.secrets} if caller and caller.job else set()
        private.difference_update(LOGIN_VARIABLES)
        return {name: value for name, value in os.environ.items() if name not in private}

    def _next_run(self, file: JobFile, stored: JobState | None) -> str | None:
        """Remembered, since working out a thousand schedules takes a while."""
        if not (file.job and _is_enabled(file, stored)):
            return None
        known, due = self._due.get(file.name, (None, 0))
        if known != (key := (file.digest, stored and stored.anchor)) or due <= time.time():
            state = current_state(file.job, file.digest, stored, now := time.time())
            due = file.job.next_start(max(state.seen, now), state.anchor) or math.inf
            self._due[file.name] = key, due
        return iso(due) if due < math.inf else None

    def _confirm(self, verb: str, file: JobFile, notes: list[str]) -> str:
        job, state = file.valid(), self._agenda.state(file.name)
        warnings = [*problems(file, Trust(os.environ)), unheard(job, self._base)]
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
                *(f"Warning: {w}" for w in [*warnings, not self._daemon() and _NO_DAEMON] if w),
            ]
        )


def _is_enabled(file: JobFile, state: JobState | None) -> bool:
    halted = state and state.halted and state.digest == file.digest
    return bool(file.job and file.job.enabled and not halted)
