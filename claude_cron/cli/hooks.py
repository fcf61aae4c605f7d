"""`hooks`: let events in the user's own Claude Code start jobs."""

import os
import shlex
from pathlib import Path

import click

from claude_cron.claude.user_hooks import UserHooks
from claude_cron.cli.common import base_option, say


@click.group()
def hooks() -> None:
    """Let events in your own Claude Code start the jobs that have a `hook`."""


@hooks.command()
@base_option
def install(base: Path) -> None:
    """Add our hooks to Claude Code's settings.

    A backup is made first.
    """
    ours = UserHooks(base, os.environ)
    _report(ours, "Added our hooks to" if ours.install() else "Our hooks are already in")
    if why := ours.why_silent():
        say(f"Warning: {why}", err=True)


@hooks.command()
@base_option
def uninstall(base: Path) -> None:
    """Remove our hooks, and nothing else.

    A backup is made first.
    """
    ours = UserHooks(base, os.environ)
    _report(ours, "Removed our hooks from" if ours.uninstall() else f"No hooks for {base} are in")
    for other in ours.installed_bases():
        command = f"claude-cron hooks uninstall --base-dir {shlex.quote(str(other))}"
        say(f"Those for another base directory remain; `{command}` removes them")


def _report(ours: UserHooks, what: str) -> None:
    say(f"{what} {ours.path}" + (f"; the file as it was is {ours.backup}" if ours.backup else ""))
