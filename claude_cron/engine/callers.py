"""The run that this process is part of, when a run calls `exec` or an MCP tool."""

import os

from claude_cron.model import lineage
from claude_cron.model.run import Run
from claude_cron.store.history import RunFilter
from claude_cron.store.store import Store


def calling_runs(store: Store) -> list[Run]:
    """That run, or nothing if a person is calling."""
    name = os.environ.get("CLAUDE_CRON_JOB")
    return list(store.history.latest(1, RunFilter(name), ran=True)) if name else []


def event_of_caller(store: Store) -> dict[str, str]:
    """The event for a run that this process asks for. It holds only the lineage."""
    ancestors = lineage.ancestors_through(calling_runs(store))
    return lineage.with_lineage({}, lineage.Lineage(ancestors))
