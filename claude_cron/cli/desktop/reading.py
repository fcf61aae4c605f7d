"""The `desktop` group, and its commands that change nothing."""

from datetime import datetime

import click

from claude_cron.cli.common import Value, json_option, say
from claude_cron.cli.desktop.changes import apply, create, rollback, set_
from claude_cron.cli.desktop.common import Selection, say_json, say_table, with_selection
from claude_cron.cli.desktop.setup import install, skill, uninstall
from claude_cron.desktop import checks, locations
from claude_cron.desktop.address import was_made_in
from claude_cron.desktop.files import Json, local_time, text_of
from claude_cron.desktop.machine import this_machine
from claude_cron.desktop.plan import describe_changes
from claude_cron.model import parsers
from claude_cron.model.text import count


@click.group(commands=[set_, create, apply, rollback, install, uninstall, skill])
def desktop() -> None:
    """Manage Claude Desktop's scheduled tasks.

    The app overwrites any edit made to its task list while it runs. So changes are queued at any
    time, and applied while it is closed.

    \b
      claude-cron desktop set kiln-report --cron "10 7 * * *"
      claude-cron desktop apply --wait
    """


@desktop.command()
@with_selection
def paths(selection: Selection) -> None:
    """Show where the tasks and the queue are."""
    rows = [] if selection.given else [("searched", root) for root in locations.data_roots()]
    for registry in selection.found:
        rows.append((f"{registry.store} registry", registry.path))
        rows.append((f"{registry.store} prompts", registry.prompts))
    queue = selection.queue
    rows += [(file.key, file.path) for file in (queue.pending, queue.applied, queue.rejected)]
    for what, path in [*rows, ("log", queue.log)]:
        say(f"{what:<17}{path}{'' if path.exists() else '  (not there)'}")


@desktop.command("list")
@json_option
@with_selection
def list_(selection: Selection, as_json: bool) -> None:
    """List the tasks of both stores."""
    tasks = [t | {"store": r.store} for r in selection.registries() for t in r.tasks().values()]
    if as_json:
        say_json(tasks)
    else:
        header = ["TASK", "STORE", "STATE", "SCHEDULE", "NEXT", "LAST RUN", "MODEL", "PERMISSIONS"]
        none = "No tasks. Those that Cowork keeps on Anthropic's servers cannot be seen from here."
        say_table(header, [_task_row(task) for task in tasks], none)


def _task_row(task: Json) -> list[object]:
    return [
        task["id"],
        task["store"],
        "enabled" if task.get("enabled") else "disabled",
        task.get("cronExpression") or ("once" if task.get("fireAt") else "by hand"),
        _minute(checks.next_start(task, datetime.now())),
        _minute(local_time(task.get("lastRunAt"))),
        task.get("model") or "-",
        task.get("permissionMode") or "-",
    ]


def _minute(when: datetime | None) -> str:
    return f"{when:%Y-%m-%d %H:%M}" if when else "-"


@desktop.command()
@json_option
@click.option("--has-work", is_flag=True, help="Only exit: 0 if `apply` has work to do, else 1.")
@with_selection
def status(selection: Selection, as_json: bool, has_work: bool) -> int:
    """Show the queue, and whether the app runs."""
    merger = selection.merger()
    if has_work:
        return 0 if merger.has_work() else 1
    app = selection.app_state()
    steps = merger.preview()
    rejected = selection.queue.rejected.objects()
    if as_json:
        pending = [{"request": s.request, "verdict": s.verdict, "why": s.why} for s in steps]
        say_json(
            {"app": app.status, **this_machine().address, "pending": pending, "rejected": rejected}
        )
        return 0
    say(f"{app}.")
    say(f"{count(len(steps), 'request')} queued{', which would:' if steps else '.'}")
    for step in steps:
        asked = local_time(text_of(step.request, "requestedAt"))
        say(f"  {step}" + (f"  (queued {_minute(asked)})" if asked else ""))
    if merger.is_unfinished():
        say("A merge was cut short. The next `claude-cron desktop apply` finishes it.")
    if rejected:
        hint = "see `claude-cron desktop history`"
        say(f"{count(len(rejected), 'request')} rejected so far; {hint}.")
    return 0


@desktop.command()
@click.argument("slug", required=False)
@click.option("-n", "limit", type=Value(parsers.COUNT), default="20", help="How many. Default: 20.")
@json_option
@with_selection
def history(selection: Selection, slug: str | None, limit: int, as_json: bool) -> None:
    """List applied and rejected requests."""
    entries = selection.queue.applied.objects() + selection.queue.rejected.objects()
    if selection.given or selection.store:
        entries = [e for e in entries if any(was_made_in(e, r) for r in selection.found)]
    entries = sorted((e for e in entries if slug in (None, e.get("taskId"))), key=_when)[-limit:]
    if as_json:
        say_json(entries)
    else:
        rows = [_history_row(entry) for entry in entries]
        say_table(["WHEN", "TASK", "BY", "WHAT"], rows, "Nothing has been applied or rejected.")


def _when(entry: Json) -> str:
    return text_of(entry, "appliedAt") or text_of(entry, "rejectedAt")


def _object_at(entry: Json, key: str) -> Json:
    return entry[key] if isinstance(entry.get(key), dict) else {}


def _history_row(entry: Json) -> list[str]:
    fields, before = _object_at(entry, "fields"), _object_at(entry, "previousValues")
    if because := text_of(entry, "rejectedBecause"):
        what = f"rejected: {because}"
    else:
        what = ("" if before else "created: ") + describe_changes(fields, before)
    reason = text_of(entry, "reason")
    return [
        _minute(local_time(_when(entry))),
        text_of(entry, "taskId"),
        text_of(entry, "requestedBy"),
        f"{what} ({reason})" if reason else what,
    ]


@desktop.command()
@json_option
@with_selection
def check(selection: Selection, as_json: bool) -> int:
    """Find broken, overdue and crowded tasks.

    Also prompts without a task, and requests that are stuck. Exits 1 if there is anything.
    """
    steps = selection.merger().preview()
    problems = list(checks.examine(selection.registries(), steps, datetime.now()))
    if as_json:
        say_json([problem._asdict() for problem in problems])
    else:
        say_table(["TASK", "PROBLEM", "DETAIL"], problems, "No problems found.")
    return 1 if problems else 0
