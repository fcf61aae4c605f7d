"""The last steps for work that has passed its check: the metric, the tick and the commit."""

import re
from pathlib import Path

from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.steps.verify import (
    failure_in_words,
    feedback_on,
    gist_of_failure,
    run_check,
)
from claude_cron.engine.work import tasks
from claude_cron.engine.work.commands import Commands
from claude_cron.engine.work.ledger import Ledger
from claude_cron.engine.work.workplace import Objection
from claude_cron.model.job import Job
from claude_cron.model.metric import format_number
from claude_cron.model.outcome import Cause
from claude_cron.model.task_list import Box, Mark, TaskId
from claude_cron.model.text import one_line
from claude_cron.model.work import CheckResult, Work
from claude_cron.system.command import Shell
from claude_cron.workspace import branch
from claude_cron.workspace.diffs import changed_paths
from claude_cron.workspace.merging import TRAILER
from claude_cron.workspace.record import Point
from claude_cron.workspace.status import overlap
from claude_cron.workspace.worktree import Worktree

LONGEST_SUBJECT = 72


class Keeping:
    def __init__(
        self, job: Job, worktree: Worktree, ledger: Ledger, shell: Shell, process: WorkerProcess
    ) -> None:
        self._job, self._worktree, self._ledger, self._shell = job, worktree, ledger, shell
        self._store, self._recorder = process.store, process.recorder
        self._git = worktree.git

    def keep(self, work: Work, start: Point, task_list: Path | None) -> Objection | None:
        """Commit the work, which is staged. After an objection the branch is at the start."""
        if objection := self._measure(work, start._replace(tree=work.after, staged=work.after)):
            return objection
        expected = self._tick(work, task_list) if task_list and task_list.is_file() else work.after
        self._recorder.activity("committing")
        timeout = self._job.timeout or self._job.stall_timeout
        done = branch.commit_staged(
            self._worktree, start, self._message(work), self._shell, timeout
        )
        tip = self._worktree.tip() or start.commit
        if done.status == 0:
            objection = self._inspect(work, start._replace(commit=tip), expected)
        else:
            self._recorder.trace(f"git commit: {done}\n{done.output[-4000:]}".rstrip())
            gist = gist_of_failure(done.output)
            feedback = feedback_on("The check has passed, but `git commit` failed", done)
            objection = Objection(
                Cause.COMMIT,
                f"`git commit` failed ({done})" + (f": {gist}" if gist else ""),
                f"{feedback}\n\nThe first line of your next answer becomes the commit's subject.",
            )
            work.summary = ""
        if not objection:
            work.commit = tip
            work.changes = work.changes._replace(commits=[*work.changes.commits, tip])
        elif tip != start.commit:
            self._git.move_ref(self._worktree.ref, start.commit, tip, "the commit is withdrawn")
        return objection

    def _inspect(self, work: Work, committed: Point, expected: str) -> Objection | None:
        """A hook can change what is committed, and then that has to pass too."""
        job, tree = self._job, self._git.tree_of(committed.commit)
        committed = committed._replace(tree=tree, staged=tree)
        if tree != expected and self._has_private_files(committed, expected):
            return Objection(
                Cause.COMMIT, "a git hook added a secret or a local file to the commit"
            )
        if tree != work.after:
            self._ledger.describe(work, tree)
        if branch.has_hooks(self._worktree):
            self._ledger.snapshots.clear_leftovers(committed)
        if tree == expected:
            return None
        if job.verify:
            check = run_check("verify", job, self._shell, self._recorder)
            self._ledger.snapshots.clear_leftovers(committed)
            if check.status != 0:
                work.check_result = CheckResult.FAILED
                what = "failed on what a git hook made of the work"
                feedback = feedback_on(f"The check `{job.verify}` {what}", check)
                return Objection(
                    Cause.VERIFY, failure_in_words("verify", check, job, what), feedback
                )
        return self._measure(work, committed)

    def _has_private_files(self, committed: Point, expected: str) -> bool:
        added = changed_paths(self._git, expected, committed.tree)
        secrets = self._ledger.snapshots.secrets
        is_local = overlap(added, set(committed.left_alone))
        return bool(is_local) or any(secrets.why_private(path, expected) for path in added)

    def _measure(self, work: Work, point: Point) -> Objection | None:
        job, reading = self._job, self._worktree.record.reading
        if not job.metric:
            return None
        commands = Commands(job, self._worktree, self._shell, self._recorder)
        (work.metric, done), option = commands.measure(), commands.metric_option
        self._ledger.snapshots.clear_leftovers(point)
        if work.metric is None:
            reason = failure_in_words(option, done, job, "gave no number")
            return Objection(
                Cause.METRIC, reason, feedback_on(f"`{job.metric}` gave no number", done)
            )
        best = reading.metric if reading else None
        if best is None or (work.metric > best if job.maximize else work.metric < best):
            return None
        result = f"{job.spell(option)} gave {format_number(work.metric)}"
        return Objection(Cause.NO_GAIN, f"{result}, which does not beat {format_number(best)}")

    def _tick(self, work: Work, task_list: Path) -> str:
        """Returns the tree that is then staged. Tasks that were blocked since are marked too."""
        results = tasks.results_of(self._store.work.unsettled(work.job_key, work.repository))
        tasks.write_results(
            task_list, results | {TaskId(work.task, work.task_number): Mark(Box.DONE)}
        )
        self._git("update-index", "--", str(task_list.relative_to(self._worktree.path)))
        return self._git("write-tree")

    def _message(self, work: Work) -> str:
        summary = work.summary or work.task or f"Work of {work.job}"
        subject = one_line(self._recorder.redact(summary), LONGEST_SUBJECT)
        paragraphs = [re.sub(r"(?<!\.)\.$", "", subject)]
        if work.task:
            paragraphs.append(f"Task: {one_line(self._recorder.redact(work.task), 500)}")
        return "\n\n".join([*paragraphs, f"{TRAILER}: {work.label}\n"])
