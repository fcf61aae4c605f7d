"""All that starts a run without a schedule, as the daemon sees it: files, hooks and other runs."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from claude_cron.engine.triggers.chains import ChainTrigger
from claude_cron.engine.triggers.files import FileTrigger
from claude_cron.engine.triggers.hooks import HookTrigger
from claude_cron.model.job import Job
from claude_cron.store.inbox import WAKE
from claude_cron.store.store import Store
from claude_cron.system.file_watcher import FileWatcher
from claude_cron.system.reactor import Reactor

GATHER = 0.05  # a burst of changes is dealt with in batches
_OUR_FILES = r"(history\.db|\.+retention|(events|live|locks|transcripts)/)"  # no job watches them


class EventTriggers:
    def __init__(
        self,
        store: Store,
        reactor: Reactor,
        wake_in: Callable[[float], None],
        log: Callable[[str], None],
    ) -> None:
        """`wake_in` asks for a call of `attend` within that many seconds."""
        inbox = FileWatcher(reactor, _is_news, partial(wake_in, 0), log)
        ours = re.compile(re.escape(f"{store.base.resolve()}/") + _OUR_FILES)
        files = FileWatcher(reactor, lambda p: not ours.match(p), partial(wake_in, GATHER), log)
        self._hooks = HookTrigger(store, inbox, log)
        self._watches = FileTrigger(store, files)
        self._chains = ChainTrigger(store, log)

    def load(self, jobs: Mapping[str, Job]) -> None:
        """Take all the jobs, paused ones too."""
        enabled = {name: job for name, job in jobs.items() if job.enabled}
        self._hooks.load(enabled)
        self._watches.load(enabled)
        self._chains.load(jobs)

    def attend(self, now: float) -> float:
        """Queue runs for what has happened. Returns when to call again."""
        self._hooks.attend(now)
        self._chains.attend(now)
        return self._watches.attend(now)


def _is_news(path: str) -> bool:
    return path.endswith((".json", WAKE))
