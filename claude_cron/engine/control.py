"""What a user can do to a job or a loop from outside. The commands and MCP both come here."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from claude_cron.engine.actions import apply
from claude_cron.engine.callers import event_of_caller
from claude_cron.engine.cut_off import mark_cut_off
from claude_cron.engine.worker_state import worker_command
from claude_cron.model import lineage
from claude_cron.model.decisions import Unpaused
from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.job import LOOP_PREFIX, Job
from claude_cron.model.loop import LOOP_HAS_ENDED, LoopRecord
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.policy import current_halt
from claude_cron.model.run import Run, Trigger
from claude_cron.notify.environment import LOGIN_VARIABLES
from claude_cron.store import lease
from claude_cron.store.inbox import Inbox
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.store.prompt_file import read_prompt
from claude_cron.store.store import Store
from claude_cron.system.locks import Lock

EXIT_TIMEOUT = 10  # for a process that has been told to stop, or whose run has just ended
_OPTIONAL_LINKS = "after_any", "after_failure"


class Control:
    def __init__(self, store: Store) -> None:
        self._store, self._base, self._files = store, store.base, JobFiles(store.base)

    def job_of(self, target: JobFile | LoopRecord) -> Job:
        if isinstance(target, JobFile):
            return target.valid()
        spec = self._store.loops.spec(_repeating(target))
        prompt = read_prompt(spec.prompt_file) if spec.prompt_file else spec.prompt
        try:
            return replace(spec.job(), prompt=prompt, loop_id=target.key.removeprefix(LOOP_PREFIX))
        except ValueError:
            raise UserError(f"a flag of {target.name} is a secret, and was not stored") from None

    def pause(self, target: JobFile | LoopRecord) -> None:
        if isinstance(target, JobFile):
            self._files.update(target.name, {"enabled": False})
        else:
            self._store.loops.set_paused(_repeating(target).owner, True)
            self._alert(target)

    def unpause(self, target: JobFile | LoopRecord) -> None:
        if isinstance(target, LoopRecord):
            self._store.loops.set_paused(_repeating(target).owner, False)
            self._alert(target)
            return
        self.end_halt(job := target.valid())
        if not job.enabled:
            self._files.update(job.name, {"enabled": None})

    def end_halt(self, job: Job) -> None:
        """Have a job run again that its own limits have paused."""
        with self._store.transaction():
            if current_halt(job, self._store.states.get(job.key), time.time()):
                apply(self._store, job, Unpaused(), time.time())
        Inbox(self._base).wake_daemon()

    def pause_all(self) -> None:
        self._files.pause_all()
        self._alert_loops()

    def unpause_all(self) -> None:
        if not self._files.all_paused:
            return
        jobs = [file.job for file in self._files if file.job]
        with self._store.transaction():
            self._files.unpause_all()
            states = self._store.states.all()
            for job in jobs:
                if job.key in states and not current_halt(job, states[job.key], time.time()):
                    apply(self._store, job, Unpaused(), time.time())
        self._alert_loops()

    def stop(self, target: JobFile | LoopRecord) -> bool:
        """End a loop, or a job's current run, and wait for that. False if nothing was running."""
        if isinstance(target, LoopRecord):
            return _stop(target.pid, lambda: lease.is_alive(self._base, target.owner))
        lock = Lock.of_job(self._base, target.name)
        pid = lock.holder()
        return pid is not None and _stop(pid, lambda: lock.holder() == pid)

    def stop_after_run(self, loop: LoopRecord) -> None:
        self._store.loops.stop_after_run(_repeating(loop).owner)
        self._alert(loop)

    def run_loop_now(self, loop: LoopRecord) -> Run:
        """Have a live loop do a run at once, or after its current one, and wait for the result."""
        _repeating(loop)
        run = Run(job=loop.name, job_key=loop.key, workdir=loop.workdir, started_at=time.time())
        self._store.queue.add(run)
        self._alert(loop)
        try:
            while lease.is_alive(self._base, loop.owner) and not self._reread(run).is_over:
                time.sleep(0.1)
        finally:  # if we are interrupted too, a run that has not begun is called off
            self._store.queue.drop(run, Cause.CANCELLED, "it was called off before it began")
            self._alert(loop)
        mark_cut_off(self._store)
        if (run := self._reread(run)).outcome is Outcome.SKIPPED:
            raise BusyError(LOOP_HAS_ENDED)
        return run

    def request_run(self, job: Job, trigger: Trigger) -> Run:
        """Have a job run in the background."""
        from claude_cron.engine.triggers.queueing import skip_cycle

        self.check_startable(job)
        run = Run.of(job, trigger, time.time(), event=event_of_caller(self._store))
        # A suspected cycle usually waits first, in case a person caused it. Here a run is calling.
        if lineage.brake(job.name, lineage.of_run(run).ancestors) is not lineage.Brake.OFF:
            raise UserError(f"{job.name} was not started: {skip_cycle(self._store, run).reason}")
        self._store.queue.add(run)
        self.start(run)
        return run

    def check_startable(self, job: Job) -> None:
        if self._files.all_paused:
            raise UserError("all jobs are paused, until the user runs `claude-cron unpause --all`")
        deadline = time.monotonic() + EXIT_TIMEOUT
        while Lock.of_job(self._base, job.name).holder():
            # A run is on record as ended a little before it lets go of its job.
            if job.key in dict(self._store.history.unfinished()) or time.monotonic() > deadline:
                raise UserError(f"{job.name} is running; wait for that execution to end")
            time.sleep(0.02)

    def start(self, run: Run) -> None:
        """Get a queued run a worker: the daemon's, unless there is none or the run is by hand."""
        if Lock.of_daemon(self._base).holder() and run.trigger is not Trigger.HAND:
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

    def remove(self, name: str, among: Iterable[JobFile]) -> tuple[Path, list[str]]:
        """Remove one of these jobs, and the others' links to it.

        Returns where its file is kept, and what has changed in the others.
        """
        name = self._files.get(name).name
        followers = [file.job for file in among if file.job and name in file.parents]
        followers = [job for job in followers if job.name != name]
        if waiting := [job.name for job in followers if name in job.after]:
            raise UserError(f"{', '.join(waiting)} cannot run without {name}; change that first")
        edits = {job.name: _without_links(job, name) for job in followers}
        for follower, changes in edits.items():
            self._files.preview(follower, self._files.edited(follower, changes))
        kept = self._files.remove(name)
        self._store.forget(name)
        self._store.tasks.forget_parent(name)
        self._store.tasks.note_creation(name, time.time())  # its runs are not a namesake's
        for follower, changes in edits.items():
            self._files.update(follower, changes)
        return kept, [line for each in edits.items() for line in describe_links(*each)]

    def _reread(self, run: Run) -> Run:
        return self._store.history.get(run.id or 0) or run

    def _alert(self, loop: LoopRecord) -> None:
        """Have the loop read its row and its queue."""
        with suppress(ProcessLookupError):
            if loop.interval is not None and lease.is_alive(self._base, loop.owner):
                os.kill(loop.pid, signal.SIGUSR2)

    def _alert_loops(self) -> None:
        for loop in self._store.loops.running():
            self._alert(loop)

    def _worker_env(self) -> dict[str, str]:
        """Ours, less what we have from a job whose run is calling: that is not for another job."""
        caller = self._files.read(os.environ.get("CLAUDE_CRON_JOB", ""))
        private = {*caller.job.env, *caller.job.secrets} if caller and caller.job else set()
        private.difference_update(LOGIN_VARIABLES)
        return {name: value for name, value in os.environ.items() if name not in private}


def describe_links(name: str, changes: Mapping[str, list[str] | None]) -> list[str]:
    return [f"{name} now has {key}: {json.dumps(names or [])}" for key, names in changes.items()]


def _without_links(job: Job, parent: str) -> dict[str, list[str] | None]:
    return {
        key: [name for name in getattr(job, key) if name != parent] or None
        for key in _OPTIONAL_LINKS
        if parent in getattr(job, key)
    }


def _repeating(loop: LoopRecord) -> LoopRecord:
    if loop.interval is None:
        raise UserError(f"{loop.name} is a single run; `claude-cron stop {loop.name}` ends it")
    return loop


def _stop(pid: int, is_running: Callable[[], bool]) -> bool:
    if not is_running():  # another process may have its number by now
        return False
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGUSR1)
    deadline = time.monotonic() + EXIT_TIMEOUT
    while is_running():
        if time.monotonic() > deadline:
            raise BusyError(f"process {pid} does not stop; try `kill -9 {pid}`")
        time.sleep(0.02)
    return True
