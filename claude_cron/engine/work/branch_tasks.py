"""The task list of a job with a worktree, where the user's own file changes only at `accept`."""

from claude_cron.engine.work import tasks
from claude_cron.model.job import Job
from claude_cron.model.task_list import Box, Mark, TaskId, TaskList
from claude_cron.model.work import Work, WorkState
from claude_cron.store.store import Store
from claude_cron.workspace.branch import kept_tip
from claude_cron.workspace.worktree import Worktree


class BranchTasks:
    def __init__(self, job: Job, worktree: Worktree, store: Store) -> None:
        self._job, self._worktree, self._store = job, worktree, store
        self._repository, self._file = worktree.repository, tasks.list_path(job)
        is_inside = job.tasks and self._file.is_relative_to(top := self._repository.checkout)
        self.path = str(self._file.relative_to(top)) if is_inside else ""  # in the repository

    def current(self) -> TaskList:
        """The user's list, with the results that it does not show yet.

        Their own file counts, committed or not, unless their checkout is on another branch.
        """
        record, results = self._worktree.record, tasks.results_of(self._unsettled())
        if not (committed := self.committed(kept_tip(self._worktree))):
            return tasks.read_list(self._file).with_results(results)
        # Of what was ticked before we began, the user may have reopened some.
        ours = _ticked(committed) - _ticked(self.committed(record.settled))
        results |= dict.fromkeys(ours, Mark(Box.DONE))
        if self._repository.current_branch() != record.base or not self._file.exists():
            return committed.with_results(results)
        return tasks.read_list(self._file).with_results(results)

    def committed(self, commit: str | None) -> TaskList | None:
        if not (commit and self.path):
            return None
        done = self._repository.git.attempt("cat-file", "blob", f"{commit}:{self.path}")
        return None if done.returncode else TaskList(done.stdout.decode(errors="replace"))

    def settle_shown(self) -> None:
        """Forget each result that the user's list has come to show, so that they can reopen it."""
        if (decided := self._decided()) and self._file.exists():
            marks = tasks.read_list(self._file).marks
            shown = {task for task, mark in marks.items() if mark.box is not Box.OPEN}
            self._settle([work for work in decided if (work.task, work.task_number) in shown])

    def mark_users_list(self, accepted_into: str) -> bool:
        """Write the results that no commit has brought. Returns whether there were any."""
        is_elsewhere = accepted_into not in ("", self._repository.current_branch())
        if not ((decided := self._decided()) and self._file.exists()):
            return False
        if is_elsewhere and self.committed("HEAD"):  # the file there is another branch's
            return False
        has_changed = tasks.write_results(self._file, tasks.results_of(decided))
        self._settle(decided)
        return has_changed

    def _unsettled(self) -> list[Work]:
        return self._store.work.unsettled(self._job.key, str(self._repository.common_dir))

    def _decided(self) -> list[Work]:
        """What is kept may yet be rejected."""
        unsettled = self._unsettled() if self._job.tasks else []
        return [work for work in unsettled if work.state is not WorkState.KEPT]

    def _settle(self, settled: list[Work]) -> None:
        for work in settled:
            work.is_settled = True
            self._store.work.save(work)


def _ticked(todo: TaskList | None) -> set[TaskId]:
    return {task.id for task in todo.tasks if task.mark.box is Box.DONE} if todo else set()
