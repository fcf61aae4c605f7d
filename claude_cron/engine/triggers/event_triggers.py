"""All that starts a run without a schedule, as the daemon sees it: files, hooks and other runs."""

from collections.abc import Callable, Mapping
from functools import partial

from claude_cron.engine.triggers.chains import ChainTrigger
from claude_cron.engine.triggers.files import FileTrigger
from claude_cron.engine.triggers.hooks import HookTrigger
from claude_cron.model.job import Job
from claude_cron.store.inbox import WAKE
from claude_cron.store.store import Store
from claude_cron.system.doorbell import Doorbell
from claude_cron.system.file_watcher import FileWatcher
from claude_cron.system.folder_tasks import FolderTasks
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.reactor import Reactor

START_TIMEOUT = 0.5  # a daemon that says it is running should be watching


class EventTriggers:
    def __init__(
        self,
        store: Store,
        reactor: Reactor,
        wake_in: Callable[[float], None],
        log: Callable[[str], None],
    ) -> None:
        """`wake_in` asks for a call of `attend` within that many seconds."""
        wake = partial(wake_in, 0)
        self._tasks, self._is_starting = FolderTasks(reactor, wake), True
        inbox, bell = FileWatcher(reactor, _is_news, wake, log), Doorbell(reactor, wake)
        self._hooks = HookTrigger(store, inbox, self._tasks, log)
        self._watches = FileTrigger(
            store, SYSTEM.notice_source(reactor), self._tasks, bell.ring, log
        )
        self._chains = ChainTrigger(store, log)

    def load(self, jobs: Mapping[str, Job]) -> None:
        """Take all the jobs, paused ones too."""
        enabled = {name: job for name, job in jobs.items() if job.enabled}
        self._hooks.load(enabled)
        self._watches.load(enabled)
        self._chains.load(jobs)
        if self._is_starting:
            self._tasks.wait(self._tasks.is_idle, START_TIMEOUT)
            self._is_starting = False

    def attend(self, now: float) -> float:
        """Queue runs for what has happened. Returns when to call again."""
        self._chains.attend(now)
        return min(self._hooks.attend(now), self._watches.attend(now))


def _is_news(path: str) -> bool:
    return path.endswith((".json", WAKE))
