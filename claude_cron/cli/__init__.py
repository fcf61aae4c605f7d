"""The command line: parse, call, print. A command's module is loaded only when it is used."""

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from types import ModuleType

import click

from claude_cron import __version__
from claude_cron.model.errors import UserError

# By section: each command's module and its line in `--help`.
COMMANDS = {
    "Loops": {
        "restart": ("loops", "Run PROMPT every INTERVAL, in a fresh Claude each time."),
        "clear": ("loops", "Keep one Claude, and /clear it every INTERVAL."),
        "compact": ("loops", "Keep one Claude, and /compact it every INTERVAL."),
        "run": ("loops", "Run PROMPT once."),
    },
    "Jobs": {
        "status": ("status", "Show each job and loop, its next run and its last."),
        "new": ("new", "Write a job file."),
        "edit": ("jobs", "Open a job in your editor, and check it."),
        "rm": ("jobs", "Remove a job."),
        "validate": ("jobs", "Check every job file."),
        "next": ("jobs", "Show a job's schedule in words, and its next times."),
        "exec": ("control", "Run a job or a live loop now."),
        "attach": ("attach", "Watch the TUI of a loop or a job, or take control of it."),
        "stop": ("control", "End a loop, or a job's current run."),
        "pause": ("control", "Start no more runs of a job or a loop."),
        "unpause": ("control", "Have it run again."),
        "schema": ("schema", "Print the JSON Schema of a job's fields."),
    },
    "The daemon": {
        "start": ("daemon", "Run the jobs on their schedules, in the foreground."),
        "service": ("daemon", "Have systemd or launchd keep the daemon running."),
    },
    "From inside Claude": {
        "mcp": ("mcp", "Serve the tools with which Claude manages jobs."),
        "hooks": ("hooks", "Let events in your own Claude Code start jobs."),
    },
    "Other schedulers": {
        "desktop": ("desktop.reading", "Manage Claude Desktop's scheduled tasks."),
        "import": ("importers", "Turn another scheduler's tasks into paused jobs."),
    },
    "What happened": {
        "report": ("report", "Give the morning's account, as text, JSON or a page."),
        "history": ("history", "List past runs."),
        "logs": ("history", "Show an account of a run."),
        "resume": ("history", "Reopen a run's conversation in Claude Code."),
    },
    "Work on a repository": {
        "review": ("review", "List the work that was kept, and the work that was set aside."),
        "diff": ("review", "Show what one run has changed."),
        "reject": ("review", "Take a run's work off the job's branch."),
        "accept": ("review", "Bring the job's branch into its base branch."),
    },
    "Setting up": {
        "doctor": ("doctor", "Check that the jobs can run, and say what to fix."),
        "completion": ("completion", "Print the completion script for bash, zsh or fish."),
    },
}
_MODULES = {name: module for group in COMMANDS.values() for name, (module, _) in group.items()}


def _load(name: str) -> ModuleType:
    """Most of a command's time is its imports, which leave the collector nothing to find."""
    gc.disable()
    try:
        return import_module(f"claude_cron.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:  # a shell is completing the line
                return None
            from difflib import get_close_matches

            near = "".join(f"did you mean {n}? " for n in get_close_matches(cmd_name, _MODULES, 1))
            ctx.fail(f"there is no command {cmd_name!r}; {near}see claude-cron --help")
        module = _load(_MODULES[cmd_name])
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in group.items()])


@click.group(
    cls=LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, "-v", "--version", message="claude-cron %(version)s")
@click.option("-b", "--base-dir", metavar="DIR", help="Where to keep things (~/.claude/cron).")
@click.option("--log-retention-days", default="30", hidden=True)  # where ccron takes it
@click.pass_context
def cli(ctx: click.Context, /, **_: str) -> None:
    """Run Claude Code on a schedule.

    \b
      claude-cron restart 30m "triage new bug reports"
      claude-cron clear 1h "/loop 5m /add-test"

    With no command, it shows the status of your jobs.
    """
    if ctx.invoked_subcommand is None:
        from claude_cron.cli.status import status

        with status.make_context("status", [], ctx) as inner:
            status.invoke(inner)


def main() -> None:
    # Or else no secret, variable or path in another script could be passed on.
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, TextIOWrapper):  # an answer can be in any script, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = cli.main(prog_name="claude-cron", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        status = _complain(error.format_message(), error.exit_code)
    except UserError as error:
        status = _complain(str(error), error.exit_status)
    except OSError as error:
        status = _complain(f"{error.filename or 'an operation'}: {error.strerror}", 1)
    except click.Abort:
        status = 130
    gc.freeze()  # which spares a last, long collection at the exit
    sys.exit(status)


def _complain(message: str, status: int) -> int:
    from claude_cron.model.text import printable

    click.echo(f"claude-cron: {printable(message)}", err=True)
    return status
