"""Gives the user's own hooks time to finish when we end a Claude Code process."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from claude_cron.claude.settings_files import Layer, section
from claude_cron.system.processes import EXIT_TIMEOUT
from claude_cron.system.reactor import Reactor

_LONGEST_SESSION_END = 60  # Claude Code gives those hooks no more, whatever they ask for
_VARIABLE = "CLAUDE_PROJECT_DIR"
_END_OF_COMMAND = "pwd -P >|"  # Claude Code adds this to each command that Claude runs
_TICKS = 0.03  # the system tells a process's age no more exactly
_ASYNC_TIMEOUT = 60  # unless a hook states a longer one


def exit_timeout(settings: Layer, env: Mapping[str, str]) -> float:
    """How long Claude Code may take to exit, since it runs the SessionEnd hooks first."""
    budget = min(max(_timeouts(settings, "SessionEnd"), default=0), _LONGEST_SESSION_END)
    stated = {**env, **section(settings, "env")}.get("CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS")
    with suppress(TypeError, ValueError):
        budget = max(budget, float(stated or 0) / 1000)
    return EXIT_TIMEOUT + budget


def may_have_async_hooks(settings: Layer) -> bool:
    return '"async' in json.dumps(settings.get("hooks")) or bool(settings.get("enabledPlugins"))


def await_async_hooks(reactor: Reactor, settings: Layer, leader: int, after: float) -> bool:
    """Wait for the hooks that began over `after` seconds after Claude Code, whose exit kills them.

    False if one has outlasted its timeout.
    """
    stated = [each for event in section(settings, "hooks") for each in _timeouts(settings, event)]
    timeout = max([_ASYNC_TIMEOUT, *stated])
    return reactor.wind_down(lambda: not _has_running_hook(leader, after), timeout, poll=0.05)


def _timeouts(settings: Layer, event: str) -> Iterator[float]:
    groups: Any = section(settings, "hooks").get(event)
    with suppress(AttributeError, TypeError, ValueError):  # that is for Claude Code to report
        for group in groups:
            yield from (float(hook.get("timeout", 0)) for hook in group.get("hooks", []))


def _has_running_hook(leader: int, after: float) -> bool:
    """Tell a hook from an MCP server by its own session, and from a command by a variable."""
    import psutil

    from claude_cron.system.process_info import UNREADABLE, environment_of

    with suppress(*UNREADABLE):
        claude = psutil.Process(leader)
        for process in claude.children(recursive=True):
            with suppress(*UNREADABLE):
                sessions = os.getsid(process.pid), os.getsid(process.ppid())
                if sessions != (process.pid, leader):
                    continue
                if env := environment_of(process):
                    is_hook = _VARIABLE in env
                else:  # macOS hides a shell's
                    is_hook = _END_OF_COMMAND not in " ".join(process.cmdline())
                if is_hook and process.create_time() - claude.create_time() > after - _TICKS:
                    return True
    return False
