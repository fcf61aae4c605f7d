"""Keeps a job's worktree and the history's records of its work in agreement.

Whoever calls these methods holds the worktree's lock.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial

from claude_cron.engine.recorder import Recorder
from claude_cron.model.changes import Changes, FileChange
from claude_cron.model.errors import UnsavedError, UserError
from claude_cron.model.job import Job
from claude_cron.model.review_flags import review_flags
from claude_cron.model.text import listed
from claude_cron.model.work import TaskResult, Work, WorkState
from claude_cron.store.store import Store
from claude_cron.workspace import branch, diffs
from claude_cron.workspace.merging import is_merged
from claude_cron.workspace.populate import copy_missing, has_own_commits
from claude_cron.workspace.record import Journal, Point
from claude_cron.workspace.secrets import secrets_in
from claude_cron.workspace.snapshots import Snapshot, Snapshots
from claude_cron.workspace.worktree import Worktree


class Ledger:
    def __init__(self, job: Job, worktree: Worktree, store: Store, recorder: Recorder) -> None:
        self._job, self._worktree, self._store, self._recorder = job, worktree, store, recorder
        self._git = worktree.repository.git
        self._patch = lru_cache(1)(partial(diffs.patch, self._git))
        self._place = job.key, str(worktree.repository.common_dir)

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self._worktree, self._recorder.secrets)

    def hide_copied_secrets(self) -> None:
        """Those in the user's checkout count too, as a run may have moved or changed the copies."""
        worktree = self._worktree
        for folder in worktree.path, worktree.repository.checkout:
            self._recorder.hide(secrets_in(folder, worktree.record.copied))

    def note_other_branch(self, snapshot: Snapshot) -> None:
        if name := snapshot.other_branch:
            self._recorder.warn(f"it switched to the branch {name}, which stays as it has left it")

    def describe(self, work: Work, tree: str, commits: Sequence[str] = ()) -> list[FileChange]:
        """Enter in the record how that tree differs from the one that the work began with."""
        files = diffs.changed_files(self._git, work.before, tree)
        work.after, work.changes = tree, Changes.of(files, [*work.changes.commits, *commits])
        work.flags = review_flags(files, self._patch(work.before, tree))
        return files

    def store(self, work: Work) -> None:
        """With the patch, which outlasts the repository's own record of it."""
        self.note_where_saved(work)
        self._recorder.work(work, self._patch(work.before, work.after or work.before))
        self._patch.cache_clear()

    def note_where_saved(self, work: Work) -> None:
        ref = self._worktree.saved_ref(work.label)
        work.ref = ref if self._git.resolve(ref) else ""
        private = self._worktree.private_folder(work.label)
        work.private_folder = str(private) if private.exists() else ""

    def set_aside(self, work: Work, start: Point) -> None:
        """Save the work, and return to its start. Raises UnsavedError, with nothing reset."""
        worktree = self._worktree
        try:
            saved = self.snapshots.set_aside(start, work.label, gathered=work.after)
        except (UserError, OSError) as error:
            problem = f"its work could not be saved, and is still in {worktree.path}"
            raise UnsavedError(f"{problem}: {error}") from None
        with suppress(OSError):
            copy_missing(worktree.repository.checkout, worktree.path, worktree.record.copied)
        self.note_other_branch(saved)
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
            self.snapshots.return_between_runs(journal.start)
        worktree.record.journal = None
        worktree.save()

    def start_of(self, interrupted: Journal, now: Point) -> Point:
        """Where that work began, with what the user has edited or committed since."""
        git, start, left = self._git, interrupted.start, interrupted.interrupted_at
        left_alone = [*start.left_alone, *self._worktree.local_paths]
        if now.commit == start.commit:
            tree = diffs.with_changes(git, start.tree, left, now.tree)
            return start._replace(tree=tree, left_alone=left_alone)
        committed = git.tree_of(now.commit)
        runs = diffs.changed_paths(git, start.tree, left) - diffs.changed_paths(git, left, now.tree)
        tree = diffs.with_changes(git, now.tree, now.tree, committed, only=runs)
        return Point(now.commit, tree, committed, left_alone)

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
        if worktree.exists and self._holds_more():
            return False
        self.reconcile()
        worktree.remove(tip)
        return True

    def change_all(self, old: WorkState, new: WorkState) -> None:
        with self._recorder.storing():
            for work in self._store.work.in_states(*self._place, [old]):
                work.state = new
                self._store.work.save(work)

    def reconcile(self) -> None:
        """Take note of what the user has merged or removed with git's own commands."""
        worktree, is_in_base = self._worktree, False
        if worktree.is_ours:
            branch.note_if_merged(worktree)
            worktree.save()
        commits = branch.awaiting_review(worktree)
        on_branch = {key: commit.id for commit in commits for key in (commit.id, commit.label)}
        base = branch.base_tip(worktree) or self._git.resolve("HEAD") or ""
        with self._recorder.storing():
            # The newest comes first: if the base has that, it has all that came before.
            for work in reversed(self._store.work.in_states(*self._place, [WorkState.KEPT])):
                commit = on_branch.get(work.label) or on_branch.get(work.commit)
                if commit == work.commit:
                    continue
                if commit:
                    work.commit = commit
                elif is_in_base or is_merged(self._git, work.commit, base):
                    work.state, is_in_base = WorkState.ACCEPTED, True
                else:
                    work.state, work.task_result = WorkState.REMOVED, TaskResult.OPEN
                self._store.work.save(work)

    def _holds_more(self) -> bool:
        """Whether something of the user's would go with the folder, ignored files aside."""
        worktree, now = self._worktree, self.snapshots.current()
        is_clean = {now.tree, now.staged} == {self._git.tree_of(now.commit)}
        if not is_clean or now.left_alone != worktree.local_paths or worktree.record.hidden:
            return True
        return worktree.is_locked or has_own_commits(worktree.git, worktree.repository.checkout)
