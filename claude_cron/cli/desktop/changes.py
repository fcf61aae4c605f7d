"""`desktop set`, `create`, `apply` and `rollback`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from claude_cron.cli.common import say
from claude_cron.cli.desktop.common import Selection, with_selection
from claude_cron.desktop import app, prompt
from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.merge import Merger, MergeResult
from claude_cron.desktop.plan import Step, describe_changes, widens_bypass
from claude_cron.desktop.queueing import Batch, queueing, rollback_of, withdraw
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request import BYPASS, REQUESTABLE_MODES, Operation, show, undone_by
from claude_cron.desktop.request_queue import markdown_report
from claude_cron.model.errors import UserError
from claude_cron.model.text import count

_bypass_option = click.option(
    "--allow-bypass",
    is_flag=True,
    help=f"Let requests raise tasks to {BYPASS}, or enable, retime or add folders to such tasks.",
)
_by_option = click.option("--by", metavar="NAME", default="claude-cron", help="Who asks.")


def _request_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.argument("slug"),
        click.option("--cron", help='Five fields in local time, such as "40 6 * * 1-5".'),
        click.option("--enabled", is_flag=True, help="Let it run."),
        click.option("--disabled", is_flag=True, help="Keep it from running."),
        click.option("--model", help="The model's ID."),
        click.option(
            "--folder",
            "folders",
            metavar="DIR",
            multiple=True,
            help="A folder it may use. Repeat it for more; together they replace the list.",
        ),
        click.option("--permission-mode", type=click.Choice(REQUESTABLE_MODES)),
        click.option("--jitter/--no-jitter", default=None, help="Let it start some minutes late."),
        click.option("--description", help="A new task's description."),
        click.option("--body-file", type=click.Path(path_type=Path), help="A new task's prompt."),
        click.option("--reason", help="Why, for the history."),
        _by_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command("set")
@_request_options
@with_selection
def set_(selection: Selection, slug: str, **options: Any) -> None:
    """Queue a change to a task."""
    if options["description"] or options["body_file"]:
        raise UserError("the queue never changes a prompt or description; edit the task's SKILL.md")
    draft = _draft(Operation.SET, slug, options)
    if not draft["fields"]:
        raise UserError("say what to change, such as --disabled or --cron; see --help")
    _enqueue(selection, selection.registry_of(slug) if selection.found else None, draft)


@click.command()
@_request_options
@with_selection
def create(selection: Selection, slug: str, **options: Any) -> None:
    """Queue a new task.

    It needs --cron, and --body-file unless its SKILL.md exists. It goes to Cowork if that is in
    use; for the Code tab, add --store code.
    """
    if not options["cron"]:
        raise UserError('a new task needs a schedule, such as --cron "40 6 * * 1-5"')
    draft = _draft(Operation.CREATE, slug, options) | {"description": options["description"]}
    if options["body_file"]:
        try:
            header, draft["skillBody"] = prompt.read(options["body_file"])
        except ValueError as error:
            raise UserError(f"--body-file {error}") from None
        draft["description"] = draft["description"] or header.get("description")
    _enqueue(selection, selection.registries()[0] if selection.found else None, draft)


def _draft(op: Operation, slug: str, options: Json) -> Json:
    if options["enabled"] and options["disabled"]:
        raise UserError("give --enabled or --disabled, not both")
    fields = {
        "cronExpression": options["cron"] and " ".join(options["cron"].split()),
        "enabled": False if options["disabled"] else options["enabled"] or None,
        "model": options["model"],
        "userSelectedFolders": [_full_path(folder) for folder in options["folders"]] or None,
        "permissionMode": options["permission_mode"],
        "disableJitter": None if options["jitter"] is None else not options["jitter"],
    }
    return {
        "op": op,
        "taskId": slug,
        "fields": {name: value for name, value in fields.items() if value is not None},
        "reason": options["reason"],
        "requestedBy": options["by"],
    }


def _full_path(folder: str) -> str:
    return folder and os.path.abspath(os.path.expanduser(folder))


def _enqueue(selection: Selection, registry: Registry | None, draft: Json) -> None:
    with queueing(selection.queue, registry) as batch:
        batch.add({"store": selection.store} | draft)
    _say_queued(batch, f"{draft['op']} {draft['taskId']}: {describe_changes(draft['fields'])}")
    if not registry:
        say("No registry was found, so the request could not be tried on it.")
    task = registry.tasks().get(draft["taskId"], {}) if registry else {}
    consent = " --allow-bypass" if widens_bypass(task, draft["fields"]) else ""
    say(f"`claude-cron desktop apply --wait{consent}` applies it once the app is closed.")


def _say_queued(batch: Batch, what: str) -> None:
    say(f"{'Queued' if batch.new else 'Already queued'}: {what}")


@click.command()
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--wait", is_flag=True, help="If the app is running, apply as soon as it quits.")
@_bypass_option
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write what happened to this file, in Markdown.",
)
@click.option(
    "--ignore-app-state",
    is_flag=True,
    help="Do not look for the app: for a copy, or a registry on another system.",
)
@with_selection
def apply(
    selection: Selection,
    dry_run: bool,
    wait: bool,
    allow_bypass: bool,
    report: Path | None,
    ignore_app_state: bool,
) -> None:
    """Apply the queue, if the app is closed."""
    if ignore_app_state and not selection.given:
        raise UserError("--ignore-app-state needs the file to be named, with --registry")
    merger = selection.merger(allow_bypass)
    if ignore_app_state:
        merger = merger._replace(app_state=lambda: app.CLOSED)
    if dry_run or not merger.has_work():
        steps = merger.preview()
        summary = "Nothing to apply."
        if dry_run:
            summary = f"Dry run: nothing was changed. {merger.app_state()}."
    else:
        result = _apply_once_closed(merger) if wait else merger.apply()
        steps, summary = result.steps, _summary(result)
    for line in [*steps, summary]:
        say(str(line))
    if report:
        report.write_bytes(markdown_report(steps, summary).encode())


def _apply_once_closed(merger: Merger) -> MergeResult:
    result = merger.apply()
    if result.app.is_worth_waiting_for:
        hint = "closing its window may leave it in the tray"
        say(f"{result.app}. Waiting for it to quit; {hint}.", err=True)
    done: list[Step] = []
    while result.app.is_worth_waiting_for:
        done += [step for step in result.steps if step.dequeues]
        app.wait_for_change(result.app)
        result = merger.apply()
    return result._replace(steps=done + result.steps)


def _summary(result: MergeResult) -> str:
    applied = sum(step.writes for step in result.steps)
    if result.app.is_closed:
        rejected = sum(step.is_rejected for step in result.steps)
        queued = sum(not step.dequeues for step in result.steps)
        return f"Applied {count(applied, 'request')}; {rejected} rejected, {queued} still queued."
    if result.unconfirmed:
        effect = "a merge is unconfirmed and its requests stay queued"
    else:
        effect = f"nothing {'more ' if applied else ''}was changed and the queue is kept"
    if result.app.is_remote:
        advice = (
            "Run `claude-cron desktop apply` on the system where the app runs; "
            "or quit the app, and run it here with --ignore-app-state and --registry."
        )
    else:
        advice = "Run `claude-cron desktop apply --wait` and quit the app."
    return f"{result.app}, so {effect}. {advice}"


@click.command()
@click.argument("slug")
@_bypass_option
@_by_option
@with_selection
def rollback(selection: Selection, slug: str, allow_bypass: bool, by: str) -> int:
    """Undo a task's latest change. Again, the one before.

    A change that is still queued is withdrawn. For one that was applied, the rollback is queued
    like any request, and applied at once if the app is closed.
    """
    if request := withdraw(slug, selection.registries(), selection.queue):
        say(f"Withdrew the queued request for {slug}: {show(request.get('fields'))}")
        return 0
    registry = selection.registry_of(slug)
    with queueing(selection.queue, registry) as batch:
        draft = rollback_of(slug, registry, selection.queue)
        batch.add(draft | {"requestedBy": by})
    _say_queued(batch, f"{draft['reason']}: {describe_changes(draft['fields'])}")

    def is_rollback(raw: Any) -> bool:  # earlier rollbacks of the task have to apply first
        return text_of(raw, "taskId") == slug and bool(undone_by(raw))

    merger = Merger([registry], selection.queue, selection.app_state, allow_bypass)
    result = merger.apply(is_rollback)
    for line in [*result.steps, _summary(result)]:
        say(str(line))
    return int(any(step.is_rejected for step in result.steps))
