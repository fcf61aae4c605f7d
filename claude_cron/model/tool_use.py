"""Statistics on tool calls, for `report` and the MCP server."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from claude_cron.model.run import CallResult, ToolCall

CallInRun = tuple[ToolCall, int | None]  # a call, and the id of its run


class ToolUse:
    """What the calls to one tool add up to."""

    def __init__(self, name: str, calls: list[CallInRun]) -> None:
        durations = [call.duration_s for call, _ in calls if call.duration_s is not None]
        starts = [call.started_at for call, _ in calls]
        self.name, self.calls = name, len(calls)
        self.results: Counter[CallResult] = Counter(call.result for call, _ in calls)
        self.timed_calls, self.duration_s = len(durations), sum(durations)
        self.first_at, self.last_at = min(starts), max(starts)
        self.slowest, self.slowest_run = max(calls, key=lambda each: each[0].duration_s or 0)


def tool_statistics(calls: Iterable[CallInRun]) -> list[ToolUse]:
    """One entry for each tool, the most used first."""
    by_tool = defaultdict(list)
    for each in calls:
        by_tool[each[0].name].append(each)
    return sorted((ToolUse(*each) for each in by_tool.items()), key=lambda tool: -tool.calls)
