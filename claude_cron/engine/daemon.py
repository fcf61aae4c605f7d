"""The daemon: it waits for due times, events and workers, and deals with each in one place."""

import os
import signal
import time
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

from claude_cron.claude.payer import usual_payer
from claude_cron.engine import history_loss, recovery, retention
from claude_cron.engine.accounts import AccountFinder
from claude_cron.engine.ccron_process import ccron_on
from claude_cron.engine.cut_off import mark_cut_off
from claude_cron.engine.display import Display
from claude_cron.engine.limits import LimitReader
from claude_cron.engine.pool import WorkerPool
from claude_cron.engine.scheduler import Scheduler
from claude_cron.engine.self_checker import SelfChecker
from claude_cron.engine.staying_awake import StayingAwake
from claude_cron.engine.triggers.event_triggers import EventTriggers
from claude_cron.engine.vitals import Vitals
from claude_cron.model import decisions as d
from claude_cron.model.errors import BusyError
from claude_cron.model.text import count
from claude_cron.model.times import CLOCK_SLACK, format_duration
from claude_cron.notify.launcher import SenderLauncher
from claude_cron.store.base import ALL_PAUSED, check_writable
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.store.holds import Holds
from claude_cron.store.job_files import JobFiles
from claude_cron.store.store import Store
from claude_cron.system.clock import ClockWatch, refresh_zone
from claude_cron.system.file_watcher import FileWatcher
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import LONGEST_SLEEP, Reactor, Stop

SETTLE = 0.1  # an editor saves in several steps
AFTER_TROUBLE = 10
_WATCHED = ALL_PAUSED, "config.yaml", "history.db"


class DaemonOptions(NamedTuple):
    max_parallel: int
    retention_days: float
    stay_awake: bool


class Daemon:
    def __init__(
        self, base: Path, reactor: Reactor, display: Display, options: DaemonOptions
    ) -> None:
        reactor.on_signal(signal.SIGHUP, self._hear_sighup)  # before anybody can know of us
        self._base, self._lock = base, Lock.of_daemon(base)
        self._take_lock()
        self._vitals = Vitals(base, display.note)
        if pid := ccron_on(base):
            raise BusyError(f"ccron already runs the jobs in {base} (process {pid}); stop it first")
        store, log = Store(base), display.note
        self._reactor, self._log = reactor, log
        self._store, self._files = store, JobFiles(base)
        self._scheduler = Scheduler(store, log)
        self._pool = WorkerPool(reactor, store, options.max_parallel)
        self._sender = SenderLauncher(store, reactor)
        self._checker = SelfChecker(base, reactor, log)
        self._awake = StayingAwake(base, reactor, log, options.stay_awake)
        self._accounts = AccountFinder(reactor, partial(self._wake_in, 0))
        self._retention_days = options.retention_days
        self._read_files_at = self._wake_at = 0.0
        self._clock: ClockWatch | None = None  # until the history can be read
        self._needs_recovery = True
        self._checks_all_jobs = False

        self._job_watcher = FileWatcher(reactor, _needs_reload, self._files_changed, log)
        self._triggers = EventTriggers(store, reactor, self._wake_in, log)

    def serve(self) -> None:
        with suppress(Stop):
            self._try_step()
            if self._store.db.is_replaced:  # it was damaged
                self._try_step()
            running = f"running {count(len(self._scheduler.jobs), 'job')} in {self._base}"
            parts = running, usual_payer(os.environ), self._awake.describe(only_for_runs=True)
            self._log(" · ".join(filter(None, parts)))
            while True:
                self._reactor.step(self._time_to_wait())
                if self._pool.has_news or self._time_to_wait() <= 0:
                    self._try_step()
        self._checker.stop()
        self._pool.stop()
        self._awake.close()
        self._vitals.beat(is_last=True)
        with suppress(*STORAGE_ERRORS):
            self._store.db.close()  # which moves its log into the one file that a user would copy
        self._lock.release()  # a thread that hangs in a folder can keep this process from ending
        self._log(f"stopped by {self._reactor.stopped_by}")

    def _time_to_wait(self) -> float:
        left = min(self._wake_at, self._read_files_at) - time.time()
        return 0 if left > LONGEST_SLEEP + CLOCK_SLACK else left  # the clock has been set back

    def _hear_sighup(self) -> None:
        self._checks_all_jobs = True
        self._files_changed()

    def _files_changed(self) -> None:
        self._read_files_at = min(self._read_files_at, time.time() + SETTLE)

    def _wake_in(self, delay: float) -> None:
        self._wake_at = min(self._wake_at, time.time() + delay)

    def _try_step(self) -> None:
        now, trouble = time.time(), ""
        if not now < self._read_files_at <= now + LONGEST_SLEEP + CLOCK_SLACK:
            self._read_files_at = now
            self._vitals.check()
        try:
            self._step(now)
        except STORAGE_ERRORS as error:
            if self._store.db.set_aside_if_damaged(error):
                self._wake_in(0)
            else:
                trouble = f"cannot write to {self._base} ({error})"
                self._log(f"{trouble}; trying again shortly")
                self._wake_at = self._read_files_at = time.time() + AFTER_TROUBLE
        self._vitals.beat(trouble)

    def _step(self, now: float) -> None:
        scheduler, pool = self._scheduler, self._pool
        self._mind_lock()
        self._mind_history(now)
        self._mind_clock(now)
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
        limits = LimitReader(self._store, now, self._accounts.account_of)
        ready, next_ready = scheduler.dispatch(waiting, limits, now)
        try_again = pool.start(ready, scheduler.jobs, now)
        self._wake_at = min(scheduler.next_tick, look_again, next_ready, try_again)
        self._awake.set_busy(pool.is_busy)
        self._sender.start()
        self._vitals.note_history(self._store.history.last_id())

    def _mind_lock(self) -> None:
        """If the base directory has been moved or deleted, so has our lock."""
        if not self._lock.is_at_its_path():
            self._lock.release()
            self._take_lock()

    def _take_lock(self) -> None:
        check_writable(self._base)
        if not self._lock.acquire():
            holder = self._lock.holder()
            raise BusyError(f"a daemon already runs on {self._base} (process {holder})")

    def _mind_history(self, now: float) -> None:
        """Start afresh if the history is not the one that we, or the last daemon, knew."""
        store, scheduler = self._store, self._scheduler
        if store.db.let_go_if_replaced():
            self._vitals.expect_history_loss()
        if not self._vitals.knows_more_than(store.history.last_id()):
            return
        self._pool.forget_run_ids()
        halts = {name: each.halt for name, each in scheduler.jobs.items()}
        with store.transaction():
            history_loss.drop_stale_state(store)
            scheduler.forget_jobs()
            self._reload(now)
            scheduler.tell_all(lambda job: d.HistoryLost(halts.get(job.name)), now)
            history_loss.report(store, [each.job for each in scheduler.jobs.values()], now)
        self._vitals.note_history(store.history.last_id())
        self._log(history_loss.describe(store))

    def _mind_clock(self, now: float) -> None:
        if not self._clock:
            self._clock = ClockWatch(max(self._store.states.latest_seen(), self._vitals.earlier_at))
        # After a boot it is more likely that the clock is behind, until the network sets it.
        if not self._vitals.has_just_booted and (by := self._clock.set_back_by(now)):
            self._log(f"the clock has been set back by {format_duration(by)}")
            self._reload(now)
            self._scheduler.tell_all(lambda job: d.ClockSetBack(), now)
        if refresh_zone():
            self._log(f"the time zone is now {time.strftime('%Z')}")
            self._scheduler.replan()

    def _reload(self, now: float) -> None:
        self._job_watcher.watch(self._base)
        changed, jobs = self._scheduler.reload(now), self._scheduler.jobs
        self._triggers.load({name: each.job for name, each in jobs.items()})
        for name, worker in self._pool.workers.items():
            if name in changed or self._files.all_paused:
                worker.retire()
        mark_cut_off(self._store)  # a loop may have been killed
        retention.prune(self._store, self._retention_days)
        self._awake.read_config()
        self._checker.check(jobs if self._checks_all_jobs else jobs.keys() & changed)
        self._checks_all_jobs = False
        self._read_files_at = now + LONGEST_SLEEP  # a linked file changes without notice


def _needs_reload(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".md") or name in _WATCHED or fnmatch(name, Holds.PATTERN)
