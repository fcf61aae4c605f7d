"""`exec`, `stop`, `pause` and `unpause`: a job's runs."""

import json
import os
import signal
import time
from pathlib import Path

import click

from claude_cron.cli.common import (
    base_option,
    job_argument,
    json_option,
    optional_job_argument,
    say,
    verbose_option,
)
from claude_cron.cli.history import open_history
from claude_cron.model.errors import BusyError, UserError
from claude_cron.store.agenda import Agenda
from claude_cron.store.job_files import JobFiles
from claude_cron.system.locks import Lock


@click.command("exec")
@job_argument
@click.option(
    "--dry-run",
    is_flag=True,
    help="Only print the command and the prompt. The !`commands` in the prompt do run.",
)
@json_option
@verbose_option
@base_option
def execute(name: str, dry_run: bool, as_json: bool, verbose: bool, base: Path) -> int:
    """Run a job now, whatever its gates, a pause or a hold say. Exits as `run` does."""
    from claude_cron.cli.foreground import dry_run as rehearse
    from claude_cron.cli.foreground import run_once

    job = JobFiles(base).get(name).valid()
    if dry_run:
        parts = rehearse(job, base)
        say(json.dumps(parts) if as_json else "\n\n".join(parts.values()))
        return 0
    return run_once(job, base, as_json, verbose)


@click.command()
@job_argument
@base_option
def stop(name: str, base: Path) -> None:
    """End the job's current run. Its next one comes as scheduled."""
    files = JobFiles(base)
    lock = Lock.of_job(base, files.path(name).stem)
    if not (pid := lock.holder()):
        say(f"{files.get(name).name} is not running")
        return
    os.kill(pid, signal.SIGUSR1)
    deadline = time.monotonic() + 10
    while lock.holder() == pid:
        if time.monotonic() > deadline:
            raise BusyError(f"process {pid} does not stop; try `kill -9 {pid}`")
        time.sleep(0.02)
    say(f"Stopped {name}")


@click.command()
@optional_job_argument
@click.option("--all", "everything", is_flag=True, help="All jobs, leaving their files alone.")
@base_option
def pause(name: str | None, everything: bool, base: Path) -> None:
    """Set `enabled: false` in a job's file. A run that has begun goes on."""
    if name := _either(name, everything, "pause"):
        JobFiles(base).update(name, {"enabled": False})
    else:
        JobFiles(base).pause_all()
    say(f"Paused {name or 'all jobs'}")


@click.command()
@optional_job_argument
@click.option("--all", "everything", is_flag=True, help="Undo `pause --all`.")
@base_option
def unpause(name: str | None, everything: bool, base: Path) -> None:
    """Have a job run again, whether you paused it or its limits did. Nothing is caught up."""
    files, now = JobFiles(base), time.time()
    job = files.get(name).valid() if (name := _either(name, everything, "unpause")) else None
    with open_history(base) as history, (agenda := Agenda(history)).transaction():
        for state in agenda.states().values():
            if job and state.name == job.name and (state.halted or not job.enabled):
                state.restart_counts(now)
            elif job or not files.all_paused:
                continue
            state.seen = now
            agenda.store(state)
    if job is None:
        files.unpause_all()
    elif not job.enabled:
        files.update(job.name, {"enabled": None})
    still = ", but all jobs are paused; add `unpause --all`" if files.all_paused else ""
    say(f"Unpaused {name or 'all jobs'}{still}")


def _either(name: str | None, everything: bool, command: str) -> str | None:
    if bool(name) == everything:
        raise UserError(f"name one job, or give --all; for example: claude-cron {command} digest")
    return name
