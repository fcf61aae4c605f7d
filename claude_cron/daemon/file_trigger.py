"""`watch`: runs for files that change.

No system tells us who wrote a file. So what changes during a job's run gets another run only if
its content is new, and only a few times in a row.
"""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.core.events import with_paths
from claude_cron.core.globs import Glob, Globs
from claude_cron.core.job import Job
from claude_cron.core.outcome import Outcome
from claude_cron.core.record import Run
from claude_cron.core.times import iso
from claude_cron.core.variables import PLACEHOLDER
from claude_cron.daemon.triggers import offer
from claude_cron.daemon.watching import Change, Place, Watcher
from claude_cron.store.agenda import Agenda

MOST_ECHOES = 3  # runs in a row for changes that were made during the run before
ECHOING = (
    f"its files changed during each of its last {MOST_ECHOES + 1} runs, so it may be starting "
    'itself; leave out what it writes, like watch: ["src/**", "!src/made/**"]'
)
LOOK_AGAIN = 1  # a run that another process started tells us nothing when it ends
_LARGEST_COMPARED = 1 << 22


class _Watch:
    """One job's."""

    def __init__(self, job: Job) -> None:
        self.job, self.globs = job, Globs([*job.watch, *_reports(job)], job.workdir)
        self.heard_at = 0.0
        self.changes: dict[str, str] = {}  # that no run is queued for yet
        self.echoes: set[int | None] = set()  # the runs in a row that were followed by changes
        self.contents: dict[str, int | None] = {}  # as those runs left them


class FileTrigger:
    def __init__(self, agenda: Agenda, watcher: Watcher) -> None:
        self._agenda, self._watcher = agenda, watcher
        self._watches: dict[str, _Watch] = {}
        self._roots: dict[str, bool] = {}  # and whether each is a folder at present

    def load(self, jobs: Mapping[str, Job]) -> None:
        known = self._watches
        self._watches = {
            name: known[name] if name in known and known[name].job is job else _Watch(job)
            for name, job in jobs.items()
            if job.watch
        }
        for name in known.keys() & self._watches.keys():
            self._watches[name].changes = known[name].changes
            self._watches[name].heard_at = known[name].heard_at
        self._place_watches(set())

    def attend(self, now: float) -> float:
        """Returns when to call again."""
        changes = self._watcher.take()
        self._note(changes)
        # If the kernel's queue has overflowed, any file may have changed.
        unknown = {path for kind, path in changes if kind == "lost" or path in self._roots}
        if unknown or any(change.kind == "folder" for change in changes):
            self._place_watches(unknown)
        for watch in self._watches.values():
            if watch.changes:
                self._queue(watch, now)
        held = any(watch.changes for watch in self._watches.values())
        return now + LOOK_AGAIN if held else math.inf

    def _note(self, changes: list[Change]) -> None:
        for watch in self._watches.values():
            for kind, path in changes:
                if kind in ("add", "change", "unlink") and path in watch.globs:
                    was_added = watch.changes.pop(path, None) == "add" and kind == "change"
                    watch.changes[path] = "add" if was_added else kind
                    watch.heard_at = self._watcher.heard_at

    def _place_watches(self, unknown: set[str]) -> None:
        """A root may come and go, as `dist` does: its nearest folder that exists tells of that."""
        globs = [glob for watch in self._watches.values() for glob in watch.globs.wanted]
        self._watcher.watch(set(map(_place, globs)))
        absent = {root for root, is_folder in self._roots.items() if not is_folder}
        self._roots = {glob.root: os.path.isdir(glob.root) for glob in globs}
        for root in unknown | absent:
            found = (os.path.join(at, name) for at, _, names in os.walk(root) for name in names)
            self._note([Change("add", path) for path in found])

    def _queue(self, watch: _Watch, now: float) -> None:
        job, changes = watch.job, watch.changes
        last = next(self._agenda.history.latest(1, job.name, ran=True), None)
        if last and last.outcome is Outcome.RUNNING:
            return
        if last is None or any(_changed_at(path) > last.ended_at for path in changes):
            watch.echoes, watch.contents = set(), {}
        else:
            contents = {path: _content(path) for path in changes}
            new = contents.items() - watch.contents.items()
            changes = {
                path: kind for path, kind in changes.items() if (path, contents[path]) in new
            }
            watch.contents |= contents
            watch.echoes.add(last.id)
        if changes and len(watch.echoes) > MOST_ECHOES:
            skipped = Run(job=job.name, trigger="watch", started_at=now)
            self._agenda.pass_over(skipped, Outcome.SKIPPED, ECHOING)
        elif changes:
            path, kind = next(reversed(changes.items()))
            event = {"event": kind, "file_path": path, "timestamp": iso(now)}
            offer(self._agenda, job, "watch", with_paths(event, changes), watch.heard_at)
        watch.changes = {}


def _reports(job: Job) -> Iterator[str]:
    """Globs that leave out the files which `notify` writes after each run, and their drafts."""
    for target in job.notify or ():
        if target.kind == "file":
            folder, name = os.path.split(re.sub(PLACEHOLDER, "*", target.address))
            yield "!" + os.path.join(folder, f"{{{name},.{name}.*.tmp}}")


def _place(glob: Glob) -> Place:
    if os.path.isdir(glob.root):
        return glob.root, glob.deep
    return str(next(filter(os.path.isdir, Path(glob.root).parents))), False


def _changed_at(path: str) -> float:
    """A deleted file leaves its time on the folder."""
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return _changed_at(os.path.dirname(path))


def _content(path: str) -> int | None:
    with suppress(OSError):
        status = os.stat(path)
        comparable = os.path.isfile(path) and status.st_size <= _LARGEST_COMPARED
        return crc32(Path(path).read_bytes()) if comparable else status.st_mtime_ns
    return None
