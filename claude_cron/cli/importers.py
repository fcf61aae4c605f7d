"""`import`: other schedulers' tasks, as paused job files."""

import sys
from itertools import groupby
from pathlib import Path

import click

from claude_cron.cli.common import base_option, say
from claude_cron.cli.desktop.common import Selection, with_selection
from claude_cron.desktop.convert import as_job
from claude_cron.desktop.files import Json
from claude_cron.desktop.queueing import queueing
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request import Operation
from claude_cron.model.errors import UserError
from claude_cron.model.text import count, one_line
from claude_cron.store.job_files import JobFiles

_DISABLING = {"fields": {"enabled": False}, "reason": "imported", "requestedBy": "claude-cron"}


@click.group("import")
def import_() -> None:
    """Turn another scheduler's tasks into paused jobs."""


@import_.command("desktop")
@click.argument("slugs", metavar="[SLUG]...", nargs=-1)
@click.option(
    "--disable-originals/--keep-originals",
    "disable",
    default=None,
    help="Whether to queue the disabling of the tasks in the app. Default: ask.",
)
@base_option
@with_selection
def from_desktop(
    selection: Selection, slugs: tuple[str, ...], disable: bool | None, base: Path
) -> int:
    """Import Claude Desktop's tasks: those named, or all."""
    tasks = [(r, task) for r in selection.registries() for task in r.tasks().values()]
    if unknown := set(slugs) - {task["id"] for _, task in tasks}:
        raise UserError(f"there is no task {min(unknown)}; see `claude-cron desktop list`")
    chosen = [(registry, task) for registry, task in tasks if not slugs or task["id"] in slugs]
    first_store = {task["id"]: registry.store for registry, task in reversed(tasks)}
    imported = []
    for registry, task in chosen:
        name = task["id"]
        if first_store[name] != registry.store:
            name += f"-{registry.store}"
        try:
            _write_job(JobFiles(base), name, registry, task)
            imported.append((registry, task))
        except (UserError, ValueError) as error:
            say(one_line(f"Could not import {task['id']}: {error}", 1000), err=True)
    say(f"Imported {len(imported)} of {count(len(chosen), 'task')}.")
    if imported:
        say("A new job is paused: read it, then `claude-cron unpause` it.")
    _offer_to_disable(selection, [each for each in imported if each[1].get("enabled")], disable)
    return int(len(imported) < len(chosen))


@import_.command("claudecron")
@click.argument("database", metavar="[DB]", default="~/.claude/claudecron/tasks.db")
@click.option("--dry-run", is_flag=True, help="Only show the job files.")
@base_option
def from_claudecron(database: str, dry_run: bool, base: Path) -> int:
    """Import claudecron's tasks.db, by default the one in ~/.claude/claudecron.

    Tasks that name no folder get the present one.
    """
    from claude_cron.mcp.claudecron.importer import import_tasks

    return import_tasks(Path(database).expanduser(), JobFiles(base), dry_run, say)


def _write_job(files: JobFiles, name: str, registry: Registry, task: Json) -> None:
    fields, body, notes = as_job(registry, task)
    if (file := files.read(name)) and file.job and file.job.prompt == body:
        say(f"Kept {file.path}, which was imported before")
        return
    say(f"Wrote {files.create(name, fields, body).path}")
    for note in notes:
        say(f"  Note: {note}")


def _offer_to_disable(
    selection: Selection, tasks: list[tuple[Registry, Json]], disable: bool | None
) -> None:
    if not tasks:
        return
    if disable is None and sys.stdin.isatty():
        disable = click.confirm(f"Queue the disabling of {count(len(tasks), 'original')}?")
    if not disable:
        say("The app still runs them too. To end that, import again with --disable-originals.")
        return
    queued = 0
    for registry, pairs in groupby(tasks, key=lambda pair: pair[0]):
        with queueing(selection.queue, registry) as batch:
            for _, task in pairs:
                try:
                    batch.add({"op": Operation.SET, "taskId": task["id"]} | _DISABLING)
                    queued += 1
                except UserError as error:
                    say(f"Not queued: {error}", err=True)
    say(f"Queued the disabling of {count(queued, 'task')}.")
    say("`claude-cron desktop apply --wait` applies the queue once the app is closed.")
