"""Fixing an imported task's relative paths, which claudecron resolves in its server's folder."""

import re
from shlex import quote

from claude_cron.mcp.claudecron import schema
from claude_cron.mcp.claudecron.gates import GIT_DIRTY
from claude_cron.mcp.claudecron.schema import Task
from claude_cron.mcp.claudecron.to_job import within


def anchor(task: Task, folder: str) -> list[str]:
    """Tie the task's paths and conditions to the folder. Returns extra `enabled_if` lines."""
    conditions = task.conditions
    enter = f"cd {quote(folder)} || exit; "
    if path := conditions.only_if_file_exists:
        conditions.only_if_file_exists = within(folder, path)
    if path := conditions.skip_if_file_exists:
        conditions.skip_if_file_exists = within(folder, path)
    for comparison in filter(None, [conditions.skip_if, conditions.only_if]):
        comparison.bash = enter + comparison.bash
    if isinstance(watch := task.trigger, schema.FileWatchTrigger):
        root = re.sub(r"[*?\[{\\]", r"\\\g<0>", folder)  # its name is no glob
        if isinstance(watch.path, str):
            watch.path = within(root, watch.path)
        else:
            watch.path = [within(root, path) for path in watch.path]
    for handler in *task.on_success, *task.on_failure:
        if isinstance(handler, schema.FileHandler):
            handler.path = within(folder, handler.path)
    gates = [enter + GIT_DIRTY] if conditions.only_if_git_dirty else []
    conditions.only_if_git_dirty = None
    return gates
