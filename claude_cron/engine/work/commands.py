"""Runs a job's own commands in its worktree: the set-up, the check and the metric."""

import os
import re
from collections import defaultdict
from pathlib import Path
from zlib import crc32

from claude_cron.engine.recorder import Recorder
from claude_cron.engine.steps.verify import failure_in_words, run_check
from claude_cron.engine.work.guard import check_scripts
from claude_cron.model.errors import BrokenCheckError, UserError
from claude_cron.model.job import Job
from claude_cron.model.metric import last_number
from claude_cron.model.text import listed
from claude_cron.system.command import CommandResult, Shell
from claude_cron.workspace.diffs import changed_paths
from claude_cron.workspace.record import Journal, Point, Reading
from claude_cron.workspace.snapshots import LEFTOVERS, Snapshots
from claude_cron.workspace.status import is_within, read_status
from claude_cron.workspace.worktree import Worktree

_LARGE_FOLDER = 100  # files
_NO_MODULE = re.compile(r"\S*python[\d.]*: No module named \S+\s*")


def _digest(*commands: str | None) -> int:
    return crc32(ascii(commands).encode())


class Commands:
    def __init__(self, job: Job, worktree: Worktree, shell: Shell, recorder: Recorder) -> None:
        self._job, self._worktree, self._recorder = job, worktree, recorder
        folder = worktree.workdir
        self._shell = Shell(shell.reactor, folder, shell.env | {"PWD": folder})
        self.metric_option = "maximize" if job.maximize else "minimize"

    @staticmethod
    def digest(job: Job) -> int:
        """Changes when a reading would."""
        return _digest(job.verify, job.maximize, job.minimize)

    def set_up(self) -> bool:
        """Returns whether `setup` had to run. What it leaves behind counts as ignored."""
        job, worktree, record = self._job, self._worktree, self._worktree.record
        if not os.path.isdir(worktree.workdir):
            raise UserError(f"no file in {job.workdir} is committed, so the worktree lacks it")
        if not job.setup or record.setup == _digest(job.setup):
            return False
        untracked = self._untracked()
        before = Snapshots(worktree, self._recorder.secrets).current()
        interrupted = record.journal
        record.journal, record.reading = interrupted or Journal(before), None
        worktree.save()
        try:
            done = run_check("setup", job, self._shell, self._recorder)
        finally:
            self._clear_up_after_setup(before, untracked)
            record.journal = interrupted
            worktree.save()
        record.setup = _digest(job.setup) if done.status == 0 else 0
        worktree.save()
        if done.status != 0:
            raise UserError(failure_in_words("setup", done, job))
        return True

    def take_reading(self, point: Point, is_user_there: bool = False) -> Reading:
        """Run the check and the metric on the worktree as it is. Raises BrokenCheckError."""
        job, failure, best = self._job, "", None
        if not (job.verify or job.metric):
            return Reading(point.tree, self.digest(job), failure, best)
        with Snapshots(self._worktree, self._recorder.secrets).undoing(point, is_user_there):
            if job.verify and (check := self._run_or_raise("verify")).status != 0:
                failure = self._recorder.redact(failure_in_words("verify", check, job))
            if job.metric:
                done = self._run_or_raise(self.metric_option)
                # Where the check fails, a number such as a running time means nothing.
                best = None if failure else last_number(done.output, done.status == 0)
        return Reading(point.tree, self.digest(job), failure, best)

    def measure(self) -> tuple[float | None, CommandResult]:
        done = run_check(self.metric_option, self._job, self._shell, self._recorder)
        return last_number(done.output, done.status == 0), done

    def _run_or_raise(self, option: str) -> CommandResult:
        job, workdir = self._job, self._worktree.workdir
        done = run_check(option, job, self._shell, self._recorder)
        missing = [
            path for path in check_scripts(job) if not os.path.exists(os.path.join(workdir, path))
        ]
        uncommitted = [path for path in missing if os.path.exists(os.path.join(job.workdir, path))]
        if done.status != 0 and uncommitted:
            remedy = f"commit it, list it in .worktreeinclude, or have {job.spell('setup')} make it"
            problem = f"{job.spell(option)} cannot run, as the worktree lacks {listed(uncommitted)}"
            raise BrokenCheckError(f"{problem}; {remedy}")
        is_missing = _NO_MODULE.fullmatch(done.output) or any(p in done.output for p in missing)
        if done.is_broken or (done.status != 0 and is_missing):
            problem = failure_in_words(option, done, job, "cannot run in the worktree")
            raise BrokenCheckError(f"{problem}; mend it, or install it with {job.spell('setup')}")
        return done

    def _clear_up_after_setup(self, before: Point, untracked: set[str]) -> None:
        worktree, setup = self._worktree, self._job.spell("setup")
        if left := self._in_few_paths(self._untracked() - untracked):
            worktree.record.from_setup += left
            problem = f"{setup} left {listed(left)}, which git does not ignore"
            self._recorder.warn(f"{problem}; that is never committed")
        before = before._replace(left_alone=[*before.left_alone, *left])
        saved = Snapshots(worktree, self._recorder.secrets).set_aside(before, LEFTOVERS)
        if undone := sorted(changed_paths(worktree.git, before.tree, saved.tree)):
            self._recorder.warn(f"what {setup} changed in {listed(undone)} was undone")

    def _in_few_paths(self, new: set[str]) -> list[str]:
        """A new folder stands for its files only if it is large; a run may work in a small one."""
        if not new:
            return []
        worktree = self._worktree
        options = "--others", "--exclude-standard", "--directory"
        folders = {path.rstrip("/") for path in worktree.git.fields("ls-files", "-z", *options)}
        by_folder = defaultdict(list)
        for path in new:
            above = (str(parent) for parent in Path(path).parents if str(parent) in folders)
            by_folder[next(above, "")].append(path)
        large = {name for name, paths in by_folder.items() if name and len(paths) > _LARGE_FOLDER}
        return sorted(large.union(path for path in new if not is_within(path, large)))

    def _untracked(self) -> set[str]:
        status = read_status(self._worktree.git, self._worktree.local_paths)
        return status.untracked | status.repositories
