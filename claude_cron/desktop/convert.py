"""Converting a Desktop task into a job's fields and body."""

from typing import NamedTuple

from claude_cron.desktop import prompt
from claude_cron.desktop.files import Json, local_time, text_of
from claude_cron.desktop.registry import Registry, folders_of
from claude_cron.desktop.request import BYPASS


class Conversion(NamedTuple):
    fields: Json
    body: str
    notes: list[str]  # where the job differs from the task


def as_job(registry: Registry, task: Json) -> Conversion:
    """Raises ValueError if the task has no prompt."""
    path = registry.prompt_of(task)
    header, body = prompt.read(path)
    if not body:
        raise ValueError(f"{path} holds no prompt")
    workdir, *others = folders_of(task) or [str(path.parent)]
    once = None if task.get("cronExpression") else local_time(task.get("fireAt"))
    fields = {
        "description": header.get("description") or text_of(task, "displayName"),
        "schedule": task.get("cronExpression"),
        "at": once and once.astimezone().isoformat(timespec="seconds"),
        "workdir": workdir,
        "model": task.get("model") or header.get("model"),
        "permission_mode": task.get("permissionMode"),
        "allowed_tools": _approved_tools(task),
        "claude_args": [f"--add-dir={folder}" for folder in others],
    }
    notes = []
    if fields["permission_mode"] == BYPASS:
        del fields["permission_mode"]
        notes.append(f"{BYPASS} was left out; add `permission_mode` if you want it here too")
    if "!`" in body:
        body = body.replace("!`", "! `")
        notes.append("a space was put into each !` of the prompt, where a job would run a command")
    if task.get("useWorktree"):
        fields["worktree"] = True
        notes.append("its runs share one worktree, whose work `claude-cron review` shows")
    if "schedule" in header and not fields["schedule"]:
        notes.append("the `schedule` in its SKILL.md was left out, as the app ignores it")
    given = {name: value for name, value in fields.items() if value}
    return Conversion(given | {"enabled": False}, body, notes)


def _approved_tools(task: Json) -> list[str]:
    """The tools approved by name alone. An approval with more keys may cover less than the tool."""
    approvals = task.get("approvedPermissions")
    return [
        name
        for approval in (approvals if isinstance(approvals, list) else [])
        if (name := text_of(approval, "toolName")) and len(approval) == 1
    ]
