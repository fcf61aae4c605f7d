"""A job without a worktree works in the user's own folder, where we only look."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.work import tasks
from claude_cron.engine.work.workplace import Workplace
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.outcome import Outcome, Verdict
from claude_cron.model.task_list import Mark, TaskId, TaskList
from claude_cron.model.text import listed
from claude_cron.model.work import Work, WorkState
from claude_cron.notify import targets
from claude_cron.store import lease
from claude_cron.system.command import Shell
from claude_cron.workspace.checkouts import checkout_root

if TYPE_CHECKING:
    from claude_cron.workspace.observers import Observer


class InPlace(Workplace):
    def __init__(self, job: Job, process: WorkerProcess) -> None:
        self._job, self._process = job, process
        self._store, self._recorder = process.store, process.recorder
        self._observer: Observer | None = None
        self._patch: str | None = None  # None until the part is gathered
        self._had_changes = False  # before a usage limit interrupted its task

    def enter(self, shell: Shell) -> str:
        if self._job.tasks:
            with self._recorder.storing():
                self._store.workplaces.note(self._job, "", time.time(), self._recorder.redact)
        return self._job.workdir

    def begin(self, work: Work, shell: Shell) -> None:
        job, root = self._job, checkout_root(Path(self._job.workdir))
        self._patch, self._observer = None, None
        self._had_changes = bool(work.task) and self._end_interruption()
        self.can_tell_changes = bool(root or job.tasks or job.max_idle)
        if not self.can_tell_changes:
            return
        from claude_cron.workspace.observers import observer_for  # slow to import

        with self._looking():
            scratch, is_needed = self._process.lease.scratch, bool(job.tasks or job.max_idle)
            self._observer = observer_for(Path(job.workdir), shell.env, scratch, is_needed)
            self.can_tell_changes = self._observer is not None
            if self._observer:
                self._observer.begin()
        if root and self._observer and self._observer.root == root:
            self._warn_of_sharing(root)

    def gather(self, work: Work) -> None:
        self._patch = ""
        if not (self._observer and self.can_tell_changes):
            return
        with self._looking():
            files, root = self._observer.files(), self._observer.root
            ours = targets.files_written(self._job, self._store) if files else set()
            if self._job.tasks:
                ours.add(str(self.list_file()))
            files = [file for file in files if str(root / file.path) not in ours]
            work.changes, work.flags = self._observer.changes(files), []
            if files:
                from claude_cron.model.review_flags import review_flags  # slow to import

                self._patch = self._observer.patch()
                work.flags = review_flags(files, self._patch)

    def has_changes(self, work: Work) -> bool:
        return not work.changes.is_empty or self._had_changes

    def drop_interrupted(self) -> None:
        self._end_interruption()

    def settle(self, work: Work, verdict: Verdict) -> None:
        if self._patch is None or not verdict.finished:
            self.gather(work)
        has_changed = not work.changes.is_empty
        if verdict.outcome is Outcome.LIMITED and work.task and self.has_changes(work):
            work.state = WorkState.INTERRUPTED
        elif has_changed:
            work.state = WorkState.IN_PLACE
        if has_changed and verdict.outcome not in (Outcome.OK, Outcome.DENIED, Outcome.LIMITED):
            where = self._observer.root if self._observer else self._job.workdir
            self._recorder.warn(f"its changes are still in {where}: {work.changes.words}")
        if has_changed or work.task:
            self._recorder.work(work, self._patch or "")

    def task_list(self) -> TaskList:
        return tasks.read_list(self.list_file())

    def list_file(self) -> Path:
        return tasks.list_path(self._job)

    def record_result(self, work: Work, task: TaskId, mark: Mark) -> None:
        tasks.write_results(self.list_file(), {task: mark})
        work.is_settled = True

    def _end_interruption(self) -> bool:
        """Returns whether there was interrupted work."""
        interrupted = self._store.work.in_states(self._job.key, "", [WorkState.INTERRUPTED])
        for work in interrupted:
            work.state = WorkState.IN_PLACE
            self._store.work.save(work)
        return bool(interrupted)

    @contextmanager
    def _looking(self) -> Iterator[None]:
        """A run does not fail because git is missing, slow or suspicious of the folder's owner."""
        try:
            yield
        except (UserError, OSError) as error:
            self.can_tell_changes = False
            self._recorder.trace(f"its changes cannot be told: {error}")

    def _warn_of_sharing(self, root: Path) -> None:
        store, others = self._store, set()
        with self._recorder.storing():
            # A loop is live between its runs too, and a job file only during one.
            live = [
                (each.key, each.name, each.workdir, each.owner) for each in store.loops.running()
            ]
            live += [
                (run.job_key, run.job, run.workdir, run.owner) for run in store.history.running()
            ]
            apart = {
                self._job.key,
                *(row.job_key for row in store.workplaces.all() if row.repository),
            }
            for key, name, folder, owner in live:
                is_here = key not in apart and checkout_root(Path(folder)) == root
                if is_here and lease.is_alive(store.base, owner):
                    others.add(name)
        if others:
            problem = f"it shares {root} with {listed(sorted(others))}, so their changes can mix"
            self._recorder.warn(f"{problem}; {self._job.spell('worktree')} keeps them apart")
