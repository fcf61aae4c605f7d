"""A job with a worktree: work that passes becomes a commit, and all else is set aside."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.work import sections
from claude_cron.engine.work.branch_tasks import BranchTasks
from claude_cron.engine.work.commands import Commands
from claude_cron.engine.work.guard import CheckGuard
from claude_cron.engine.work.keeping import Keeping
from claude_cron.engine.work.ledger import Ledger
from claude_cron.engine.work.workplace import Objection, Workplace
from claude_cron.model.errors import UnsavedError, UserError
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.task_list import Mark, TaskId, TaskList
from claude_cron.model.text import listed
from claude_cron.model.work import Work, WorkState
from claude_cron.notify import targets
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.system.command import Shell
from claude_cron.system.locks import Lock
from claude_cron.workspace import branch
from claude_cron.workspace.checkout_watch import CheckoutWatch
from claude_cron.workspace.merging import ConflictError
from claude_cron.workspace.pitfalls import pitfalls_of
from claude_cron.workspace.record import Journal, Point, Reading
from claude_cron.workspace.repository import find_repository
from claude_cron.workspace.worktree import job_worktree

LOCK_POLL_INTERVAL = 0.05
_CLOCK_SLACK = 0.25  # between a transcript's times and a file's


class InWorktree(Workplace):
    def __init__(self, job: Job, process: WorkerProcess, env: dict[str, str]) -> None:
        """Raises UserError unless the job can have a worktree."""
        self._job, self._process, self._recorder = job, process, process.recorder
        repository = find_repository(job.workdir, env)
        self._worktree = worktree = job_worktree(repository, process.store.base, job.name, job.key)
        if not worktree.is_ours:
            repository.head()
            worktree.check_ownership()
        self._ledger = Ledger(job, worktree, process.store, process.recorder)
        self._tasks = BranchTasks(job, worktree, process.store)
        self.repository, self.worktree_name = str(repository.common_dir), worktree.name
        self._is_inside = self._was_interrupted = False
        self._has_read = not job.is_loop  # a loop's terminal may have other programs than the last
        self._watch = CheckoutWatch(repository)
        self._start = self._staged = Point("", "", "", [])
        self._guard: CheckGuard | None = None

    def enter(self, shell: Shell) -> str:
        worktree, store = self._worktree, self._process.store
        if self._is_inside:
            return worktree.workdir
        worktree.users.acquire()
        worktree.lock.acquire(self._wait_for_lock)
        worktree.take_over()
        worktree.check_ownership()
        with self._recorder.storing():
            store.workplaces.note(self._job, self.repository, time.time(), self._recorder.redact)
        if not worktree.exists:
            self._recorder.activity("making its worktree")
            worktree.create(shell)
            self.generation += 1
            self._recorder.note(f"working in {worktree.path}, on the branch {worktree.branch}")
        worktree.hide()
        self._ledger.hide_copied_secrets()
        self._ledger.recover()
        self._start = self._follow_base(self._ledger.snapshots.current())
        if self._commands(shell).set_up():
            self._start = self._ledger.snapshots.current()
        self._tasks.settle_shown()
        self._is_inside = True
        return worktree.workdir

    def begin(self, work: Work, shell: Shell) -> None:
        worktree, record = self._worktree, self._worktree.record
        if not work.run:
            raise UserError("the history cannot be written, so the work would have no ID")
        if work.part == 1:
            self._watch.begin()
        if interrupted := record.journal:
            self._start = self._ledger.start_of(interrupted, self._start)
            self._ledger.change_all(WorkState.INTERRUPTED, WorkState.CONTINUED)
        else:
            self._take_reading(shell)
        self._guard, work.before = CheckGuard(self._job, worktree), self._start.tree
        self._was_interrupted = bool(interrupted)
        if {self._start.tree, self._start.staged} != {worktree.git.tree_of(self._start.commit)}:
            self._ledger.snapshots.pin(self._start)
        record.journal = Journal(self._start, work.run, work.part)
        worktree.save()

    def prompt_sections(self) -> list[str]:
        return [sections.about_worktree(self._job, self._worktree, self._was_interrupted)]

    def gather(self, work: Work) -> Objection | None:
        start = self._start
        staged = self._ledger.snapshots.gather(start, work.label)
        self._staged = start._replace(tree=staged.tree, staged=staged.tree)
        files = self._ledger.describe(work, staged.tree, staged.commits)
        self._ledger.note_other_branch(staged)
        os.makedirs(self._worktree.workdir, exist_ok=True)  # the run may have removed it
        if self._guard and (violation := self._guard.violation(file.path for file in files)):
            return Objection(Cause.PROTECTED, violation)
        if unfit := [f"{path} {why}" for path, why in staged.unfit.items()]:
            reason = f"it cannot be committed: {listed(unfit)}"
            feedback = f"Your work cannot be committed: {listed(unfit, 20)}."
            return Objection(Cause.COMMIT, reason, feedback)
        return None

    def after_check(self) -> None:
        self._ledger.snapshots.clear_leftovers(self._staged)
        if self._guard:
            self._guard.read_scripts()

    def keep(self, work: Work, shell: Shell) -> Objection | None:
        if work.after == work.before:
            return None
        keeping = Keeping(self._job, self._worktree, self._ledger, shell, self._process)
        return keeping.keep(work, self._start, self.list_file() if work.task else None)

    def settle(self, work: Work, verdict: Verdict) -> None:
        worktree, record = self._worktree, self._worktree.record
        journal = None
        if verdict.outcome is Outcome.LIMITED:
            journal = self._interrupt(work)
        elif verdict.outcome is Outcome.OK and work.commit:
            work.state, record.tip_seen = WorkState.KEPT, work.commit
            record.reading = Reading(work.after, Commands.digest(self._job), "", work.metric)
        elif verdict.outcome is Outcome.OK and work.after == work.before:
            self._ledger.snapshots.restore_index(self._start)
            if record.reading and self._job.verify:
                record.reading = record.reading._replace(failure="")
        else:
            self._ledger.set_aside(work, self._start)
            if self._guard:
                self._guard.restore_scripts()
        if work.state is not WorkState.NO_CHANGE or work.reason:
            self._ledger.store(work)
        record.journal = journal
        worktree.note_index()
        worktree.save()

    def abandon(self) -> None:
        self._worktree.record.journal = None
        self._worktree.save()

    def has_changes(self, work: Work) -> bool:
        return any(file.path != self._tasks.path for file in work.changes.files)

    def drop_interrupted(self) -> None:
        self._ledger.drop_interrupted("its task is no longer open")
        self._start = self._ledger.snapshots.current()

    def task_list(self) -> TaskList:
        return self._tasks.current()

    def list_file(self) -> Path | None:
        is_committed = self._tasks.committed(self._start.commit) is not None
        return self._worktree.path / self._tasks.path if is_committed else None

    def record_result(self, work: Work, task: TaskId, mark: Mark) -> None:
        """The record of the work says so, until `accept` writes it into the user's list."""

    @contextmanager
    def between_runs(self) -> Iterator[bool]:
        if self._worktree.record.journal:
            yield False
            return
        snapshots = self._ledger.snapshots
        with snapshots.undoing(snapshots.current()):
            yield True

    def after_run(self, busy_times: list[tuple[float, float]]) -> None:
        """The user may be at work too, so only what changed at those times is laid to the run."""
        if not (changes := self._watch.end()):
            return

        def was_busy(moment: float) -> bool:
            return any(a - _CLOCK_SLACK <= moment <= b + _CLOCK_SLACK for a, b in busy_times)

        checkout = self._worktree.repository.checkout
        self._recorder.trace(f"meanwhile, {checkout} has changed: {listed(list(changes))}")
        ours = targets.files_written(self._job, self._process.store)
        theirs = (name for name in changes if str(checkout / name) not in ours)
        if suspect := [name for name in theirs if was_busy(changes[name])]:
            what = f"your checkout {checkout} changed while its commands ran: {listed(suspect)}"
            self._recorder.warn(f"{what}; unless that was you, it was the run")

    def leave(self) -> None:
        self._is_inside = False
        self._worktree.drop_claudes_lock()
        self._worktree.lock.release()

    def close(self) -> None:
        self._worktree.users.release()
        if self._worktree.own_files.exists() and self._worktree.lock.try_acquire():
            with suppress(UserError, *STORAGE_ERRORS):
                self._worktree.load()
                self._ledger.tidy(may_remove=not self._runs_again())
        self.leave()

    def _runs_again(self) -> bool:
        """Whether the daemon will have more runs of the job, which should find it set up."""
        job, store = self._job, self._process.store
        if job.is_loop or self._process.reactor.stopped_by or not job.enabled:
            return False
        return bool(Lock.of_daemon(store.base).holder()) and not store.states.get(job.key).halt

    def _commands(self, shell: Shell) -> Commands:
        return Commands(self._job, self._worktree, shell, self._recorder)

    def _wait_for_lock(self) -> None:
        self._recorder.activity("waiting for `accept` or `reject`")
        self._process.reactor.sleep(LOCK_POLL_INTERVAL)

    def _follow_base(self, now: Point) -> Point:
        record = self._worktree.record
        try:
            now = now if record.journal else branch.follow_base(self._worktree, now)
        except ConflictError as error:
            self._recorder.warn(f"its branch cannot follow {record.base}, because of {error}")
        if now.commit != record.tip_seen:
            self._ledger.reconcile()
            record.tip_seen = now.commit
        self._worktree.save()
        return now

    def _take_reading(self, shell: Shell) -> None:
        """Run the check on what the run starts from, unless its result is known."""
        record = self._worktree.record
        known = record.reading and (record.reading.tree, record.reading.commands)
        if not self._has_read or known != (self._start.tree, Commands.digest(self._job)):
            for warning in pitfalls_of(self._job, self._worktree, shell.env):
                self._recorder.warn(warning)
            record.reading, self._has_read = self._commands(shell).take_reading(self._start), True
            if record.reading.failure:
                self._recorder.warn(f"before the run, {record.reading.failure}")

    def _interrupt(self, work: Work) -> Journal | None:
        """Save the work, and leave it for the next run."""
        try:
            if not self.gather(work) and work.after == work.before:
                self._ledger.snapshots.restore_index(self._start)
                return None
            self._ledger.snapshots.save(self._start, work.label, work.after)
            self._worktree.git("read-tree", "--reset", self._start.staged)  # for the user's commits
        except (UserError, OSError) as error:
            raise UnsavedError(f"its work could not be saved: {error}") from None
        work.state = WorkState.INTERRUPTED
        return Journal(self._start, work.run, work.part, interrupted_at=work.after)
