"""`watch`: runs for files that change."""

import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from claude_cron.engine.triggers import echoes
from claude_cron.engine.triggers.queueing import offer
from claude_cron.model.events import with_paths
from claude_cron.model.globs import Glob, Globs
from claude_cron.model.job import Job
from claude_cron.model.run import Run, Trigger
from claude_cron.model.target import TargetKind
from claude_cron.model.times import iso
from claude_cron.notify import targets
from claude_cron.store.history import History
from claude_cron.store.store import Store
from claude_cron.system.file_watcher import Change, FileWatcher, Place

LATEST_HEARD = 5  # seconds after a change; a file that was moved here has an older time
LOOK_AGAIN = 1  # a run that another process started tells us nothing when it ends
_DRAFT = re.compile(r"/\.([^/]+)\.\d+\.tmp$")  # of a file that is replaced whole


class _Watch:
    """One job's watched files, and the changes to them."""

    def __init__(self, job: Job, history: History) -> None:
        self.job, self.globs = job, Globs(job.watch, job.workdir)
        self.echoes = echoes.EchoFilter(job.name)
        self.coincidences = echoes.CoincidenceFilter(history)
        self.causes: list[Run] = []  # our runs that may have made the latest change
        self.heard_at = 0.0
        self.changes: dict[str, str] = {}  # that no run is queued for yet
        # Those that hold its files: when a folder is moved away, nothing tells what was in it.
        found = (path for glob in self.globs.wanted if glob.deep for path in _files(glob.root))
        self.folders = {os.path.dirname(path) for path in found if path in self.globs}

    def note(self, kind: str, path: str) -> bool:
        """Returns whether that is a change to its files."""
        if kind == "gone":
            lost = {folder for folder in self.folders if f"{folder}/".startswith(f"{path}/")}
            self.folders -= lost
            if not lost or any(os.path.dirname(each) in lost for each in self.changes):
                return False
            kind = "unlink"
        elif kind not in ("add", "change", "unlink") or path not in self.globs:
            return False
        elif kind == "add":
            self.folders.add(os.path.dirname(path))
        was_added = self.changes.pop(path, None) == "add" and kind == "change"
        self.changes[path] = "add" if was_added else kind
        return True


class FileTrigger:
    def __init__(self, store: Store, watcher: FileWatcher) -> None:
        self._store, self._watcher = store, watcher
        self._jobs: Mapping[str, Job] = {}
        self._watches: dict[str, _Watch] = {}
        self._roots: dict[str, bool] = {}  # and whether each is a folder at present

    def load(self, jobs: Mapping[str, Job]) -> None:
        known, self._jobs, self._watches = self._watches, jobs, {}
        for name, job in jobs.items():
            if (old := known.get(name)) and old.job is job:
                self._watches[name] = old
            elif job.watch:
                self._watches[name] = watch = _Watch(job, self._store.history)
                if old:
                    watch.changes, watch.heard_at = old.changes, old.heard_at
                    watch.causes = old.causes
        self._place_watches(set())

    def attend(self, now: float) -> float:
        """Returns when to call again."""
        changes = self._watcher.take()
        self._note(changes)
        # If the kernel's queue has overflowed, any file may have changed.
        unknown = {path for kind, path in changes if kind == "lost" or path in self._roots}
        if unknown or any(change.is_folder for change in changes):
            self._place_watches(unknown)
        for watch in self._watches.values():
            if watch.changes:
                self._queue(watch, now)
        held = any(watch.changes for watch in self._watches.values())
        return now + LOOK_AGAIN if held else math.inf

    def _note(self, changes: list[Change]) -> None:
        writers: dict[frozenset[str], list[Run]] = {}  # jobs that watch the same files share these
        for watch in self._watches.values():
            if paths := frozenset(change.path for change in changes if watch.note(*change)):
                if paths not in writers:
                    writers[paths] = self._writers(paths)
                watch.heard_at = self._watcher.heard_at
                possible = echoes.possible_causes(watch.job.name, writers[paths])
                watch.causes = watch.coincidences.causes(possible)

    def _writers(self, paths: frozenset[str]) -> list[Run]:
        """Our runs that may have made the latest of these changes."""
        history, now, runs = self._store.history, time.time(), []
        written = {_DRAFT.sub(r"/\1", path) for path in paths}
        for run_id, target in self._store.deliveries.under_way(now):
            if target.kind is TargetKind.FILE and (run := history.get(run_id)):
                file = targets.file_for(run, target, self._jobs.get(run.job_key))
                if os.path.realpath(file) in written:
                    runs.append(run)
        changed_at = max(now - LATEST_HEARD, *map(echoes.changed_at, paths))
        return runs + echoes.runs_at_work(self._store, changed_at)

    def _place_watches(self, unknown: set[str]) -> None:
        """A root may come and go, as `dist` does: its nearest folder that exists tells of that."""
        globs = [glob for watch in self._watches.values() for glob in watch.globs.wanted]
        self._watcher.watch(set(map(_place, globs)))
        absent = {root for root, is_folder in self._roots.items() if not is_folder}
        self._roots = {glob.root: os.path.isdir(glob.root) for glob in globs}
        for root in unknown | absent:
            self._note([Change("add", path) for path in _files(root)])

    def _queue(self, watch: _Watch, now: float) -> None:
        job = watch.job
        if any(name == job.name for name, _ in self._store.history.unfinished()):
            return
        changes, watch.changes, reports = watch.changes, {}, targets.files_written(job, self._store)
        paths = [path for path in changes if _DRAFT.sub(r"/\1", path) not in reports]
        likely = echoes.likely_causes(self._store.history, job.name, watch.causes)
        if not (paths := watch.echoes.news(paths, likely)):
            return
        event = {"event": changes[paths[-1]], "file_path": paths[-1], "timestamp": iso(now)}
        offer(
            self._store, job, Trigger.WATCH, with_paths(event, paths), watch.heard_at, watch.causes
        )


def _place(glob: Glob) -> Place:
    if os.path.isdir(glob.root):
        return glob.root, glob.deep
    return str(next(filter(os.path.isdir, Path(glob.root).parents))), False


def _files(root: str) -> Iterator[str]:
    return (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)
