"""What we know of Claude Code's tools: which only read, and how a call to one is described."""

import re
from typing import Any, NamedTuple

from claude_cron.model.text import one_line

OWN_SERVER = "ccron"  # so that prompts written for ccron still name the right tools
EDITORS = "Edit", "Write", "MultiEdit", "NotebookEdit"
READERS = "Read", "Glob", "Grep"
SCHEDULERS = "ScheduleWakeup", "CronCreate"

_DETAIL_KEYS = "command", "file_path", "url", "pattern", "query", "description", "prompt"
_READING_COMMAND = re.compile(
    r"(cat|cd|cut|date|diff|du|echo|file|grep|head|jq|ls|printf|pwd|rg|sleep|sort|stat|tail|test"
    r"|tr|tree|true|uniq|wc|which|find(?!.* -(delete|exec))|sed(?!.* -\w*i)"
    r"|git (blame|diff|grep|log|ls-files|rev-parse|show|status))(\s|$)"
)
_READING_MCP_TOOL = re.compile(r"(^|[_-])(describe|fetch|find|get|list|read|search|view)(?![a-z])")
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_SHELL_TOKEN = re.compile(
    rf"(?P<separator>&&|\|\||[;|\n])|\d?>&\d|(?:\d|&)?>>?\s*(?P<target>(?:{_QUOTED}|[^\s;|&])+)"
    rf"|(?P<text>{_QUOTED}|.)",
    re.DOTALL,
)


class ShellLine(NamedTuple):
    commands: list[str]  # as Claude Code matches them with rules: one by one, without redirections
    written: list[str]  # the files that output is redirected to


def detail(given: dict[str, Any]) -> str:
    """What a tool was asked to do, in a line."""
    return one_line(str(next((given[key] for key in _DETAIL_KEYS if key in given), "")))


def path_of(given: dict[str, Any]) -> str:
    return str(given.get("file_path") or given.get("notebook_path") or given.get("path") or "")


def is_ours(tool: str) -> bool:
    return tool.startswith(f"mcp__{OWN_SERVER}__")


def does_more_than_read(tool: str, given: dict[str, Any]) -> bool:
    """Commands and MCP tools do, unless they are known or named as ones that read."""
    if tool == "Bash":
        line = split_shell(str(given.get("command", "")))
        return bool(line.written) or not all(map(_READING_COMMAND.match, line.commands))
    if tool.startswith("mcp__"):
        return not is_ours(tool) and not _READING_MCP_TOOL.search(tool.rpartition("__")[2])
    return tool in EDITORS


def split_shell(line: str) -> ShellLine:
    commands: list[list[str]] = [[]]
    written = []
    for token in _SHELL_TOKEN.finditer(line):
        if token["separator"]:
            commands.append([])
        elif token["text"]:
            commands[-1].append(token["text"])
        elif token["target"] and token["target"] != "/dev/null":
            written.append(token["target"].strip("'\""))
    return ShellLine([text for each in commands if (text := "".join(each).strip())], written)
