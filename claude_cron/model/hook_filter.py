"""Matching events in the user's own Claude Code against a job's `hook`."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

HOOK_EVENTS = (
    *("SessionStart", "SessionEnd", "PreToolUse", "PostToolUse", "UserPromptSubmit"),
    *("Notification", "Stop", "SubagentStop", "PreCompact"),
)
# For each filter, the events that have its field.
FILTERED_EVENTS = {
    **dict.fromkeys(("tools", "matcher", "path"), ("PreToolUse", "PostToolUse")),
    "source": ("SessionStart",),
    "agents": ("SubagentStop", "PreToolUse", "PostToolUse"),
}


class HookFilter(NamedTuple):
    """Each filter that is set has to pass, and none passes on an event that lacks its field."""

    event: str
    tools: tuple[str, ...] = ()
    matcher: str = ""
    path: str = ""
    source: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    anywhere: bool = False  # whether files outside the job's workdir count too

    def matches(self, event: Mapping[str, str]) -> bool:
        return self.admits(event) and self.patterns_match(event, [event.get("file_path", "")])

    def admits(self, event: Mapping[str, str]) -> bool:
        """All that can be told without the patterns, which may take any time."""
        lists = {"tool_name": self.tools, "source": self.source, "subagent_name": self.agents}
        patterns = {"tool_name": self.matcher, "file_path": self.path}
        return (
            event["event"] == self.event
            and all(event.get(key) in names for key, names in lists.items() if names)
            and all(key in event for key, pattern in patterns.items() if pattern)
        )

    def patterns_match(self, event: Mapping[str, str], spellings: Iterable[str]) -> bool:
        """For an event that is admitted. Any one of the spellings of its file's path will do."""
        if self.matcher and not re.search(self.matcher, event["tool_name"]):
            return False
        return not self.path or any(re.search(self.path, each) for each in spellings)
