"""The daemon's worker processes: which queued run goes to which, and when."""

import math
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from claude_cron.engine.limits import restraint
from claude_cron.engine.scheduler import Loaded
from claude_cron.engine.worker_state import WorkerState
from claude_cron.model.job import Job
from claude_cron.model.options import JobType, Mode
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run
from claude_cron.model.times import format_duration
from claude_cron.store import lease
from claude_cron.store.agenda import Agenda
from claude_cron.store.holds import Hold, longest_for
from claude_cron.system.command import describe_exit
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import Reactor, StopSource

MOST_SCRIPTS = 32  # at once: a thousand jobs may well share a minute
LEAST_PATIENCE = 3600  # how long a run may queue, if `catch_up` allows less
LOOK_AGAIN = 1  # runs that other processes started tell us nothing when they end


def worker_command(base: Path, job: str) -> list[str]:
    return [sys.executable, "-P", "-m", "claude_cron.engine.worker", str(base), job]


class Worker:
    def __init__(self, reactor: Reactor, base: Path, job: Job, on_news: Callable[[], None]) -> None:
        self._reactor, self._on_news = reactor, on_news
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = worker_command(base, job.name)
            self.process = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True)
        self.job, self.doing = job, WorkerState.FREE
        self.run: Run | None = None
        self.retired = False
        reactor.on_readable(self._channel.fileno(), self._listen)
        reactor.on_exit(self.process.pid, self._exited)

    def assign(self, run: Run) -> None:
        self.run, self.doing = run, WorkerState.RUNNING
        with suppress(OSError):  # if it has just left, the run is still queued
            self._channel.sendall(b"%d\n" % (run.id or 0))

    def retire(self) -> None:
        """Have it leave once its turn is over."""
        self.retired = True
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def _listen(self) -> None:
        for word in self._reactor.read(self._channel.fileno()) or b"":
            self.doing = WorkerState(word)
        self._on_news()

    def _exited(self, status: int) -> None:
        self.process.returncode = status
        self._reactor.on_readable(self._channel.fileno(), None)
        self._channel.close()
        self._on_news()


class WorkerPool:
    def __init__(self, reactor: Reactor, base: Path, agenda: Agenda, max_parallel: int) -> None:
        self._reactor, self._base, self._agenda = reactor, base, agenda
        self._slots = {JobType.CLAUDE: max_parallel, JobType.SHELL: MOST_SCRIPTS}
        self.workers: dict[str, Worker] = {}
        self.has_news = False

    def obstacle(self, job: Job) -> str | None:
        """Why a due time is skipped. A loop's is not: it is dealt with after the turn."""
        worker = self.workers.get(job.name)
        ours = worker and (worker.doing is not WorkerState.RUNNING or job.mode is not Mode.RESTART)
        if not ours and (worker or Lock.of_job(self._base, job.name).holder()):
            return "the run before was still going"
        return None

    def collect(self) -> tuple[list[Job], bool]:
        """The jobs whose runs have ended since the last call, and whether a worker has crashed."""
        ended, crashed, self.has_news = [], False, False
        for name, worker in list(self.workers.items()):
            status = worker.process.returncode
            if status is not None:
                del self.workers[name]
            if status and worker.run:
                why = f"its worker ended with {describe_exit(status)}; see the daemon's output"
                self._agenda.drop(worker.run, Cause.WORKER_CRASH, why)
            if worker.run and (status is not None or worker.doing is WorkerState.FREE):
                ended.append(worker.job)
                worker.run = None
            crashed |= bool(status)
        return ended, crashed

    def dispatch(
        self, queued: list[Run], jobs: Mapping[str, Loaded], holds: list[Hold], now: float
    ) -> float:
        """Start the queued runs that can start. Returns when to try again."""
        again = math.inf
        taken, others = self._slots_taken(jobs) if queued else ({}, set())
        for run in queued:
            job, worker = jobs[run.job].job if run.job in jobs else None, self.workers.get(run.job)
            if worker and worker.run and worker.run.id == run.id:
                continue
            if job is None or not job.enabled:
                self._agenda.drop(run, Cause.PAUSED, "the job was paused, removed or broken")
                continue
            held = restraint(job, longest_for(job, holds), self._agenda, now)
            start = max(run.started_at, held.until if held else 0)
            self._agenda.note_wait(run, held.cause if held else None, held.reason if held else "")
            patience = max(job.catch_up, LEAST_PATIENCE)
            is_timed = run.trigger == "schedule" and job.mode is Mode.RESTART
            if is_timed and job.window and job.window.next_open(now, job.zone) > now:
                if (due := run.due_at or now) < job.window.next_open(due, job.zone):
                    self._agenda.drop(run, Cause.WINDOW, f"outside the window {job.window}")
                else:
                    why = f"the window {job.window} closed before it could start"
                    self._agenda.drop(run, Cause.WAITED_TOO_LONG, why)
            elif is_timed and now - (run.due_at or now) > patience:
                why = run.reason or "it could not start"
                reason = f"it waited for over {format_duration(patience)}: {why}"
                self._agenda.drop(run, Cause.WAITED_TOO_LONG, reason)
            elif start > now:
                again = min(again, start)
            elif worker and (worker.retired or worker.doing.takes_a_slot):
                continue
            elif run.job in others or taken[job.type] >= self._slots[job.type]:
                again = min(again, now + LOOK_AGAIN) if others else again
            else:
                worker = worker or Worker(self._reactor, self._base, job, self._take_news)
                self.workers[run.job] = worker
                worker.assign(run)
                taken[job.type] += 1
        return again

    def stop(self) -> None:
        """End every run, and wait until each is on record."""
        living = [w.process for w in self.workers.values() if w.process.returncode is None]
        by_hand = self._reactor.stopped_by is StopSource.CTRL_C
        for process in living:
            os.kill(process.pid, signal.SIGINT if by_hand else signal.SIGTERM)
        self._reactor.outwait(lambda: all(p.returncode is not None for p in living), 10)

    def _take_news(self) -> None:
        self.has_news = True

    def _slots_taken(self, jobs: Mapping[str, Loaded]) -> tuple[dict[str, int], set[str]]:
        """By type of job. And the jobs that run by hand, or under a daemon that has died."""
        own = {str(worker.process.pid) for worker in self.workers.values()}
        others = {
            job
            for job, owner in self._agenda.history.unfinished()
            if job in jobs and owner.partition("-")[0] not in own
            if lease.is_alive(self._base, owner)
        }
        types = [worker.job.type for worker in self.workers.values() if worker.doing.takes_a_slot]
        types += [jobs[name].job.type for name in others]
        return {kind: types.count(kind) for kind in self._slots}, others
