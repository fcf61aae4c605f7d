"""Runs a job in this process: once, or as a loop."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from claude_cron.claude.payer import other_payer
from claude_cron.claude.permissions import describe_mode
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.engine.callers import event_of_caller
from claude_cron.engine.display import Display
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import RunContext, Runner
from claude_cron.engine.sources.local import SingleRunSource
from claude_cron.engine.worker import Worker, WorkerTotals
from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.job import Job
from claude_cron.model.loop import LoopSpec
from claude_cron.model.options import JobType, Mode
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run, Trigger
from claude_cron.model.text import count
from claude_cron.notify import targets
from claude_cron.store.base import check_writable
from claude_cron.store.inbox import Inbox
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import Reactor
from claude_cron.views.display import Output, open_display
from claude_cron.views.style import interval_in_words, spending


def run_loop(
    spec: LoopSpec,
    base: Path,
    output: Output,
    stay_awake: bool,
    on_ready: Callable[[], None] = lambda: None,
) -> int:
    """Returns the exit status."""
    from claude_cron.engine.sources.loop import LoopSource

    with _started(job := spec.job(), base, output, stay_awake) as (runner, process):
        source = LoopSource(job, process, spec.prompt_file)
        process.register(job, spec)
        _announce(f"{job.mode} {interval_in_words(job.every or 0)}", runner, process)
        on_ready()
        process.awake.set_busy()
        totals = Worker(source, runner, process).serve()
        runner.close()
        halt = source.state.halt
        assert halt
        process.recorder.note(f"{_in_words(totals, source.missed)} · {halt.reason}")
        _point_to_review(job, totals, process)
        return totals.last.outcome.exit_status if totals.last and not halt.cause.is_stop else 0


def run_once(
    job: Job, base: Path, output: Output, stay_awake: bool, spec: LoopSpec | None = None
) -> int:
    """For `run`, which has a spec, and for `exec`. Returns the exit status."""
    job = replace(job, mode=Mode.RESTART)  # there is no next run to keep a Claude for
    with _started(job, base, output, stay_awake) as (runner, process):
        if spec:
            process.register(job, spec)
        elif not Lock.of_job(base, job.name).acquire():
            raise BusyError(f"{job.name} is running; wait, or run `claude-cron stop {job.name}`")
        _announce("one run" if spec else job.name, runner, process)
        process.awake.set_busy_soon()
        run = Run.of(job, Trigger.HAND, time.time(), event=event_of_caller(process.store))
        totals = Worker(SingleRunSource(job, process, run), runner, process).serve()
        if spec:
            with process.recorder.storing():
                process.store.loops.mark_over(process.lease.owner)
        else:
            Inbox(base).wake_daemon()  # another job may follow this one
        if run.outcome is Outcome.SKIPPED:
            process.display.ended(run)
        _point_to_review(job, totals, process)
        return (totals.last or run).outcome.exit_status


def dry_run(job: Job, base: Path) -> dict[str, str]:
    """The command and the prompt that a run would have."""
    process = WorkerProcess(base, job.key, Reactor(), Display())
    with closing(Runner(job, process)) as runner:
        command = f"cd {shlex.quote(job.workdir)} && {shlex.join(runner.driver.open().command)}"
        context = RunContext(Run.of(job, Trigger.HAND, time.time()), job.workdir)
        runner.prepare(context, is_gated=False)
        prompt = runner.compose(context).in_full
    return {"command": process.recorder.redact(command), "prompt": process.recorder.redact(prompt)}


@contextmanager
def _started(
    job: Job, base: Path, output: Output, stay_awake: bool
) -> Iterator[tuple[Runner, WorkerProcess]]:
    reactor = Reactor()
    with (
        closing(open_display(reactor, output, job.has_tui)) as display,
        closing(WorkerProcess(base, job.key, reactor, display, stay_awake)) as process,
        closing(Runner(job, process)) as runner,
    ):
        runner.driver.open()  # so that a missing `claude` is an error, and not a failed run
        runner.open_work()
        check_writable(base)
        if job.is_loop and (problems := targets.check(job, base)):
            raise UserError(problems[0])
        process.open()
        yield runner, process
        process.await_delivery(job)


def _announce(what: str, runner: Runner, process: WorkerProcess) -> None:
    job, terms = runner.job, []
    if job.type is JobType.CLAUDE:
        env = runner.env | dict.fromkeys(job.secrets, "set")
        files = SettingsFiles.of(job, env)
        terms = [other_payer(env, files), describe_mode(job, files)]
    parts = what, *terms, process.awake.describe(), f"in {job.workdir}"
    process.recorder.note(" · ".join(filter(None, parts)))


def _point_to_review(job: Job, totals: WorkerTotals, process: WorkerProcess) -> None:
    if totals.has_work:
        process.recorder.note(f"`claude-cron review {shlex.quote(job.name)}` shows its work")


def _in_words(totals: WorkerTotals, missed: int) -> str:
    runs = count(totals.outcomes.total(), "run")
    if totals.outcomes:
        runs += f" ({', '.join(f'{n} {outcome}' for outcome, n in totals.outcomes.items())})"
    if missed:
        runs += f", {missed:,} missed"
    return f"{runs} · {spending(totals.tokens, totals.cost)}"
