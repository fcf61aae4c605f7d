"""`desktop skill`, `install` and `uninstall`."""

import json
import os
import re
import shlex
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from claude_cron.cli.common import Value, base_option, say
from claude_cron.cli.desktop.common import Selection, with_selection
from claude_cron.desktop import locations, windows
from claude_cron.desktop.files import replace
from claude_cron.desktop.machine import this_machine
from claude_cron.model import front_matter, parsers
from claude_cron.model.errors import UserError
from claude_cron.store.job_files import JobFiles

ON_WINDOWS = sys.platform == "win32"
_DESKTOP = "-P", "-m", "claude_cron", "desktop"
_APPLY = *_DESKTOP, "apply", "--wait"
# The daemon may be started without them.
_SETTINGS = (
    *("CDA_SELF_PROTECT_PREFIX", "CLAUDE_CONFIG_DIR", "COMPUTERNAME"),
    *("XDG_CONFIG_HOME", "XDG_CACHE_HOME"),
)

_name_option = click.option(
    "--name", default="desktop-apply", help="The job or scheduled task. Default: desktop-apply."
)
_print_option = click.option("--print", "only_print", is_flag=True, help="Show it instead.")


@click.command()
@_print_option
@click.option("--force", is_flag=True, help="Replace a copy that differs.")
@with_selection
def skill(selection: Selection, only_print: bool, force: bool) -> None:
    """Install a skill for maintenance tasks."""
    template = files("claude_cron.desktop").joinpath("skill.md").read_text("utf-8")
    flags = (subprocess.list2cmdline if ON_WINDOWS else shlex.join)(selection.flags())
    text = Template(template).substitute(
        care=selection.queue.folder,
        flags=flags,
        address=json.dumps(this_machine().address).strip("{}"),
    )
    if only_print:
        say(text.rstrip())
        return
    # Cowork sees only granted folders, and the care folder may be synced between machines.
    guide = selection.queue.folder / "GUIDE-{}.md".format(re.sub(r"\W", "-", this_machine().name))
    paths = [locations.claude_config() / "skills/desktop-task-care/SKILL.md", guide]
    for path in paths:
        if not force and path.exists() and path.read_bytes() != text.encode():
            raise UserError(f"{path} differs from this version; --force replaces it")
    for path in paths:
        replace(path, text.encode())
        say(f"Wrote {path}")
    say(f'A maintenance task\'s prompt can now be: "Follow {guide} in the role task-care."')


@click.command()
@click.option(
    "--every",
    type=Value(parsers.INTERVAL),
    default="1m",
    help="How often to look at the queue. Default: 1m.",
)
@_name_option
@_print_option
@base_option
@with_selection
def install(selection: Selection, every: float, name: str, only_print: bool, base: Path) -> None:
    """Apply the queue in the background.

    Whenever the app quits: by a job of our daemon, or on Windows by a task without a window.
    """
    selection.registries()  # any choice has to be made now
    if (state := selection.app_state()).is_remote:
        raise UserError(f"{state}; install on the system where the app runs")
    apply = [*_APPLY, *selection.flags()]
    if ON_WINDOWS:
        definition = windows.task_definition(apply, every)
        if only_print:
            return say(definition.rstrip())
        _require_ours(name, windows.registered(name))
        windows.register(name, definition)
        return say(f"Registered the scheduled task {name}.")
    fields = {
        "description": "Applies queued changes to Claude Desktop's tasks",
        "type": "shell",
        "every": f"{every:.10g}s",
        "from_end": True,  # a run lasts until the app quits
        "enabled_if": shlex.join(
            [sys.executable, *_DESKTOP, "status", "--has-work", *selection.flags()]
        ),
        "env": {key: os.environ[key] for key in _SETTINGS if key in os.environ} or None,
    }
    script = f"exec {shlex.join([sys.executable, *apply])}"
    if only_print:
        return say(front_matter.write(fields, script).rstrip())
    if file := JobFiles(base).read(name):
        _require_ours(name, file.path.read_text("utf-8", "replace"))
        raise UserError(
            f"the job {name} exists; `claude-cron desktop uninstall` it, or give --name"
        )
    say(f"Wrote {JobFiles(base).create(name, fields, script).path}")
    return say("It needs the daemon: `claude-cron start`, or `claude-cron service install`.")


@click.command()
@_name_option
@base_option
@with_selection
def uninstall(selection: Selection, name: str, base: Path) -> None:
    """Stop applying the queue in the background."""
    if ON_WINDOWS:
        _require_ours(name, windows.registered(name))
        windows.unregister(name)
        say(f"Removed {name}")
    else:
        from claude_cron.cli.jobs import remove_job  # it needs POSIX

        _require_ours(name, JobFiles(base).get(name).path.read_text("utf-8", "replace"))
        remove_job(name, base)
    say(f"The queue in {selection.queue.folder} is kept.")


def _require_ours(name: str, definition: str | None) -> None:
    if definition is not None and " ".join(_APPLY) not in definition:
        raise UserError(
            f"{name} is not from `desktop install`, so it was left; give another --name"
        )
