"""The files that `file` targets write, which are our own doing when a watch sees them change."""

import re
import time
from collections.abc import Collection, Iterable, Mapping

from claude_cron.model.job import Job
from claude_cron.model.run import Run
from claude_cron.model.target import TargetKind
from claude_cron.notify import targets
from claude_cron.store.store import Store
from claude_cron.system.approach import approach
from claude_cron.system.folder_tasks import FolderTasks, Steps, Task
from claude_cron.system.spelling import real_path

RESOLVE_TIMEOUT = 0.1
_DRAFT = re.compile(r"/\.([^/]+)\.\d+\.tmp$")  # of a file that is replaced whole


def without_reports(paths: Iterable[str], reports: Iterable[str]) -> Steps[list[str]]:
    real = set()
    for report in reports:
        real.add((yield from _resolve(report)))
    return [path for path in paths if _final_name(path) not in real]


class ReportsUnderWay:
    """They may be any job's, so one whose folder hangs is waited for only briefly, and once."""

    def __init__(self, store: Store, tasks: FolderTasks) -> None:
        self._store, self._tasks = store, tasks
        self._resolving: dict[str, Task[str]] = {}

    def runs_writing(self, paths: Collection[str], jobs: Mapping[str, Job]) -> list[Run]:
        reports = [
            (run, str(targets.file_for(run, target, jobs.get(run.job_key))))
            for run_id, target in self._store.deliveries.under_way(time.time())
            if target.kind is TargetKind.FILE and (run := self._store.history.get(run_id))
        ]
        real = self._real_paths({file for _, file in reports})
        written = set(map(_final_name, paths)) if reports else set()
        return [run for run, file in reports if real.get(file, file) in written]

    def _real_paths(self, files: set[str]) -> dict[str, str]:
        known = self._resolving
        new = {file: self._tasks.start(_resolve(file)) for file in files - known.keys()}
        self._tasks.wait(lambda: all(task.is_done for task in new.values()), RESOLVE_TIMEOUT)
        for file in known.keys() - files:
            self._tasks.abandon(known.pop(file))
        known |= new
        return {file: task.result() for file, task in known.items() if task.is_done}


def _resolve(path: str) -> Steps[str]:
    yield from approach(path)
    return real_path(path)


def _final_name(path: str) -> str:
    return _DRAFT.sub(r"/\1", path)
