"""`hook`: runs for events in the user's own Claude Code.

Each job has its own line of events, and the jobs take turns, so none waits for another's pattern
or folder.
"""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from claude_cron.claude.user_hooks import UserHooks, is_out_of_reach, read_event, unheard
from claude_cron.engine.triggers import echoes
from claude_cron.engine.triggers.queueing import FOLDER_TIMEOUT, offer, skip_for_folder
from claude_cron.model.events import Event
from claude_cron.model.hook_filter import HookFilter
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause
from claude_cron.model.redaction import Redactor
from claude_cron.model.run import Run, Trigger
from claude_cron.store.inbox import Inbox
from claude_cron.store.secrets import sensitive_values
from claude_cron.store.store import Store
from claude_cron.system.approach import approach
from claude_cron.system.file_watcher import FileWatcher
from claude_cron.system.folder_tasks import FolderTasks, Steps, Task
from claude_cron.system.spelling import spellings
from claude_cron.system.time_limit import cpu_limit

LATEST_READ = 1  # seconds from a hook to our reading of its event
SESSIONS_KEPT = 1000
MOST_READ = 100  # events in one call of `attend`
LONGEST_CALL = 0.05  # after that, the rest of the daemon has its turn
REST = 0.1  # after such a call, so that workers can write to the history too
KEEP_ORDER = 0.3  # how long an event whose folder does not answer holds up the job's later ones
# Seconds that a job's patterns may compute: between two loads, and then still for each event.
ALLOWANCE, LEAST_ALLOWANCE = 0.1, 0.002
_PATHS = "file_path", "file_paths", "cwd", "transcript_path"


@dataclass(eq=False)
class _Heard:
    event: Event
    at: float
    causes: list[Run]
    lookup: Task[set[str]] | None = None  # of its file, if that matters


class _Listener:
    """A job with a hook, and the events that it has yet to judge."""

    def __init__(self, job: Job, hook: HookFilter, tasks: FolderTasks) -> None:
        self.job, self.hook, self._tasks = job, hook, tasks
        self.heard: deque[_Heard] = deque()
        self._allowance = ALLOWANCE

    def next_to_judge(self) -> _Heard | None:
        """Files are looked up one by one, so that a burst does not crowd out other jobs' tasks."""
        if not self.heard:
            return None
        first = self._lookup_for(self.heard[0])
        may_overtake = first and first.stuck_for > KEEP_ORDER
        for heard in self.heard if may_overtake else [self.heard[0]]:
            lookup = self._lookup_for(heard)
            if not lookup or lookup.is_done or lookup.stuck_for > FOLDER_TIMEOUT:
                return heard
        return None

    def _lookup_for(self, heard: _Heard) -> Task[set[str]] | None:
        file_matters = "file_path" in heard.event and (self.hook.path or not self.hook.anywhere)
        if file_matters and not heard.lookup:
            heard.lookup = self._tasks.start(_look_up(self.job, heard.event))
        return heard.lookup

    def patterns_match(self, event: Event, paths: set[str]) -> bool:
        """Raises TimeoutError. A burst of events soon uses up a slow pattern's allowance."""
        began = time.thread_time()
        try:
            with cpu_limit(max(self._allowance, LEAST_ALLOWANCE)):
                return self.hook.patterns_match(event, paths)
        finally:
            self._allowance -= time.thread_time() - began


class HookTrigger:
    def __init__(
        self, store: Store, watcher: FileWatcher, tasks: FolderTasks, log: Callable[[str], None]
    ) -> None:
        self._store, self._base, self._watcher = store, store.base, watcher
        self._tasks, self._log = tasks, log
        self._inbox = Inbox(store.base)
        self._inbox.open()
        self._listeners: dict[str, _Listener] = {}  # in the order of their turns
        self._warnings: list[Task[list[str]]] = []
        self._openers: dict[str, set[int | None]] = {}  # the runs that may have opened a session

    def load(self, jobs: Mapping[str, Job]) -> None:
        before = self._listeners
        self._listeners = {
            name: _Listener(job, job.hook, self._tasks) for name, job in jobs.items() if job.hook
        }
        for name in before.keys() & self._listeners.keys():
            self._listeners[name].heard = before[name].heard
        self._inbox.ask_for({each.hook.event for each in self._listeners.values()})
        self._watcher.watch(self._inbox.folder)
        known = {name: each.job for name, each in before.items()}
        if new := [job for name, job in jobs.items() if job.hook and job != known.get(name)]:
            self._warnings.append(self._tasks.start(self._warnings_for(new)))

    def attend(self, now: float) -> float:
        """Returns when to call again."""
        while self._warnings and self._warnings[0].is_done:
            for warning in self._warnings.pop(0).result():
                self._log(warning)
        may_be_more, is_out_of_time = self._read_inbox(now), self._take_turns()
        if may_be_more:
            return now
        if is_out_of_time:
            return now + LONGEST_CALL + REST
        is_waiting = any(each.heard for each in self._listeners.values())
        return now + KEEP_ORDER if is_waiting else math.inf

    def _warnings_for(self, jobs: list[Job]) -> Steps[list[str]]:
        yield from approach(str(UserHooks(self._base, os.environ).path))
        warnings = []
        for job in jobs:
            if warning := unheard(job, self._base):
                warnings.append(f"{job.name}: {warning}")
            yield None
        return warnings

    def _read_inbox(self, now: float) -> bool:
        """Returns whether there may be more."""
        count = 0
        for payload in self._inbox.take(MOST_READ):
            count += 1
            event = read_event(str(payload.get("hook_event_name")), payload, now)
            event = self._without_secrets(event)
            runs = self._runs_behind(event.get("session_id"), now)
            for listener in self._listeners.values():
                if listener.hook.admits(event):
                    causes = echoes.possible_causes(listener.job.name, runs)
                    listener.heard.append(_Heard(event, now, causes))
        return count == MOST_READ

    def _take_turns(self) -> bool:
        """Judge one event of each job in turn. Returns whether time ran out."""
        deadline = time.monotonic() + LONGEST_CALL
        turns = deque(each for each in self._listeners.values() if each.heard)
        while turns and time.monotonic() < deadline:
            listener = turns.popleft()
            if heard := listener.next_to_judge():
                self._judge(listener, heard)
                listener.heard.remove(heard)
                turns.append(listener)
                self._listeners[listener.job.name] = self._listeners.pop(listener.job.name)
        return bool(turns)

    def _judge(self, listener: _Listener, heard: _Heard) -> None:
        job, event, lookup = listener.job, heard.event, heard.lookup
        run = Run.of(job, Trigger.HOOK, heard.at)
        if lookup and not lookup.is_done:
            self._tasks.abandon(lookup)
            folder = lookup.folder or f"{event['file_path']} or {job.workdir}"
            self._log_first(skip_for_folder(self._store, run, folder))
            return
        paths = lookup.result() if lookup else {event.get("file_path", "")}
        try:
            # The job may have been edited since the event came.
            passes = paths and listener.hook.admits(event) and listener.patterns_match(event, paths)
        except TimeoutError:
            why = _why_given_up(listener.hook)
            self._log_first(self._store.queue.skip(run, Cause.SLOW_PATTERN, why))
            return
        if passes:
            offer(self._store, job, Trigger.HOOK, event, heard.at, heard.causes)

    def _log_first(self, skipped: Run) -> None:
        if skipped.repeats == 1:
            self._log(f"{skipped.job}: {skipped.reason}")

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


def _look_up(job: Job, event: Event) -> Steps[set[str]]:
    """The spellings of the event's file, or none if it is out of the job's reach."""
    path = event["file_path"]
    if job.hook and not job.hook.anywhere:
        yield from approach(job.workdir)
    yield from approach(os.path.join(job.workdir, path))
    if is_out_of_reach(job, event):
        return set()
    return spellings(path) if os.path.isabs(path) else {path}


def _why_given_up(hook: HookFilter) -> str:
    patterns = {"matcher": hook.matcher, "path": hook.path}
    named = " or ".join(f"`{name}: {pattern}`" for name, pattern in patterns.items() if pattern)
    return (
        f"its hook's {named} took too long over an event, and was given up on; simplify it, "
        "above all a repeat inside a repeat such as (a+)+"
    )
