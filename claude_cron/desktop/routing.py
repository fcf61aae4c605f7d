"""Which registry each request goes to. Choosing fewer registries must not redirect a request."""

from typing import Any

from claude_cron.desktop.address import why_elsewhere
from claude_cron.desktop.files import text_of
from claude_cron.desktop.registry import Registry
from claude_cron.model.errors import UserError


def route(requests: list[Any], registries: list[Registry]) -> list[Registry | None]:
    """For each, the first registry that it may be for and that has its task, or else the first."""
    names = {registry: _task_names(registry) for registry in registries}
    homes = []
    for raw in requests:
        task, creates = text_of(raw, "taskId"), text_of(raw, "op") == "create"
        possible = [registry for registry in registries if not why_elsewhere(raw, registry)]
        having = [r for r in possible if (known := names[r]) is None or task in known]
        home = next(iter(possible if creates else having or possible), None)
        if creates and home and (known := names[home]) is not None:
            known.add(task)
        homes.append(home)
    return homes


def _task_names(registry: Registry) -> set[str] | None:
    """None if it cannot be read, and so may have any task."""
    try:
        return set(registry.tasks())
    except (UserError, OSError):
        return None
