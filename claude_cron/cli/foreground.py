"""Running a job in this process, in the foreground: once, or as a loop."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from claude_cron.claude.payer import other_payer
from claude_cron.claude.permissions import describe_mode
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.engine.loop import Loop
from claude_cron.engine.recorder import Recorder
from claude_cron.engine.runner import Runner
from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName, JobType, Mode
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.model.times import format_duration
from claude_cron.notify import targets
from claude_cron.store import queries
from claude_cron.store.base import check_writable
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import Reactor, Stop
from claude_cron.views.display import Display, open_display


def run_loop(job: Job, base: Path, as_json: bool, verbose: bool, interval: float) -> int:
    """Returns the exit status."""
    with _staged(job, base, as_json, verbose) as (runner, recorder):
        _announce(f"{job.mode} every {format_duration(interval)}", runner, recorder)
        return Loop(runner, recorder, interval).run()


def run_once(job: Job, base: Path, as_json: bool, verbose: bool) -> int:
    """Returns the exit status."""
    job = replace(job, mode=Mode.RESTART)  # there is no next run to keep a Claude for
    with _staged(job, base, as_json, verbose) as (runner, recorder):
        if not job.is_loop and not Lock.of_job(base, job.name).acquire():
            raise BusyError(f"{job.name} is running; wait, or run `claude-cron stop {job.name}`")
        _announce("one run" if job.is_loop else job.name, runner, recorder)
        event = queries.event_of_caller(recorder.history, os.environ)
        run = Run.of(job, "hand", time.time(), event=event)
        with suppress(Stop):
            if runner.perform(run, gated=job.is_loop).outcome is Outcome.SKIPPED:
                recorder.display.ended(run)
        return run.outcome.exit_status


def dry_run(job: Job, base: Path) -> dict[str, str]:
    """The command and the prompt that a run would have."""
    import shlex

    recorder = Recorder(base, job.name, reactor := Reactor(), Display())
    with closing(Runner(job, reactor, recorder)) as runner:
        prompt = runner.dry_run(Run.of(job, "hand", time.time()))
        command = f"cd {shlex.quote(job.workdir)} && {shlex.join(runner.driver.command)}"
    return {"command": recorder.redact(command), "prompt": recorder.redact(prompt)}


@contextmanager
def _staged(
    job: Job, base: Path, as_json: bool, verbose: bool
) -> Iterator[tuple[Runner, Recorder]]:
    reactor = Reactor()
    has_screen = job.type is JobType.CLAUDE and job.driver is DriverName.TUI
    with (
        closing(open_display(reactor, as_json, verbose, has_screen)) as display,
        closing(Recorder(base, job.name, reactor, display)) as recorder,
        closing(Runner(job, reactor, recorder)) as runner,
    ):
        check_writable(base)
        if problems := targets.check(job, base) if job.is_loop else []:
            raise UserError(problems[0])
        recorder.open()
        yield runner, recorder
        recorder.await_delivery()


def _announce(what: str, runner: Runner, recorder: Recorder) -> None:
    job, terms = runner.job, []
    if job.type is JobType.CLAUDE:
        env = {**runner.host.env, **dict.fromkeys(job.secrets, "set")}
        files = SettingsFiles.of(job, env)
        terms = [other_payer(env, files), describe_mode(job, files)]
    recorder.note(" · ".join(filter(None, [what, *terms, f"in {job.workdir}"])))
