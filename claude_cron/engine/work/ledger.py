"""Keeps a job's worktree and the history's records of its work in agreement.

Whoever calls these methods holds the worktree's lock, except to read the task list.
"""

import os
import time
from collections.abc import Sequence

from claude_cron.engine.recorder import Recorder
from claude_cron.engine.work import tasks
from claude_cron.model.changes import Changes, FileChange
from claude_cron.model.errors import UnsavedError, UserError
from claude_cron.model.job import Job
from claude_cron.model.review_flags import review_flags
from claude_cron.model.task_list import Box, TaskList
from claude_cron.model.text import listed
from claude_cron.model.work import TaskResult, Work, WorkState
from claude_cron.store.store import Store
from claude_cron.workspace import branch, diffs
from claude_cron.workspace.merging import is_merged
from claude_cron.workspace.record import Journal, Point
from claude_cron.workspace.snapshots import LEFTOVERS, Snapshots
from claude_cron.workspace.worktree import Worktree


class Ledger:
    def __init__(self, job: Job, worktree: Worktree, store: Store, recorder: Recorder) -> None:
        self._job, self._worktree, self._store, self._recorder = job, worktree, store, recorder
        self._git = worktree.repository.git
        self._place = job.key, str(worktree.repository.common_dir)

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self._worktree, self._recorder.secrets)

    @property
    def list_in_repository(self) -> str:
        """The task list's path from the top of the checkout, if it is inside."""
        path, top = tasks.list_path(self._job), self._worktree.repository.checkout
        return str(path.relative_to(top)) if self._job.tasks and path.is_relative_to(top) else ""

    def describe(self, work: Work, tree: str, commits: Sequence[str] = ()) -> list[FileChange]:
        """Enter in the record how that tree differs from the one that the work began with."""
        files = diffs.changed_files(self._git, work.before, tree)
        work.after, work.changes = tree, Changes.of(files, [*work.changes.commits, *commits])
        work.flags = review_flags(files, diffs.patch(self._git, work.before, tree))
        return files

    def store(self, work: Work) -> None:
        """With the patch, which outlasts the repository's own record of it."""
        self.note_where_saved(work)
        self._recorder.work(work, diffs.patch(self._git, work.before, work.after or work.before))

    def note_where_saved(self, work: Work) -> None:
        ref, private = (
            self._worktree.saved_ref(work.label),
            self._worktree.private_folder(work.label),
        )
        work.ref = ref if self._git.resolve(ref) else ""
        work.private_folder = str(private) if private.exists() else ""

    def set_aside(self, work: Work, start: Point) -> None:
        """Save the work, and return to its start. Raises UnsavedError, with nothing reset."""
        worktree = self._worktree
        try:
            saved = self.snapshots.set_aside(start, work.label)
        except (UserError, OSError) as error:
            problem = f"its work could not be saved, and is still in {worktree.path}"
            raise UnsavedError(f"{problem}: {error}") from None
        tree = saved.tree
        if tree == start.tree and self._git.resolve(ref := worktree.saved_ref(work.label)):
            tree = work.after or self._git.tree_of(ref)  # an earlier try may have saved it
        self.describe(work, tree, [each for each in saved.commits if each != work.commit])
        work.commit = ""
        is_empty = work.changes.is_empty and not saved.unfit
        work.state = WorkState.NO_CHANGE if is_empty else WorkState.SET_ASIDE
        if saved.unfit:
            moved = f"{listed(list(saved.unfit))} to {worktree.private_folder(work.label)}"
            work.flags = [*work.flags, f"moved {moved}"]

    def recover(self, why: str = "it was cut off") -> None:
        """Finish what a process that was killed has left half done."""
        worktree, journal = self._worktree, self._worktree.record.journal
        if not journal or journal.interrupted_at:
            return
        if journal.run:
            work = Work(journal.run, journal.part, self._job.name, self._job.key, time.time())
            work.repository, work.before, work.reason = self._place[1], journal.start.tree, why
            self.set_aside(work, journal.start)
            if work.state is WorkState.SET_ASIDE:
                self.store(work)
                self._recorder.note(f"the work of ID {work.label} is set aside, as {why}")
                with self._recorder.storing():
                    self._store.history.note_changes(work.run, work.changes, work.state)
        else:
            self.snapshots.set_aside(journal.start, LEFTOVERS)
        worktree.record.journal = None
        worktree.save()

    def start_of(self, interrupted: Journal, now: Point) -> Point:
        """Where that work began, with what the user has edited or committed since."""
        start = interrupted.start
        if now.commit != start.commit:
            return now
        tree = diffs.with_changes(self._git, start.tree, interrupted.interrupted_at, now.tree)
        return start._replace(
            tree=tree, left_alone=[*start.left_alone, *self._worktree.local_paths]
        )

    def drop_interrupted(self, why: str) -> None:
        """Set aside the work that a usage limit has interrupted."""
        record = self._worktree.record
        if journal := record.journal:
            start = self.start_of(journal, self.snapshots.current())
            record.journal = Journal(start, journal.run, journal.part)
            self._worktree.save()
            self.recover(why)

    def tidy(self, may_remove: bool) -> bool:
        """Remove the worktree and its branch if they hold nothing more. True if they are gone."""
        worktree = self._worktree
        worktree.drop_claudes_lock()
        if not worktree.is_ours:
            return True
        if not may_remove or worktree.users.is_held() or worktree.record.journal:
            return False
        if branch.awaiting_review(worktree):
            return False
        worktree.check_ownership()
        tip = worktree.tip()
        if worktree.exists:
            now = self.snapshots.current()
            is_clean = {now.tree, now.staged} == {self._git.tree_of(now.commit)}
            if not is_clean or now.left_alone != worktree.local_paths or worktree.is_locked:
                return False
        self.reconcile()
        worktree.remove(tip)
        return True

    def end_interruption(self, state: WorkState) -> None:
        """Work that a usage limit had interrupted has become part of another run's."""
        with self._recorder.storing():
            for work in self._store.work.in_states(*self._place, [WorkState.INTERRUPTED]):
                work.state = state
                self._store.work.save(work)

    def reconcile(self) -> None:
        """Take note of what the user has merged or removed with git's own commands."""
        worktree, base, is_in_base = self._worktree, branch.base_tip(self._worktree), False
        on_branch = {
            key: each.id
            for each in branch.awaiting_review(worktree)
            for key in (each.id, each.label)
        }
        base = base or self._git.resolve("HEAD")
        with self._recorder.storing():
            for work in reversed(self._store.work.in_states(*self._place, [WorkState.KEPT])):
                if commit := on_branch.get(work.label) or on_branch.get(work.commit):
                    if commit == work.commit:
                        continue
                    work.commit = commit
                else:
                    is_in_base = is_in_base or bool(
                        base and is_merged(self._git, work.commit, base)
                    )
                    work.state = WorkState.ACCEPTED if is_in_base else WorkState.REMOVED
                    work.task_result = work.task_result if is_in_base else TaskResult.OPEN
                self._store.work.save(work)

    def task_list(self) -> TaskList:
        """The user's list, with the results that it does not show yet.

        Their own file counts, committed or not, unless their checkout is on another branch.
        """
        worktree, path = self._worktree, tasks.list_path(self._job)
        committed = self.committed_list()
        is_elsewhere = committed and worktree.repository.current_branch() != worktree.record.base
        users = (
            committed
            if committed and (is_elsewhere or not path.exists())
            else tasks.read_list(path)
        )
        unsettled = self._store.work.unsettled(*self._place)
        results = tasks.results_of(unsettled)
        if committed:
            ticks = {task: mark for task, mark in committed.marks.items() if mark.box is Box.DONE}
            results |= {task: ticks[task] for task in ticks.keys() - self._ticked_before_us()}
        return users.with_results(results)

    def committed_list(self, commit: str | None = None) -> TaskList | None:
        """As the branch has it."""
        commit = commit or branch.kept_tip(self._worktree)
        if not (commit and (path := self.list_in_repository)):
            return None
        done = self._git.attempt("cat-file", "blob", f"{commit}:{path}")
        return None if done.returncode else TaskList(os.fsdecode(done.stdout))

    def settle_tasks(self) -> None:
        """Forget each result that the user's list has come to show, so that they can reopen it."""
        if not (unsettled := self._store.work.unsettled(*self._place)):
            return
        path = tasks.list_path(self._job)
        marks = tasks.read_list(path).marks if path.exists() else {}
        for work in unsettled:
            (task,) = tasks.results_of([work])
            if (
                work.state is not WorkState.KEPT
                and task in marks
                and marks[task].box is not Box.OPEN
            ):
                work.is_settled = True
                self._store.work.save(work)

    def _ticked_before_us(self) -> set[object]:
        """The user's file has the last word on these, since they may have reopened one."""
        start = self.committed_list(self._worktree.record.settled)
        return (
            {task for task, mark in start.marks.items() if mark.box is Box.DONE} if start else set()
        )
