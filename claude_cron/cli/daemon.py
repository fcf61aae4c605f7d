"""`start` and `service`: the daemon."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from claude_cron.cli.common import Value, awake_option, base_option, say
from claude_cron.model import parsers
from claude_cron.store.base import RETENTION_DAYS, create_base
from claude_cron.system.locks import Lock

if TYPE_CHECKING:
    from claude_cron.system.service import Service


def _daemon_options(command: Callable[..., Any]) -> Callable[..., Any]:
    parallel = click.option(
        "--max-parallel",
        type=Value(parsers.COUNT),
        default="2",
        help="How many Claude turns may run at once. Default: 2.",
    )
    retention = click.option(
        "--log-retention-days",
        type=Value(parsers.AMOUNT),
        default=lambda: click.get_current_context().find_root().params["log_retention_days"],
        help=f"How long to keep runs; 0 is for ever. Default: {RETENTION_DAYS}.",
    )
    return parallel(retention(awake_option(base_option(command))))


@click.command()
@_daemon_options
def start(max_parallel: int, log_retention_days: int, no_keep_awake: bool, base: Path) -> None:
    """Run the jobs on their schedules, until Ctrl+C or SIGTERM."""
    from claude_cron.engine.daemon import Daemon, DaemonOptions
    from claude_cron.system.reactor import Reactor
    from claude_cron.views.display import Logged

    options = DaemonOptions(max_parallel, log_retention_days, not no_keep_awake)
    with closing(Logged(reactor := Reactor())) as display:
        Daemon(base, reactor, display, options).serve()


@click.group()
def service() -> None:
    """Have systemd or launchd keep the daemon running."""


@service.command()
@click.option("--print", "only_print", is_flag=True, help="Only show the file.")
@_daemon_options
def install(
    only_print: bool, max_parallel: int, log_retention_days: int, no_keep_awake: bool, base: Path
) -> None:
    """Write a user service with your present PATH, and start it."""
    options = [f"--max-parallel={max_parallel}", f"--log-retention-days={log_retention_days}"]
    if no_keep_awake:
        options.append("--no-keep-awake")
    unit = _service(base, *options)
    if only_print:
        click.echo(unit.text(), nl=False)
    else:
        create_base(base)
        earlier_daemon = Lock.of_daemon(base).holder()
        unit.install()
        say(f"Installed and started {unit.path}")
        for problem in _first_problems(base, earlier_daemon):
            say(problem, err=True)
    if advice := unit.advice():
        say(advice, err=True)


@service.command()
@base_option
def uninstall(base: Path) -> None:
    """Stop the service and remove its file. Jobs and history stay."""
    if (unit := _service(base)).path.exists():
        unit.uninstall()
        say(f"Removed {unit.path}")
    else:
        say("The service is not installed")


@service.command("status")
@base_option
def service_status(base: Path) -> int:
    """Say whether the service is installed and running. Exits 1 if it is not."""
    unit, pid = _service(base), Lock.of_daemon(base).holder()
    installed = unit.path.exists()
    active = installed and unit.is_active()
    if installed:
        say(f"{unit.path} is installed, and {'running' if active else 'not running'}")
    else:
        say("The service is not installed; `claude-cron service install` does that")
    if pid and not active:
        say(f"A daemon started by hand is running (process {pid})")
    if advice := installed and unit.advice():
        say(advice)
    return 0 if active else 1


def _first_problems(base: Path, earlier_daemon: int | None) -> list[str]:
    """What keeps the new service from running the jobs, while the user is there to allow it."""
    from claude_cron.engine.self_checker import ask_for_check, await_new_daemon
    from claude_cron.store.job_files import JobFiles

    if not (jobs := {file.name for file in JobFiles(base) if file.job and file.job.enabled}):
        return []
    if not (pid := await_new_daemon(base, earlier_daemon)):
        return ["Its daemon has not come up yet; `claude-cron service status` tells more."]
    if not (check := ask_for_check(base, pid, jobs)):
        return ["Its daemon does not answer; `claude-cron doctor` tells more."]
    return [f"{job}: {text}" for job, text in check.obstacles if job in jobs]


def _service(base: Path, *options: str) -> Service:
    from claude_cron.engine.service import daemon_service

    return daemon_service(base, options)
