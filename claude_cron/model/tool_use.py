"""Statistics on tool calls, for `report` and the MCP server."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from claude_cron.model.run import CallResult, ToolCall

# A run's id and its calls. Each is a ToolCall or its stored form, which is far quicker to read.
CallsOfRun = tuple[int | None, Iterable[Sequence[Any]]]


class ToolUse:
    """What the calls to one tool add up to."""

    def __init__(self, name: str) -> None:
        self.name, self.calls, self.timed_calls, self.duration_s = name, 0, 0, 0.0
        self.results: dict[CallResult, int] = defaultdict(int)
        self.first_at, self.last_at = math.inf, -math.inf
        self.slowest = ToolCall(name, "", 0, -1)
        self.slowest_run: int | None = None


def tool_statistics(
    runs: Iterable[CallsOfRun], since: float = -math.inf, until: float = math.inf
) -> list[ToolUse]:
    """One entry for each tool, the most used first."""
    tools: dict[str, ToolUse] = {}
    for run_id, calls in runs:
        for name, detail, at, duration, result in calls:
            if not since <= at <= until:
                continue
            use = tools.get(name) or tools.setdefault(name, ToolUse(name))
            use.calls += 1
            use.results[result] += 1
            if at < use.first_at:
                use.first_at = at
            if at > use.last_at:
                use.last_at = at
            if duration is not None:
                use.timed_calls += 1
                use.duration_s += duration
            if (duration or 0) > (use.slowest.duration_s or 0):
                use.slowest, use.slowest_run = ToolCall(name, detail, at, duration), run_id
    return sorted(tools.values(), key=lambda tool: -tool.calls)
