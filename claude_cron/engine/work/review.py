"""The morning's side of a worktree: listing its work, and accepting or rejecting that."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.work import tasks
from claude_cron.engine.work.branch_tasks import BranchTasks
from claude_cron.engine.work.commands import Commands
from claude_cron.engine.work.ledger import Ledger
from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.task_list import TaskList
from claude_cron.model.work import TaskResult, Work, WorkState, label_of
from claude_cron.store.job_files import JobFiles
from claude_cron.store.secrets import read_secrets, sensitive_values
from claude_cron.store.workplaces import WorkplaceRow
from claude_cron.system.child_env import for_children, without_location
from claude_cron.system.command import Shell
from claude_cron.workspace import accepting, branch
from claude_cron.workspace.merging import Commit, ConflictError, replayed
from claude_cron.workspace.record import Reading
from claude_cron.workspace.repository import find_again
from claude_cron.workspace.worktree import job_worktree

LOCK_POLL_INTERVAL = 0.05
_NOT_KEPT = WorkState.SET_ASIDE, WorkState.INTERRUPTED, WorkState.REJECTED, WorkState.REMOVED


class Listing(NamedTuple):
    row: WorkplaceRow
    branch: str
    base: str
    folder: str  # empty once it is removed
    kept: list[Work]
    users_commits: list[Commit]
    not_kept: list[Work]  # since the last `accept`
    tasks: TaskList | None
    reading: Reading | None


class Acceptance(NamedTuple):
    commits: int
    into: str
    is_unchecked: bool
    has_marked_list: bool
    is_removed: bool


class Review:
    def __init__(self, row: WorkplaceRow, process: WorkerProcess) -> None:
        self._row, self._process, self._store = row, process, process.store
        base, job = self._store.base, row.as_job()
        file = None if job.is_loop else JobFiles(base).read(job.name)
        if file and file.job and file.job.workdir == job.workdir and file.job.worktree:
            job = file.job
        self.job, self._place = job, (row.job_key, row.repository)
        self._env = without_location({**os.environ, **job.env, **for_children(process.lease.owner)})
        process.recorder.hide(sensitive_values(base, self._env))
        with suppress(UserError):  # then only a check has to fail
            process.recorder.hide(read_secrets(base, job.secrets).values())
        repository = find_again(job.workdir, Path(row.repository), self._env)
        self.worktree = job_worktree(repository, base, job.name, job.key)
        self._ledger = Ledger(job, self.worktree, self._store, process.recorder)
        self.tasks = BranchTasks(job, self.worktree, self._store)

    def bring_up_to_date(self) -> None:
        """Settle a run that was cut off, unless the job is at work just now."""
        if self.worktree.lock.try_acquire():
            with self._holding():
                self._ledger.tidy(may_remove=False)

    def listing(self) -> Listing:
        worktree, table, todo = self.worktree, self._store.work, None
        commits = branch.awaiting_review(worktree)
        on_branch = {key for commit in commits for key in (commit.id, commit.label)}
        kept = table.in_states(*self._place, [WorkState.KEPT])
        kept = [work for work in kept if {work.label, work.commit} & on_branch]
        ours = {key for work in kept for key in (work.label, work.commit)}
        if self.job.tasks:
            with suppress(UserError):
                todo = self.tasks.current()
        return Listing(
            row=self._row,
            branch=worktree.branch,
            base=worktree.record.base,
            folder=str(worktree.path) if worktree.exists else "",
            kept=kept,
            users_commits=[each for each in commits if not {each.id, each.label} & ours],
            not_kept=table.in_states(*self._place, _NOT_KEPT, self._row.reviewed_at),
            tasks=todo,
            reading=worktree.record.reading,
        )

    def accept(self, into: str | None) -> Acceptance:
        with self._holding():
            worktree, record, is_unchecked = self.worktree, self.worktree.record, False
            commits, into = branch.awaiting_review(worktree), into or record.base
            if commits:
                if not into:
                    raise UserError("it began at a detached HEAD; name a branch with --into")
                if worktree.exists:
                    accepting.check_at_rest(worktree.git)
                is_unchecked = accepting.bring_in(worktree, commits, into, self.tasks.path)
                record.base, record.settled = into, commits[-1].id
                self._ledger.change_all(WorkState.KEPT, WorkState.ACCEPTED)
                worktree.save()
            has_marked = self.tasks.mark_users_list(into)
            self._store.workplaces.mark_reviewed(self._row, time.time())
            return Acceptance(len(commits), into, is_unchecked, has_marked, self.tidy())

    def reject(self, run_id: int, part: int | None, because: str) -> list[Work]:
        """Take the work off the branch, and return its records."""
        with self._holding():
            parts = [each for each in self._store.work.of_run(run_id) if part in (None, each.part)]
            wanted = [
                each for each in parts if each.state in (WorkState.KEPT, WorkState.INTERRUPTED)
            ]
            if not wanted:
                state = parts[-1].state if parts else WorkState.NO_CHANGE
                remedy = "; `git revert` undoes it" if state is WorkState.ACCEPTED else ""
                problem = f"ID {label_of(run_id, part or 1)} is not on the branch ({state.words})"
                raise BusyError(problem + remedy)
            self._take_off(wanted)
            for work in wanted:
                work.state, work.task_result = WorkState.REJECTED, TaskResult.OPEN
                work.at, work.reason = time.time(), self._process.recorder.redact(because)
                self._ledger.note_where_saved(work)
                self._store.work.save(work)
            self._ledger.reconcile()
            self.worktree.record.reading = self._check_again()
            self.worktree.save()
            return wanted

    def tidy(self) -> bool:
        """Returns whether the worktree and its branch are gone."""
        with suppress(UserError):
            return self._ledger.tidy(may_remove=True)
        return False

    def tidy_if_free(self) -> bool:
        if not self.worktree.lock.try_acquire():
            return False
        with self._holding():
            return self.tidy()

    @contextmanager
    def _holding(self) -> Iterator[None]:
        """Wait for a run that is under way, and see to one that was cut off."""
        worktree = self.worktree
        try:
            if not worktree.lock.try_acquire():
                self._process.recorder.note(f"waiting for the run of {self.job.name} to end")
                worktree.lock.acquire(lambda: self._process.reactor.sleep(LOCK_POLL_INTERVAL))
            worktree.take_over()
            self._ledger.hide_copied_secrets()
            journal = worktree.record.journal
            if worktree.is_ours and journal and not journal.interrupted_at and worktree.tip():
                self._process.open()  # which ends what the dead process has left running
                self._restore_folder()
                self._ledger.recover()
            self._ledger.reconcile()
            yield
        finally:
            worktree.lock.release()

    def _restore_folder(self) -> None:
        self.worktree.check_ownership()
        if not self.worktree.exists:
            self.worktree.create(Shell(self._process.reactor, "/", self._env))

    def _take_off(self, wanted: list[Work]) -> None:
        worktree, git = self.worktree, self.worktree.repository.git
        journal = worktree.record.journal
        if journal and (journal.run, journal.part) not in [(w.run, w.part) for w in wanted]:
            problem = f"a usage limit has interrupted ID {journal.run}, whose edits are in the way"
            raise BusyError(f"{problem}; let the job finish them, or reject that ID first")
        self._restore_folder()
        unwanted = {work.commit: work for work in wanted if work.state is WorkState.KEPT}
        line = list(
            dropwhile(lambda each: each.id not in unwanted, branch.awaiting_review(worktree))
        )
        later = [commit for commit in line if commit.id not in unwanted]
        try:
            tip = replayed(git, later, line[0].parents[0], self.tasks.path) if line else None
            self._ledger.drop_interrupted("it was rejected")
            if tip:
                now = self._ledger.snapshots.current()
                if now.commit != line[-1].id:
                    raise ConflictError("a commit that has just been made")
                after = branch.moved(worktree, now, tip)
                for commit, work in unwanted.items():
                    self._ledger.snapshots.add_to_ref(work.label, commit)
                branch.move(worktree, now, after, f"reject {wanted[0].label}")
        except ConflictError as error:
            problem = f"taking ID {wanted[0].label} off conflicts with {error}"
            raise ConflictError(f"{problem}; nothing has changed") from None

    def _check_again(self) -> Reading | None:
        process, job = self._process, self.job
        if not (job.verify or job.metric):
            return None
        process.open()
        try:
            env = self._env | read_secrets(self._store.base, job.secrets)
            commands = Commands(
                job, self.worktree, Shell(process.reactor, "/", env), process.recorder
            )
            commands.set_up()
            return commands.take_reading(self._ledger.snapshots.current(), is_user_there=True)
        except UserError as error:
            return Reading("", 0, str(error), None)


def current_task_lists(rows: list[WorkplaceRow], process: WorkerProcess) -> dict[str, TaskList]:
    """By job key. Each worktree is brought up to date first."""
    lists = {}
    for row in rows:
        with suppress(UserError):
            job = row.as_job()
            if not row.repository:
                lists[job.key] = tasks.read_list(tasks.list_path(job))
                continue
            (review := Review(row, process)).bring_up_to_date()
            if job.tasks:
                lists[job.key] = review.tasks.current()
    return lists
