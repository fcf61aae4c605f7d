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
from claude_cron.core.errors import BusyError, UserError
from claude_cron.core.job import Job
from claude_cron.core.outcome import Outcome
from claude_cron.core.record import Run
from claude_cron.core.times import format_duration
from claude_cron.notify import targets
from claude_cron.run.display import Display, open_display
from claude_cron.run.journal import Journal
from claude_cron.run.loop import Loop
from claude_cron.run.runner import Runner
from claude_cron.store import inquiry
from claude_cron.store.base import check_writable
from claude_cron.store.locks import Lock
from claude_cron.terminal.reactor import Reactor, Stop


def run_loop(job: Job, base: Path, as_json: bool, verbose: bool, interval: float) -> int:
    """Returns the exit status."""
    with _staged(job, base, as_json, verbose) as (runner, journal):
        _announce(f"{job.mode} every {format_duration(interval)}", runner, journal)
        return Loop(runner, journal, interval).run()


def run_once(job: Job, base: Path, as_json: bool, verbose: bool) -> int:
    """Returns the exit status."""
    job = replace(job, mode="restart")  # there is no next run to keep a Claude for
    with _staged(job, base, as_json, verbose) as (runner, journal):
        if not job.from_flags and not Lock.of_job(base, job.name).acquire():
            raise BusyError(f"{job.name} is running; wait, or run `claude-cron stop {job.name}`")
        _announce("one run" if job.from_flags else job.name, runner, journal)
        event = inquiry.event_of_caller(journal.history, os.environ)
        run = Run.of(job, "hand", time.time(), event=event)
        with suppress(Stop):
            if runner.perform(run, gated=job.from_flags).outcome is Outcome.SKIPPED:
                journal.display.ended(run)
        return run.outcome.exit_status


def rehearse(job: Job, base: Path) -> dict[str, str]:
    """The command and the prompt that a run would have."""
    import shlex

    journal = Journal(base, job.name, reactor := Reactor(), Display())
    with closing(Runner(job, reactor, journal)) as runner:
        prompt = runner.rehearse(Run.of(job, "hand", time.time()))
        command = f"cd {shlex.quote(job.workdir)} && {shlex.join(runner.driver.command)}"
    return {"command": journal.redact(command), "prompt": journal.redact(prompt)}


@contextmanager
def _staged(job: Job, base: Path, as_json: bool, verbose: bool) -> Iterator[tuple[Runner, Journal]]:
    reactor = Reactor()
    has_screen = job.type == "claude" and job.driver == "tui"
    with (
        closing(open_display(reactor, as_json, verbose, has_screen)) as display,
        closing(Journal(base, job.name, reactor, display)) as journal,
        closing(Runner(job, reactor, journal)) as runner,
    ):
        check_writable(base)
        if problems := targets.check(job, base) if job.from_flags else []:
            raise UserError(problems[0])
        journal.open()
        yield runner, journal
        journal.await_delivery()


def _announce(what: str, runner: Runner, journal: Journal) -> None:
    job, terms = runner.job, []
    if job.type == "claude":
        env = {**runner.host.env, **dict.fromkeys(job.secrets, "set")}
        files = SettingsFiles.of(job, env)
        terms = [other_payer(env, files), describe_mode(job, files)]
    journal.note(" · ".join(filter(None, [what, *terms, f"in {job.workdir}"])))
