"""Follows a job's work from part to part: its task, its judgement, and what it counts as."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.steps.verify import feedback_on, run_check, with_check
from claude_cron.engine.work import sections, tasks
from claude_cron.engine.work.in_place import InPlace
from claude_cron.engine.work.workplace import Objection, Workplace
from claude_cron.model.changes import Changes
from claude_cron.model.decisions import Progress
from claude_cron.model.errors import UnsavedError, UserError
from claude_cron.model.job import Job
from claude_cron.model.options import JobType
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.policy import meaning
from claude_cron.model.run import Run
from claude_cron.model.task_list import Box, Mark, Task, TaskId, TaskList
from claude_cron.model.text import one_line
from claude_cron.model.work import CheckResult, TaskResult, Work, WorkState
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.system.command import Shell

ATTEMPTS_AT_A_TASK = 2
EARLIER_TOLD, REJECTIONS_TOLD = 8, 5


class Judgement(NamedTuple):
    verdict: Verdict
    feedback: str = ""  # what a fix attempt is told; without it there is none


class Supervisor:
    def __init__(self, job: Job, process: WorkerProcess, place: Workplace) -> None:
        self._job, self._store, self._recorder = job, process.store, process.recorder
        self.place, self.progress = place, Progress()
        self.work: Work | None = None  # the part that is under way
        self._settled: list[Work] = []  # of the current run
        self._task: tuple[Task, str] | None = None  # with its text
        self._marks_before: TaskList | None = None
        self._check_times: list[tuple[float, float]] = []

    def choose_task(self) -> Verdict | None:
        """Returns why there is nothing to do, if so."""
        if not self._job.tasks:
            return None
        open_tasks = (todo := self.place.task_list()).open_tasks()
        if interrupted := self._interrupted_task():
            same = [task for task in open_tasks if task.id == interrupted]
            if not same:
                self.place.drop_interrupted()
            open_tasks = same or open_tasks
        if not open_tasks:
            self.progress = self.progress._replace(is_list_done=True)
            return Verdict(Cause.NO_TASKS, f"no task is left in {self._job.tasks}")
        self._task = open_tasks[0], todo.in_full(open_tasks[0])
        return None

    @property
    def task(self) -> TaskId | None:
        return self._task[0].id if self._task else None

    def begin(self, run: Run, shell: Shell) -> list[str]:
        """Begin a part of the run's work. Returns what Claude is to be told."""
        job, place = self._job, self.place
        work = Work(run.id or 0, len(self._settled) + 1, job.name, job.key, time.time())
        work.repository = place.repository
        if self.task:
            work.task, work.task_number = self.task
            self._recorder.note(f"task: {one_line(work.task)}")
        place.begin(work, shell)
        self.work = work
        file = place.list_file() if self.task else None
        self._marks_before = tasks.read_list(file) if file else None
        if job.type is JobType.SHELL or not (job.worktree or job.tasks):
            return []
        told = [sections.about_task(self._task[1], job)] if self._task else []
        told += [*place.prompt_sections(), sections.about_earlier_work(self._earlier_work())]
        return [self._recorder.redact(text) for text in told if text]

    def has_changes(self) -> bool:
        assert self.work
        self.place.gather(self.work)
        return not self.work.changes.is_empty

    def judge(self, verdict: Verdict, summary: str, shell: Shell) -> Judgement:
        """Check a finished turn's work, and commit it if it passes."""
        job, place, work = self._job, self.place, self.work
        assert work
        work.summary = summary or work.summary or _first_line(verdict.answer)
        if self._restore_marks():
            self._recorder.warn(f"boxes in {job.tasks} were ticked meanwhile, and are open again")
        objection = place.gather(work)
        is_idle = not place.has_changes(work) if place.can_tell_changes else not verdict.acted
        if not objection and work.task and is_idle:
            if verdict.outcome is Outcome.DENIED:
                return Judgement(verdict)
            said = f", and said: {work.summary}" if work.summary else ""
            objection = Objection(Cause.NO_CHANGE, f"it changed nothing for its task{said}")
        if objection:
            return _objected(verdict, objection)
        with self._checking():
            if job.verify:
                check = run_check("verify", job, shell, self._recorder)
                place.after_check()
                work.check_result = CheckResult.PASSED if check.status == 0 else CheckResult.FAILED
                verdict = with_check(verdict, check, job)
                if check.status != 0:
                    feedback = feedback_on(f"The check `{job.verify}` failed", check)
                    return Judgement(verdict, feedback)
            if verdict.outcome is Outcome.OK and (objection := place.keep(work, shell)):
                self._restore_marks()
                return _objected(verdict, objection)
        return Judgement(verdict)

    def settle(self, verdict: Verdict, run_cost: float | None, is_attempt: bool = True) -> Verdict:
        """End the part: keep its work, or set it aside."""
        work, self.work = self.work, None
        if not work:
            return verdict
        has_passed = verdict.outcome is Outcome.OK and verdict.cause is not Cause.NO_GAIN
        work.at, work.reason = time.time(), "" if has_passed else verdict.reason
        if run_cost is not None:
            work.cost_usd = round(run_cost - sum(each.cost_usd or 0 for each in self._settled), 6)
        try:
            if not verdict.finished:
                self._restore_marks()
            if work.task and is_attempt:
                self._count_attempt(work, verdict, has_passed)
            self.place.settle(work, verdict)
        except UnsavedError as error:
            verdict = verdict._replace(cause=Cause.UNSAVED, reason=str(error))
        except (UserError, *STORAGE_ERRORS) as error:
            verdict = verdict._replace(cause=Cause.SETUP, reason=str(error))
        self._settled.append(work)
        if is_attempt:
            self._count(work, verdict)
        return verdict

    def abandon(self) -> None:
        self.work = None
        self.place.abandon()

    def conclude(self, run: Run) -> None:
        """Enter the changes of all its parts in the run's record."""
        settled, times = self._settled, self._check_times
        if self._job.type is JobType.SHELL:
            times.append((run.started_at, time.time()))
        for call in run.tools:
            times.append((call.started_at, call.started_at + (call.duration_s or float("inf"))))
        with suppress(UserError, OSError):
            self.place.after_run(times)
        if settled and self.place.can_tell_changes:
            kept = [work for work in settled if work.state is WorkState.KEPT]
            counted = kept or [work for work in settled if work.state is not WorkState.NO_CHANGE]
            run.changes = Changes()
            for work in counted:
                run.changes = run.changes.followed_by(work.changes)
            run.work = counted[-1].state if counted and self._job.worktree else ""
        if len(settled) == 1 and self._job.most_fixes:  # the last answer may be only of a fix
            run.summary = run.summary or settled[0].summary

    def end_run(self) -> None:
        self._settled, self._check_times, self.progress = [], [], Progress()
        self.place.leave()

    def _count_attempt(self, work: Work, verdict: Verdict, has_passed: bool) -> None:
        task = TaskId(work.task, work.task_number)
        if has_passed:
            self.place.record_result(work, task, Mark(Box.DONE))
            work.task_result = TaskResult.DONE
        elif verdict.cause is Cause.NO_GAIN or meaning(self._job, verdict.cause).is_failure:
            work.task_result = TaskResult.FAILED
            if self._store.work.failed_attempts(work) + 1 >= ATTEMPTS_AT_A_TASK:
                reason = self._recorder.redact(work.reason)
                self.place.record_result(work, task, Mark(Box.BLOCKED, reason))
                work.task_result = TaskResult.BLOCKED
                self._recorder.warn(f"its task is marked as blocked: {one_line(work.task)}")

    def _count(self, work: Work, verdict: Verdict) -> None:
        before, counts_as = self.progress, meaning(self._job, verdict.cause)
        # A run that has entered a worktree of Claude Code's own works where we do not look.
        is_elsewhere = not self._job.worktree and verdict.folder not in ("", self._job.workdir)
        is_unknown = is_elsewhere or not self.place.can_tell_changes
        has_changed = is_unknown or self.place.has_changes(work)
        is_failure = counts_as.is_failure and work.task_result is not TaskResult.FAILED
        is_list_done = False
        if work.task_result in (TaskResult.DONE, TaskResult.BLOCKED):
            with suppress(UserError, *STORAGE_ERRORS):
                is_list_done = not self.place.task_list().open_tasks()
        self.progress = Progress(
            has_changed=before.has_changed or has_changed,
            has_passed=before.has_passed or counts_as.is_success,
            idle=0 if has_changed else before.idle + counts_as.is_success,
            failures=0 if counts_as.is_success else (before.failures or 0) + is_failure,
            is_list_done=is_list_done,
        )

    def _restore_marks(self) -> bool:
        """Only we tick a task. Returns whether another has."""
        with suppress(UserError):
            if self._marks_before and (file := self.place.list_file()):
                return tasks.restore_marks(file, self._marks_before)
        return False

    def _interrupted_task(self) -> TaskId | None:
        found = self._store.work.in_states(
            self._job.key, self.place.repository, [WorkState.INTERRUPTED]
        )
        return next((TaskId(work.task, work.task_number) for work in found if work.task), None)

    def _earlier_work(self) -> list[Work]:
        """The last few, and the user's last rejections however old the work is."""
        table, place, found = self._store.work, (self._job.key, self.place.repository), []
        with self._recorder.storing():
            found = table.in_states(*place, [WorkState.REJECTED])
            found = sorted(found, key=lambda work: work.at)[-REJECTIONS_TOLD:]
            found += table.latest(*place, EARLIER_TOLD)
        told = {(work.run, work.part): work for work in found}
        unjudged = WorkState.INTERRUPTED, WorkState.CONTINUED
        return [work for _, work in sorted(told.items()) if work.state not in unjudged]

    @contextmanager
    def _checking(self) -> Iterator[None]:
        began = time.time()
        try:
            yield
        finally:
            self._check_times.append((began, time.time()))


def supervisor_for(job: Job, process: WorkerProcess, env: dict[str, str]) -> Supervisor:
    """Raises UserError if the job cannot have its worktree, or a loop has no task list."""
    if job.tasks and job.is_loop:
        tasks.check_list(job)
    if not job.worktree:
        return Supervisor(job, process, InPlace(job, process))
    from claude_cron.engine.work.in_worktree import InWorktree  # slow to import

    return Supervisor(job, process, InWorktree(job, process, env))


def _objected(verdict: Verdict, objection: Objection) -> Judgement:
    cause, reason, feedback = objection
    return Judgement(verdict._replace(cause=cause, reason=reason), feedback)


def _first_line(answer: str) -> str:
    """Without the marks of a Markdown heading or of bold text."""
    line = next((line for line in answer.splitlines() if re.search(r"\w", line)), "")
    return one_line(re.sub(r"^\s*#+\s+|\*\*", "", line), 200)
