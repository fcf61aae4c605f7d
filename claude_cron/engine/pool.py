"""The daemon's worker processes: which queued run goes to which, and when."""

import math
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from claude_cron.engine.scheduler import ScheduledJob
from claude_cron.engine.worker_state import WorkerState, worker_command
from claude_cron.model.decisions import Activity, RunUnderWay, Tick
from claude_cron.model.job import Job
from claude_cron.model.options import JobType
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run, pid_of
from claude_cron.store import lease
from claude_cron.store.store import Store
from claude_cron.system.clock import Stopwatch
from claude_cron.system.command import describe_exit
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import Reactor, StopSource

MOST_SCRIPTS = 32  # at once: a thousand jobs may well share a minute
GOOD_RUNS_COMPARED = 5
LOOK_AGAIN = 1  # runs that other processes started tell us nothing when they end


class WorkerHandle:
    """The daemon's end of one worker process."""

    def __init__(self, reactor: Reactor, base: Path, job: Job, on_news: Callable[[], None]) -> None:
        self._reactor, self._on_news = reactor, on_news
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = worker_command(base, job.name)
            self.process = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True)
        self.job, self.state = job, WorkerState.FREE
        self.run: Run | None = None
        self.runs_assigned, self.since_assigned = 0, Stopwatch()
        self.is_retired = False
        reactor.on_readable(self._channel.fileno(), self._listen)
        reactor.on_exit(self.process.pid, self._exited)

    def assign(self, run: Run) -> None:
        self.run, self.state = run, WorkerState.RUNNING
        self.runs_assigned, self.since_assigned = self.runs_assigned + 1, Stopwatch()
        with suppress(OSError):  # if it has just left, the run is still queued
            self._channel.sendall(b"%d\n" % (run.id or 0))

    def retire(self) -> None:
        """Have it leave once its turn is over."""
        self.is_retired = True
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def _listen(self) -> None:
        for byte in self._reactor.read(self._channel.fileno()) or b"":
            self.state = WorkerState(byte)
        self._on_news()

    def _exited(self, status: int) -> None:
        self.process.returncode = status
        self._reactor.on_readable(self._channel.fileno(), None)
        self._channel.close()
        self._on_news()


class WorkerPool:
    def __init__(self, reactor: Reactor, store: Store, max_parallel: int) -> None:
        self._reactor, self._store, self._base = reactor, store, store.base
        self._slots = {JobType.CLAUDE: max_parallel, JobType.SHELL: MOST_SCRIPTS}
        self.workers: dict[str, WorkerHandle] = {}
        self.has_news = False

    @property
    def is_busy(self) -> bool:
        return any(worker.state is not WorkerState.FREE for worker in self.workers.values())

    def tick_for(self, job: Job) -> Tick:
        """A Tick that says what the job is doing."""
        worker = self.workers.get(job.name)
        if worker and worker.state in (WorkerState.WAITING, WorkerState.FIRING):
            return Tick(Activity.LOOPING)
        if worker and worker.state is WorkerState.RUNNING:
            assigned = worker.run.id if worker.run else None
            under_way = self._under_way(job, at_most=worker.since_assigned.awake)
            return Tick(Activity.RUNNING, assigned=assigned, under_way=under_way)
        if Lock.of_job(self._base, job.name).holder():
            return Tick(Activity.RUNNING, under_way=self._under_way(job))
        return Tick(Activity.IDLE)

    def collect(self) -> tuple[list[str], bool]:
        """The jobs whose runs have ended since the last call, and whether a worker has crashed."""
        ended, has_crash, self.has_news = [], False, False
        for name, worker in list(self.workers.items()):
            status = worker.process.returncode
            if status is not None:
                del self.workers[name]
            # One that leaves without even its first run would otherwise be started without end.
            if worker.run and (status or (status == 0 and worker.runs_assigned == 1)):
                why = f"its worker ended with {describe_exit(status)}; see the daemon's output"
                self._store.queue.drop(worker.run, Cause.WORKER_CRASH, why)
            if worker.run and (status is not None or worker.state is WorkerState.FREE):
                ended.append(name)
                worker.run = None
            has_crash |= bool(status)
        return ended, has_crash

    def start(self, ready: list[Run], jobs: Mapping[str, ScheduledJob], now: float) -> float:
        """Hand out as many of these runs as there are slots for. Returns when to try again."""
        again = math.inf
        taken, elsewhere = self._slots_taken(jobs) if ready else ({}, set())
        for run in ready:
            job, worker = jobs[run.job].job, self.workers.get(run.job)
            if worker and (worker.is_retired or worker.state.takes_a_slot):
                continue
            if worker and worker.run and worker.run.id == run.id:
                continue
            if run.job in elsewhere or taken[job.type] >= self._slots[job.type]:
                again = now + LOOK_AGAIN if elsewhere else again
                continue
            worker = worker or WorkerHandle(self._reactor, self._base, job, self._take_news)
            self.workers[run.job] = worker
            worker.assign(run)
            taken[job.type] += 1
        return again

    def forget_run_ids(self) -> None:
        """For a new history, in which they mean other runs. The workers leave after these."""
        for worker in self.workers.values():
            worker.run = worker.run and replace(worker.run, id=None)
            worker.retire()

    def stop(self) -> None:
        """End every run, and wait until each is on record."""
        living = [w.process for w in self.workers.values() if w.process.returncode is None]
        by_hand = self._reactor.stopped_by is StopSource.CTRL_C
        for process in living:
            os.kill(process.pid, signal.SIGINT if by_hand else signal.SIGTERM)
        self._reactor.outwait(lambda: all(p.returncode is not None for p in living), 10)

    def _under_way(self, job: Job, at_most: float = math.inf) -> RunUnderWay | None:
        """`at_most` is a worker's time awake. It also stands in for a row that has been lost."""
        history, now = self._store.history, time.time()
        starts = [run.started_at for run in history.running() if run.job_key == job.key]
        if (started_at := max([now - at_most, *starts])) == -math.inf:
            return None
        return RunUnderWay(started_at, history.longest_good_run(job.key, GOOD_RUNS_COMPARED))

    def _take_news(self) -> None:
        self.has_news = True

    def _slots_taken(self, jobs: Mapping[str, ScheduledJob]) -> tuple[dict[JobType, int], set[str]]:
        """The count for each type of job, and the jobs that run in processes that are not ours."""
        own = {worker.process.pid for worker in self.workers.values()}
        others = {
            job
            for job, owner in self._store.history.unfinished()
            if job in jobs and pid_of(owner) not in own
            if lease.is_alive(self._base, owner)
        }
        types = [worker.job.type for worker in self.workers.values() if worker.state.takes_a_slot]
        types += [jobs[name].job.type for name in others]
        return {kind: types.count(kind) for kind in self._slots}, others
