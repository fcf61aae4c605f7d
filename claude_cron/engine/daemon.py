"""The daemon: it waits for due times, events and workers, and deals with each in one place."""

import os
import signal
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from claude_cron.claude.payer import usual_payer
from claude_cron.claude.trust import Trust
from claude_cron.engine import recovery
from claude_cron.engine.ccron_process import ccron_on
from claude_cron.engine.cut_off import mark_cut_off
from claude_cron.engine.display import Display
from claude_cron.engine.pool import WorkerPool
from claude_cron.engine.scheduler import Scheduler
from claude_cron.engine.triggers.event_triggers import EventTriggers
from claude_cron.model.errors import BusyError
from claude_cron.model.text import count
from claude_cron.notify.launcher import SenderLauncher
from claude_cron.store.base import ALL_PAUSED, check_writable
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.store.holds import Holds
from claude_cron.store.job_files import JobFiles
from claude_cron.store.store import Store
from claude_cron.system.file_watcher import FileWatcher
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import LONGEST_SLEEP, Reactor, Stop

SETTLE = 0.1  # an editor saves in several steps
AFTER_TROUBLE = 10


class Daemon:
    def __init__(
        self,
        base: Path,
        reactor: Reactor,
        display: Display,
        max_parallel: int,
        retention_days: float,
    ) -> None:
        check_writable(base)
        lock = Lock.of_daemon(base)
        if not lock.acquire():
            raise BusyError(f"a daemon already runs on {base} (process {lock.holder()})")
        if pid := ccron_on(base):
            raise BusyError(f"ccron already runs the jobs in {base} (process {pid}); stop it first")
        store, log = Store(base), display.note
        self._base, self._reactor, self._log = base, reactor, log
        self._store, self._files = store, JobFiles(base)
        self._scheduler = Scheduler(store, log)
        self._pool = WorkerPool(reactor, store, max_parallel)
        self._sender = SenderLauncher(store, reactor)
        self._retention_days = retention_days
        self._read_files_at = self._wake_at = 0.0
        self._needs_recovery = True

        self._job_watcher = FileWatcher(reactor, _is_job_file, self._files_changed, log)
        self._triggers = EventTriggers(store, reactor, self._wake_in, log)

    def serve(self) -> None:
        self._reactor.on_signal(signal.SIGHUP, self._files_changed)
        with suppress(Stop):
            self._try_step()
            jobs, payer = count(len(self._scheduler.jobs), "job"), usual_payer(os.environ)
            self._log(" · ".join(filter(None, [f"running {jobs} in {self._base}", payer])))
            while True:
                self._reactor.step(self._time_to_wait())
                if self._pool.has_news or self._time_to_wait() <= 0:
                    self._try_step()
        self._pool.stop()
        self._log(f"stopped by {self._reactor.stopped_by}")

    def _time_to_wait(self) -> float:
        return min(self._wake_at, self._read_files_at) - time.time()

    def _files_changed(self) -> None:
        self._read_files_at = min(self._read_files_at, time.time() + SETTLE)

    def _wake_in(self, delay: float) -> None:
        self._wake_at = min(self._wake_at, time.time() + delay)

    def _try_step(self) -> None:
        try:
            self._step(time.time())
        except STORAGE_ERRORS as error:
            self._log(f"cannot write to {self._base} ({error}); trying again shortly")
            self._wake_at = self._read_files_at = time.time() + AFTER_TROUBLE

    def _step(self, now: float) -> None:
        scheduler, pool = self._scheduler, self._pool
        ended, has_crash = pool.collect()
        scheduler.note_free(ended, now)
        if has_crash or self._needs_recovery:
            recovery.clear_leftovers(self._base, self._reactor)
            mark_cut_off(self._store)
            self._needs_recovery = False
        if now >= self._read_files_at:
            self._reload(now)

        scheduler.tick(now, pool.tick_for)
        look_again = self._triggers.attend(now)
        waiting = self._store.queue.job_files_waiting()
        if not all(map(scheduler.is_enabled, waiting)):
            self._reload(now)  # another process may have written the job a moment ago
            waiting = self._store.queue.job_files_waiting()
        ready, next_ready = scheduler.dispatch(waiting, now)
        try_again = pool.start(ready, scheduler.jobs, now)
        self._wake_at = min(scheduler.next_tick, look_again, next_ready, try_again)
        self._sender.start()

    def _reload(self, now: float) -> None:
        self._job_watcher.take()
        self._job_watcher.watch({(str(self._base), False)})
        changed, jobs = self._scheduler.reload(now), self._scheduler.jobs
        self._triggers.load({name: each.job for name, each in jobs.items()})
        for name, worker in self._pool.workers.items():
            if name in changed or self._files.all_paused:
                worker.retire()
        trust = Trust(os.environ) if changed else None
        for name in filter(jobs.__contains__, changed):
            if warning := trust and trust.warning(jobs[name].job):
                self._log(f"{name}: {warning}")
        mark_cut_off(self._store)  # a loop may have been killed
        recovery.prune(self._store, self._retention_days)
        self._read_files_at = now + LONGEST_SLEEP  # a linked file changes without notice


def _is_job_file(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".md") or name == ALL_PAUSED or fnmatch(name, Holds.PATTERN)
