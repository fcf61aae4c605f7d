"""The daemon's loop."""

import os
import re
import signal
import sqlite3
import time
from contextlib import closing, suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from claude_cron.claude.payer import account, usual_payer
from claude_cron.claude.trust import Trust
from claude_cron.engine import recovery
from claude_cron.engine.ccron_process import ccron_on
from claude_cron.engine.pool import WorkerPool
from claude_cron.engine.scheduler import Scheduler
from claude_cron.engine.triggers.chains import ChainTrigger
from claude_cron.engine.triggers.files import FileTrigger
from claude_cron.engine.triggers.hooks import HookTrigger
from claude_cron.model.errors import BusyError
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run
from claude_cron.model.text import count
from claude_cron.notify.launcher import SenderLauncher
from claude_cron.store.agenda import Agenda
from claude_cron.store.base import check_writable
from claude_cron.store.history import History
from claude_cron.store.holds import Holds
from claude_cron.store.inbox import WAKE
from claude_cron.store.job_files import ALL_PAUSED, JobFiles
from claude_cron.system.file_watcher import FileWatcher
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import LONGEST_SLEEP, Reactor, Stop
from claude_cron.views.display import Logged

SETTLE = 0.1  # an editor saves in several steps
GATHER = 0.05  # a burst of changes is dealt with in batches
AFTER_TROUBLE = 10
_OUR_FILES = r"(history\.db|\.+retention|(events|live|locks|transcripts)/)"  # no job watches them


class Daemon:
    def __init__(self, base: Path, max_parallel: int, retention_days: float) -> None:
        check_writable(base)
        lock = Lock.of_daemon(base)
        if not lock.acquire():
            raise BusyError(f"a daemon already runs on {base} (process {lock.holder()})")
        if pid := ccron_on(base):
            raise BusyError(f"ccron already runs the jobs in {base} (process {pid}); stop it first")
        self._base, self._reactor = base, Reactor()
        self._display = Logged(self._reactor)
        self._files, self._holds = JobFiles(base), Holds(base, account(os.environ))
        self._agenda = Agenda(History(base))
        self._scheduler = Scheduler(self._files, self._agenda, self._display.note)
        self._crew = WorkerPool(self._reactor, base, self._agenda, max_parallel)
        self._courier = SenderLauncher(base, self._agenda.history, self._reactor)
        self._retention_days = retention_days
        self._read_files_at = self._wake_at = 0.0
        self._needs_recovery = True

        reactor, log = self._reactor, self._display.note
        self._job_watcher = FileWatcher(reactor, _is_job_file, self._files_changed, log)
        inbox = FileWatcher(reactor, _is_news, partial(self._wake_in, 0), log)
        ours = re.compile(re.escape(f"{base.resolve()}/") + _OUR_FILES)
        files = FileWatcher(
            reactor, lambda p: not ours.match(p), partial(self._wake_in, GATHER), log
        )
        self._hooks = HookTrigger(base, self._agenda, inbox, log)
        self._watches = FileTrigger(base, self._agenda, files)
        self._chains = ChainTrigger(self._files, self._agenda, log)

    def serve(self) -> None:
        reactor, log = self._reactor, self._display.note
        reactor.on_signal(signal.SIGHUP, self._files_changed)
        with closing(self._display):
            with suppress(Stop):
                self._attend()
                jobs = count(len(self._scheduler.jobs), "job")
                payer = usual_payer(os.environ)
                log(" · ".join(filter(None, [f"running {jobs} in {self._base}", payer])))
                while True:
                    reactor.step(min(self._wake_at, self._read_files_at) - time.time())
                    if (
                        self._crew.has_news
                        or min(self._wake_at, self._read_files_at) <= time.time()
                    ):
                        self._attend()
            self._crew.stop()
            log(f"stopped by {reactor.stopped_by}")

    def _files_changed(self) -> None:
        self._read_files_at = min(self._read_files_at, time.time() + SETTLE)

    def _wake_in(self, delay: float) -> None:
        self._wake_at = min(self._wake_at, time.time() + delay)

    def _attend(self) -> None:
        try:
            self._step(time.time())
        except (OSError, sqlite3.Error) as error:
            self._display.note(f"cannot write to {self._base} ({error}); trying again shortly")
            self._wake_at = self._read_files_at = time.time() + AFTER_TROUBLE

    def _step(self, now: float) -> None:
        scheduler, crew = self._scheduler, self._crew
        ended, crashed = crew.collect()
        for job in ended:
            if job.from_end:
                scheduler.count_from(job.name, now)
        if crashed or self._needs_recovery:
            recovery.clear_leftovers(self._base, self._reactor)
            recovery.mark_cut_off_runs(self._base, self._agenda.history)
            self._needs_recovery = False
        if now >= self._read_files_at:
            self._reload(now)

        holds = self._holds.in_force()
        scheduler.tick(now, crew.obstacle)
        self._hooks.attend(now)
        self._chains.attend(now)
        look_again = self._watches.attend(now)
        queued = self._agenda.queued()
        if self._is_behind(queued):
            self._reload(now)
        while queued and self._files.all_paused:
            self._agenda.drop(queued.pop(0), Cause.PAUSED, "paused: all jobs are paused")
        try_again = crew.dispatch(queued, scheduler.jobs, holds, now)
        self._wake_at = min(scheduler.next_due, look_again, try_again)
        self._courier.start_sender()

    def _is_behind(self, queued: list[Run]) -> bool:
        """Whether another process has queued a run for a job that it has only just written."""
        jobs = self._scheduler.jobs
        return not all(run.job in jobs and jobs[run.job].job.enabled for run in queued)

    def _reload(self, now: float) -> None:
        self._job_watcher.take()
        self._job_watcher.watch({(str(self._base), False)})
        changed, jobs = self._scheduler.reload(now), self._scheduler.jobs
        enabled = {name: loaded.job for name, loaded in jobs.items() if loaded.job.enabled}
        self._hooks.load(enabled)
        self._watches.load(enabled)
        self._chains.load({name: loaded.job for name, loaded in jobs.items()})
        for name, worker in self._crew.workers.items():
            if name in changed or self._files.all_paused:
                worker.retire()
        trust = Trust(os.environ) if changed else None
        for name in filter(jobs.__contains__, changed):
            if warning := trust and trust.warning(jobs[name].job):
                self._display.note(f"{name}: {warning}")
        recovery.prune(self._base, self._agenda.history, self._retention_days)
        self._read_files_at = now + LONGEST_SLEEP  # a linked file changes without notice


def _is_job_file(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".md") or name == ALL_PAUSED or fnmatch(name, Holds.PATTERN)


def _is_news(path: str) -> bool:
    return path.endswith((".json", WAKE))
