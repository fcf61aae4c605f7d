"""`{{name}}` in a task's command or message. No value is ever read as code."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress

from claude_cron.model.events import CLOCK_VARIABLES
from claude_cron.model.variables import NAMES, WORDS, is_plain

_FREE_TEXT = *NAMES, "event", "file_paths?", "tool_name", "triggered_by", r"parent_[a-z_]+"
_TEMPLATE = re.compile(r"\{\{(" + "|".join([*WORDS, *_FREE_TEXT]) + r")\}\}")
_PRIORITIES = {"low": "info", "medium": "notice", "high": "warning"}
_QUOTED = r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'"""
_PIECE = re.compile(rf"{_QUOTED}|{_TEMPLATE.pattern}", re.DOTALL)
_COMMAND = re.compile(rf"(?:{_QUOTED}|[^;&\n])+", re.DOTALL)
_SHELL_LINE = re.compile(r"\A#!\S*/(?:env )?(?:ba)?sh\n")
# With any of these, quotes may not be what they seem, or what `echo` prints may be run.
_UNSAFE_SYNTAX = re.compile(r"[#`|]|<<|[$<>(]\(|\$['\[]|\$\{(?!\w+\})")


def our_script(script: str, names: Mapping[str, str]) -> tuple[str, list[str]]:
    """The translated script, and a message for each template that cannot be filled in safely.

    Plain words stay as templates, for each run to fill in. Free text becomes a shell variable, but
    only for `echo`: `ssh` or `sh -c` would run its value.
    """
    plain = {*WORDS, *(name for name, text in names.items() if is_plain(text))}

    def translate(command: re.Match[str]) -> str:
        is_echo = command[0].lstrip().startswith("echo ")
        return _with_variables(command[0], plain) if is_echo else command[0]

    if not _UNSAFE_SYNTAX.search(_SHELL_LINE.sub("", script)):
        script = _COMMAND.sub(translate, script)
    return script, [
        f'{{{{{name}}}}} in the command: its text could run as code; use "${_variable(name)}"'
        for name in dict.fromkeys(_TEMPLATE.findall(script))
        if name not in plain
    ]


def our_notice(message: str, urgency: str) -> str:
    """A command that writes to the system log, where claudecron wrote to its standard error."""
    command = f"logger -t claude-cron -p user.{_PRIORITIES[urgency]} -- {shlex.quote(message)}"
    return _with_variables(command, set())


def read_notice(command: str) -> dict[str, str] | None:
    """The arguments for which `our_notice` gives this command."""
    text = re.sub(r"""'"\$\{(?:RUN_)?(\w+)\}"'""", lambda m: f"{{{{{m[1].lower()}}}}}", command)
    with suppress(ValueError):
        for urgency in _PRIORITIES:
            if our_notice(message := shlex.split(text)[-1], urgency) == command:
                return {"message": message, "urgency": urgency}
    return None


def _with_variables(command: str, spared: set[str]) -> str:
    def translate(piece: re.Match[str]) -> str:
        form = {"'": "'\"${%s}\"'", '"': "${%s}"}.get(piece[0][0], '"${%s}"')
        return _TEMPLATE.sub(lambda t: t[0] if t[1] in spared else form % _variable(t[1]), piece[0])

    return _PIECE.sub(translate, command)


def _variable(name: str) -> str:
    return ("RUN_" if name in (*CLOCK_VARIABLES, "status") else "") + name.upper()
