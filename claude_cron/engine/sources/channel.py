"""The source of a background worker: run ids on standard input, from the daemon or MCP."""

import math
import os
import time
from collections import deque
from contextlib import suppress

from claude_cron.claude.driver import Release
from claude_cron.engine.actions import apply
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import Runner
from claude_cron.engine.sources.source import RunSource
from claude_cron.engine.worker_state import WorkerState
from claude_cron.model import policy
from claude_cron.model.decisions import Decision, JobEvent, RunEnded
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run, Trigger
from claude_cron.model.state import JobState, why_paused
from claude_cron.store.inbox import Inbox
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import LONGEST_SLEEP, Reactor, Stop

_STDIN = 0


class Channel:
    """The worker's end of its connection to the daemon."""

    def __init__(self, reactor: Reactor) -> None:
        self._reactor, self._state = reactor, WorkerState.RUNNING
        self.assigned: deque[int] = deque()
        self.is_closed = False  # the daemon is gone, or the job has changed
        reactor.on_readable(_STDIN, self._read)

    def has_news(self) -> bool:
        return self.is_closed or bool(self.assigned)

    def take(self) -> int:
        self._state = WorkerState.RUNNING  # the daemon has taken that for granted
        return self.assigned.popleft()

    def report(self, state: WorkerState) -> None:
        if state is not self._state:
            self._state = state
            with suppress(OSError):
                os.write(_STDIN, bytes([state]))

    def _read(self) -> None:
        data = self._reactor.read(_STDIN)
        self.is_closed = data is None
        self.assigned.extend(map(int, (data or b"").split()))


class ChannelSource(RunSource):
    """Takes one run from the channel. It waits for more only if the driver keeps a session."""

    def __init__(self, job: Job, process: WorkerProcess, channel: Channel, first: Run) -> None:
        self._job, self._process, self._store = job, process, process.store
        self._channel, self._lock = channel, Lock.of_job(self._store.base, job.name)
        self._first_id, self._first_trigger = first.id, first.trigger
        self._continues_by = 0.0
        self._has_retry = False  # for a run that MCP has asked for
        self.follows_inner_loop = bool(job.timetable) and first.trigger is not Trigger.HAND

    @property
    def state(self) -> JobState:
        return self._store.states.get(self._job.key)

    def tell(self, event: JobEvent) -> Decision:
        decision = apply(self._store, self._job, event, time.time(), self._process.lease.owner)
        if halt := decision.announced:
            self._process.recorder.note(why_paused(halt.reason, self._job.name))
            self._process.sender.start()
        if isinstance(event, RunEnded) and self._first_trigger.is_asked_for:
            self._has_retry = policy.will_retry(self._job, event.run)
            Inbox(self._store.base).wake_daemon()  # it may not know of us, and a job may follow
        return decision

    def next_run(self, runner: Runner) -> Run | None:
        self._lock.release()
        run_id, self._first_id = self._first_id, None
        while run_id := run_id or self._own_retry() or self._await_assignment(runner):
            if run := self._claim(run_id):
                return run
            run_id = None
        return None

    def interrupt(self, stop: Stop) -> None:
        """There is nothing to do: the job goes on, with another worker."""

    def time_for_inner_loop(self) -> float:
        if self._channel.has_news():
            return 0
        self._channel.report(WorkerState.WAITING)
        return math.inf

    def fire_begins(self) -> None:
        if not self._channel.assigned:
            self._channel.report(WorkerState.FIRING)

    def should_wake(self) -> bool:
        is_due = bool(self._channel.assigned) and time.time() >= self._continues_by
        return self._channel.is_closed or is_due

    def _claim(self, run_id: int) -> Run | None:
        run = self._store.queue.claim(run_id, self._process.lease.owner)
        if run and not self._lock.acquire():
            self._store.queue.skip(run, Cause.OVERLAP, policy.STILL_RUNNING)
            return None
        return run

    def _own_retry(self) -> int | None:
        """With no daemon, the worker that MCP has started sees to the retries."""
        has_retry, self._has_retry = self._has_retry, False
        if not has_retry or Lock.of_daemon(self._store.base).holder():
            return None
        for run in self._store.queue.waiting(self._job.key):
            if run.attempt > 1:
                self._process.reactor.sleep(run.started_at - time.time())
                return run.id
        return None

    def _await_assignment(self, runner: Runner) -> int | None:
        """A run that is assigned to a worker as it leaves stays queued for the next."""
        channel = self._channel
        if not runner.driver.status.lives_on or self._has_halted():
            return None
        channel.report(WorkerState.RUNNING if channel.assigned else WorkerState.FREE)
        while not channel.is_closed and not self._has_halted():
            # Claude Code may be about to take up, by itself, the work that the run is for.
            self._continues_by = runner.driver.status.continues_by
            left = self._continues_by - time.time() if channel.assigned else LONGEST_SLEEP
            if left <= 0:
                return channel.take()
            if runner.driver.idle(min(left, LONGEST_SLEEP), self.should_wake):
                return self._run_for_continued_work(runner)
        return None

    def _run_for_continued_work(self, runner: Runner) -> int | None:
        """Claude Code has gone on by itself after a limit, so the queued run starts early."""
        self._channel.report(WorkerState.RUNNING)
        self._continues_by = 0
        if self._channel.assigned:
            return self._channel.take()
        if queued := self._store.queue.waiting(self._job.key):
            return queued[0].id
        runner.driver.release(Release.PROCESS)
        return None

    def _has_halted(self) -> bool:
        return policy.current_halt(self._job, self.state, time.time()) is not None
