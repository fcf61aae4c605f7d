"""`watch`: runs for files that change.

The event loop never touches a job's files. Each job has one task at a time for that, which either
finds what has changed, or sifts those changes before a run is queued for them.
"""

import math
import re
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from claude_cron.engine.triggers import echoes
from claude_cron.engine.triggers.queueing import FOLDER_TIMEOUT, offer, skip_for_folder
from claude_cron.engine.triggers.reports import ReportsUnderWay, without_reports
from claude_cron.engine.triggers.watched_files import Changes, Findings, WatchedFiles, note_change
from claude_cron.model.events import with_paths
from claude_cron.model.job import Job
from claude_cron.model.run import Run, Trigger
from claude_cron.model.times import iso
from claude_cron.notify import targets
from claude_cron.store.history import History
from claude_cron.store.store import Store
from claude_cron.system.folder_tasks import FolderTasks, Steps, Task
from claude_cron.system.notices import Notice, NoticeKind, NoticeSource
from claude_cron.system.spelling import real_path

GATHER = 0.05  # a burst of changes is dealt with in batches
MOST_NOTICES = 100_000  # that wait for one job; a scan makes up for any more
MOST_CHECKED = 32  # at each load, so that a daemon with a thousand watches stays idle
LATEST_HEARD = 5  # seconds after a change; a file that was moved here has an older time
LOOK_AGAIN = 1  # a run that another process started tells us nothing when it ends
_OUR_FILES = r"(history\.db|\.+retention|(events|live|locks|transcripts)/)"  # no job watches them


class _Watch:
    """One job's watched files, and the changes to them."""

    def __init__(
        self,
        job: Job,
        history: History,
        source: NoticeSource,
        ours: re.Pattern[str],
        wake: Callable[[], None],
    ) -> None:
        self._history, self._ours, self._wake = history, ours, wake
        self.set_job(job)
        self.files = WatchedFiles(job.watch, job.workdir, source, self._hear, ours.match)
        self.notices: deque[Notice] = deque()
        self.noticed_at = 0.0  # the latest notice, which may be of a file that does not match
        self.look_at = 0.0  # when to have the files looked at next
        self.looked_at = 0.0
        self.looking: Task[Findings] | None = None
        self.sifting: Task[list[str]] | None = None
        self.changes: Changes = {}  # that no run is queued for yet
        self.heard_at = 0.0  # of the latest change
        self.causes: list[Run] = []  # our runs that may have made it
        self.trouble, self.is_known_stuck = "", False

    @property
    def task(self) -> Task[Any] | None:
        return self.looking or self.sifting

    def set_job(self, job: Job) -> None:
        self.job = job
        self.echoes = echoes.EchoFilter()
        self.coincidences = echoes.CoincidenceFilter(self._history)

    def _hear(self, notice: Notice) -> None:
        """Any thread may call this."""
        if self._ours.match(notice.path) or len(self.notices) > MOST_NOTICES:
            return
        is_full = len(self.notices) == MOST_NOTICES
        self.notices.append(Notice(NoticeKind.LOST, "") if is_full else notice)
        self.noticed_at = time.time()
        if self.look_at == math.inf:
            self.look_at = self.noticed_at + GATHER
            self._wake()


class FileTrigger:
    def __init__(
        self,
        store: Store,
        source: NoticeSource,
        tasks: FolderTasks,
        wake: Callable[[], None],
        log: Callable[[str], None],
    ) -> None:
        """`wake` asks for a call of `attend`, from any thread."""
        self._store, self._source, self._tasks = store, source, tasks
        self._wake, self._log = wake, log
        self._ours = re.compile(re.escape(f"{real_path(str(store.base))}/") + _OUR_FILES)
        self._reports = ReportsUnderWay(store, tasks)
        self._jobs: Mapping[str, Job] = {}
        self._watches: dict[str, _Watch] = {}
        self._retired: list[_Watch] = []  # each is closed once its task has ended

    def load(self, jobs: Mapping[str, Job]) -> None:
        """Each call also checks some watches for what gives no notice, such as a new mount."""
        known, self._jobs, self._watches = self._watches, jobs, {}
        for name, job in jobs.items():
            old = known.get(name)
            if old and (old.job.watch, old.job.workdir) == (job.watch, job.workdir):
                self._watches[name] = known.pop(name)
                if old.job is not job:
                    old.set_job(job)
            elif job.watch:
                new = _Watch(job, self._store.history, self._source, self._ours, self._wake)
                self._watches[name] = new
                if old:
                    new.changes, new.heard_at, new.causes = old.changes, old.heard_at, old.causes
        self._retired += known.values()
        idle = [watch for watch in self._watches.values() if not watch.task]
        for rank, watch in enumerate(sorted(idle, key=lambda each: each.looked_at)):
            if rank < MOST_CHECKED or watch.trouble or not watch.looked_at:
                self._look(watch)

    def attend(self, now: float) -> float:
        """Returns when to call again."""
        for watch in [each for each in self._retired if not each.task or each.task.is_done]:
            self._retired.remove(watch)
            self._tasks.start(watch.files.close())
        return min((self._attend(watch, now) for watch in self._watches.values()), default=math.inf)

    def _attend(self, watch: _Watch, now: float) -> float:
        if watch.task and not watch.task.is_done:
            return self._await(watch, watch.task, now)
        watch.is_known_stuck = False
        if looked := watch.looking:
            watch.looking = None
            self._note(watch, looked.result(), now)
        if watch.sifting:
            self._queue(watch, watch.sifting.result(), now)
        is_up_to_date = looked or not watch.notices
        if watch.changes and is_up_to_date and not self._is_running(watch.job):
            self._sift(watch)
        elif watch.look_at <= now:
            self._look(watch)
        if watch.task:
            return now + FOLDER_TIMEOUT
        return min(watch.look_at, now + LOOK_AGAIN if watch.changes else math.inf)

    def _await(self, watch: _Watch, task: Task[Any], now: float) -> float:
        if task.stuck_for < FOLDER_TIMEOUT:
            return now + FOLDER_TIMEOUT - task.stuck_for
        if not watch.is_known_stuck:
            job = watch.job
            folder = task.folder or f"a folder that it watches from {job.workdir}"
            record = skip_for_folder(self._store, Run.of(job, Trigger.WATCH, now), folder)
            self._log(f"{job.name}: {record.reason}")
            watch.is_known_stuck = True
        return math.inf

    def _look(self, watch: _Watch) -> None:
        watch.look_at = math.inf  # first, so that a notice that is not taken asks for a look
        notices = [watch.notices.popleft() for _ in range(len(watch.notices))]
        watch.looking, watch.looked_at = self._tasks.start(watch.files.update(notices)), time.time()

    def _note(self, watch: _Watch, found: Findings, now: float) -> None:
        if found.trouble and not watch.trouble:
            self._log(f"{watch.job.name}: {found.trouble}")
        watch.trouble = found.trouble
        if not found.changes:
            return
        for path, kind in found.changes.items():
            note_change(watch.changes, path, kind)
        watch.heard_at = max(watch.noticed_at, min(found.changed_at, now))
        writers = self._reports.runs_writing(found.changes, self._jobs)
        # A long look is no reason to suspect the runs that have begun meanwhile.
        since = max(watch.looked_at - LATEST_HEARD, found.changed_at)
        until = max(watch.looked_at, found.changed_at + GATHER)
        writers += echoes.runs_at_work(self._store, since, until)
        watch.causes = watch.coincidences.causes(echoes.possible_causes(watch.job.name, writers))

    def _is_running(self, job: Job) -> bool:
        return any(name == job.name for name, _ in self._store.history.unfinished())

    def _sift(self, watch: _Watch) -> None:
        job = watch.job
        likely = echoes.likely_causes(self._store.history, job.name, watch.causes)
        changed, reports = list(watch.changes), targets.recent_files(job, self._store)
        is_echo = echoes.leads_back(job.name, likely)

        def news() -> Steps[list[str]]:
            paths = yield from without_reports(changed, reports)
            return (yield from watch.echoes.news(paths, is_echo))

        watch.sifting = self._tasks.start(news())

    def _queue(self, watch: _Watch, paths: list[str], now: float) -> None:
        if paths:
            last = paths[-1]
            event = {"event": watch.changes[last], "file_path": last, "timestamp": iso(now)}
            event = with_paths(event, paths)
            offer(self._store, watch.job, Trigger.WATCH, event, watch.heard_at, watch.causes)
        watch.sifting, watch.changes = None, {}
