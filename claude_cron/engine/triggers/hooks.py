"""`hook`: runs for events in the user's own Claude Code."""

import os
from collections.abc import Callable, Mapping

from claude_cron.claude.user_hooks import is_out_of_reach, read_event, unheard
from claude_cron.engine.triggers import echoes
from claude_cron.engine.triggers.queueing import offer
from claude_cron.model.events import Event
from claude_cron.model.job import Job
from claude_cron.model.redaction import Redactor
from claude_cron.model.run import Run, Trigger
from claude_cron.store.inbox import Inbox
from claude_cron.store.secrets import sensitive_values
from claude_cron.store.store import Store
from claude_cron.system.file_watcher import FileWatcher

LATEST_READ = 1  # seconds from a hook to our reading of its event
SESSIONS_KEPT = 1000
_PATHS = "file_path", "file_paths", "cwd", "transcript_path"


class HookTrigger:
    def __init__(self, store: Store, watcher: FileWatcher, log: Callable[[str], None]) -> None:
        self._store, self._base, self._watcher, self._log = store, store.base, watcher, log
        self._inbox = Inbox(store.base)
        self._inbox.open()
        self._jobs: list[Job] = []
        self._openers: dict[str, set[int | None]] = {}  # the runs that may have opened a session

    def load(self, jobs: Mapping[str, Job]) -> None:
        before, self._jobs = self._jobs, [job for job in jobs.values() if job.hook]
        self._inbox.ask_for({job.hook.event for job in self._jobs if job.hook})
        self._watcher.watch({(str(self._inbox.folder), False)})
        for job in self._jobs:
            if job not in before and (warning := unheard(job, self._base)):
                self._log(f"{job.name}: {warning}")

    def attend(self, now: float) -> None:
        self._watcher.take()
        for payload in self._inbox.take():
            event = read_event(str(payload.get("hook_event_name")), payload, now)
            event = self._without_secrets(event)
            runs = self._runs_behind(event.get("session_id"), now)
            for job in self._jobs:
                if job.hook and job.hook.matches(event) and not is_out_of_reach(job, event):
                    causes = echoes.possible_causes(job.name, runs)
                    offer(self._store, job, Trigger.HOOK, event, now, causes)

    def _without_secrets(self, event: Event) -> Event:
        """The event is stored with its run. Its paths stay whole, or the job could not work."""
        redact = Redactor(sensitive_values(self._base, os.environ))
        return {
            name: text if name in _PATHS else redact.only_if_found(text)
            for name, text in event.items()
        }

    def _runs_behind(self, session: str | None, now: float) -> list[Run]:
        """The runs that may have caused an event, by starting a Claude Code without our mark.

        A session that was heard of before a run began is not that run's.
        """
        runs = echoes.runs_at_work(self._store, now - LATEST_READ)
        if not session:
            return runs
        if session not in self._openers:
            self._openers[session] = {run.id for run in runs}
            if len(self._openers) > SESSIONS_KEPT:
                del self._openers[next(iter(self._openers))]
        return [run for run in runs if run.id in self._openers[session]]
