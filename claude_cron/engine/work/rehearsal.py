"""For `doctor`: all that a run does with its worktree, tried in one that is then removed."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.engine.display import Display
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.steps.verify import gist_of_failure
from claude_cron.engine.work.commands import Commands
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.metric import format_number
from claude_cron.store.secrets import sensitive_values
from claude_cron.system.child_env import without_location
from claude_cron.system.command import Shell
from claude_cron.system.files import delete_tree
from claude_cron.system.processes import ProcessTree
from claude_cron.system.reactor import Reactor
from claude_cron.workspace.git import SETTINGS, command_line
from claude_cron.workspace.merging import TRAILER
from claude_cron.workspace.pitfalls import pitfalls_of
from claude_cron.workspace.repository import find_repository
from claude_cron.workspace.snapshots import LEFTOVERS, Snapshots
from claude_cron.workspace.worktree import Worktree, job_worktree

_TRIAL_FILE = "claude-cron-trial.txt"


class Step(NamedTuple):
    name: str
    text: str
    is_doubtful: bool = False
    has_failed: bool = False


class _Notes(Display):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def note(self, text: str) -> None:
        self.lines.append(text)


def rehearse(job: Job, base: Path, reactor: Reactor, env: dict[str, str]) -> list[Step]:
    process = WorkerProcess(base, job.key, reactor, notes := _Notes())
    process.recorder.hide(
        [*sensitive_values(base, env), *(env.get(name, "") for name in job.secrets)]
    )
    descendants = ProcessTree(reactor, process.lease.owner)
    shell = Shell(reactor, job.workdir, without_location(env | descendants.env))
    steps: list[Step] = []
    try:
        repository = find_repository(job.workdir, shell.env)
        repository.head()
        job_worktree(repository, base, job.name, job.key).check_ownership()
        trial = Worktree(repository, f"doctor-{process.lease.owner}", "doctor")
        try:
            steps.extend(_steps(job, trial, shell, process))
        finally:
            descendants.end(spare=())
            _remove(trial)
    except (UserError, OSError) as error:
        steps.append(Step("worktree", str(error), has_failed=True))
    steps += [Step("setup", line, is_doubtful=True) for line in notes.lines]
    return [step._replace(text=process.recorder.redact(step.text)) for step in steps]


def _steps(job: Job, trial: Worktree, shell: Shell, process: WorkerProcess) -> Iterator[Step]:
    trial.create(shell)
    base = trial.record.base or "a detached HEAD"
    yield Step("worktree", f"can be made from {base} in {trial.repository.checkout}")
    commands = Commands(job, trial, shell, process.recorder)
    if commands.set_up():
        yield Step("setup", "succeeds")
    yield from (
        Step("worktree", text, is_doubtful=True) for text in pitfalls_of(job, trial, shell.env)
    )
    reading = commands.take_reading(Snapshots(trial, process.recorder.secrets).current())
    if reading.failure:
        yield Step("check", f"before any run, {reading.failure}", is_doubtful=True)
    elif job.verify:
        yield Step("check", "passes in a fresh worktree")
    elif not job.metric:
        advice = f"without {job.spell('verify')}, all that a finished run changes is kept"
        yield Step("check", advice, is_doubtful=True)
    if reading.metric is not None:
        yield Step("metric", f"is {format_number(reading.metric)} now")
    elif job.metric and not reading.failure:
        yield Step("metric", "prints no number before any run", is_doubtful=True)
    yield _trial_commit(job, trial, shell, is_red=bool(reading.failure))


def _trial_commit(job: Job, trial: Worktree, shell: Shell, is_red: bool) -> Step:
    """The hooks are run one by one, to leave out post-commit, which may push."""
    (trial.path / _TRIAL_FILE).write_text("A trial of a commit.\n")
    trial.git("update-index", "--add", _TRIAL_FILE)
    (message := trial.own_files / "message").write_text(f"Add a trial file\n\n{TRAILER}: 1\n")
    hook = "hook", "run", "--ignore-missing"
    for what, arguments in (
        ("your pre-commit hook", [*hook, "pre-commit"]),
        ("your commit-msg hook", [*hook, "commit-msg", "--", str(message)]),
        ("`git commit`", ["-c", f"core.hooksPath={os.devnull}", "commit", "--file", str(message)]),
    ):
        line = shlex.join(command_line(SETTINGS, "-C", str(trial.path), *arguments))
        if (done := shell.run(line, min(job.timeout or job.stall_timeout, 120))).status != 0:
            text = f"{what} fails on a trial commit ({done}): {gist_of_failure(done.output)}"
            # Claude can word a subject anew, and mend what makes the check fail too.
            may_pass = "commit-msg" in arguments or (is_red and "pre-commit" in arguments)
            return Step("commit", text, is_doubtful=may_pass, has_failed=not may_pass)
    return Step("commit", "a trial commit succeeds, with your hooks and signing")


def _remove(trial: Worktree) -> None:
    trial.load()
    trial.remove(trial.tip())
    trial.repository.git("update-ref", "-d", trial.saved_ref(LEFTOVERS))
    delete_tree(trial.own_files)
    with suppress(OSError):
        trial.own_files.parent.rmdir()
