"""`exec`, `stop`, `pause` and `unpause`, for a job or a live loop."""

import json
from pathlib import Path

import click

from claude_cron.cli.common import (
    awake_option,
    base_option,
    json_option,
    open_store,
    optional_running_argument,
    running_argument,
    say,
    verbose_option,
)
from claude_cron.engine.control import Control
from claude_cron.engine.names import find_running
from claude_cron.model.errors import UserError
from claude_cron.model.loop import LoopRecord
from claude_cron.model.run import Run
from claude_cron.store.job_files import JobFiles


@click.command("exec")
@running_argument
@click.option(
    "--dry-run",
    is_flag=True,
    help="Only print the command and the prompt. The !`commands` in the prompt do run.",
)
@json_option
@verbose_option
@awake_option
@base_option
def execute(
    name: str, dry_run: bool, as_json: bool, verbose: bool, no_keep_awake: bool, base: Path
) -> int:
    """Run a job or a live loop now, whatever its gates, a pause or a hold say.

    It waits for the run, and exits as `run` does.
    """
    with open_store(base) as store:
        target = find_running(store, name)
        if isinstance(target, LoopRecord) and not dry_run:
            return _show(Control(store).run_loop_now(target), as_json)
        job = Control(store).job_of(target)

    from claude_cron.cli import foreground
    from claude_cron.views.display import Output

    if dry_run:
        parts = foreground.dry_run(job, base)
        say(json.dumps(parts) if as_json else "\n\n".join(parts.values()))
        return 0
    return foreground.run_once(job, base, Output(as_json, verbose), not no_keep_awake)


def _show(run: Run, as_json: bool) -> int:
    from claude_cron.system.reactor import Reactor
    from claude_cron.views.display import Plain

    display = Plain(Reactor(), as_json)
    display.ended(run)
    display.close()
    return run.outcome.exit_status


@click.command()
@running_argument
@click.option("--after-run", is_flag=True, help="Let a loop finish its current run first.")
@base_option
def stop(name: str, after_run: bool, base: Path) -> None:
    """End a loop. Of a job, end only the current run: its next one comes as scheduled."""
    with open_store(base) as store:
        target, control = find_running(store, name), Control(store)
        if not after_run:
            say(f"Stopped {target.name}" if control.stop(target) else f"{name} is not running")
        elif isinstance(target, LoopRecord):
            control.stop_after_run(target)
            say(f"{target.name} starts no more runs, and ends once its current one is over")
        else:
            raise UserError(f"--after-run is for loops; `claude-cron pause {name}` does that here")


@click.command()
@optional_running_argument
@click.option("--all", "everything", is_flag=True, help="All jobs and loops. No file is edited.")
@base_option
def pause(name: str | None, everything: bool, base: Path) -> None:
    """Start no more runs of a loop or a job, whose file gets `enabled: false`.

    A run that has begun goes on.
    """
    _check_either(name, everything, "pause")
    with open_store(base) as store:
        if name:
            Control(store).pause(find_running(store, name))
        else:
            Control(store).pause_all()
    say(f"Paused {name or 'all jobs and loops'}")


@click.command()
@optional_running_argument
@click.option("--all", "everything", is_flag=True, help="Undo `pause --all`.")
@base_option
def unpause(name: str | None, everything: bool, base: Path) -> None:
    """Have a loop or a job run again, whether you paused it or a job's limits did.

    Nothing is caught up.
    """
    _check_either(name, everything, "unpause")
    with open_store(base) as store:
        if name:
            Control(store).unpause(find_running(store, name))
        else:
            Control(store).unpause_all()
    still = ", but all jobs are paused; add `unpause --all`" if JobFiles(base).all_paused else ""
    say(f"Unpaused {name or 'all jobs and loops'}{still}")


def _check_either(name: str | None, everything: bool, command: str) -> None:
    if bool(name) == everything:
        raise UserError(f"name one job, or give --all; for example: claude-cron {command} digest")
