"""Finds the user's `claude` program, and builds its arguments and environment."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from claude_cron.claude.command_sessions import noting_sessions
from claude_cron.model.errors import ClaudeNotFoundError, UserError
from claude_cron.model.job import Job

_USUAL_FOLDERS = "~/.local/bin", "~/.claude/local"  # which cron's PATH lacks
# These tell a Claude Code that it is part of another's session, with no transcript of its own.
_OUTER_SESSION = re.compile(
    r"CLAUDECODE|CLAUDE_PID|CLAUDE_CODE_(CHILD_SESSION|ENTRYPOINT|SESSION_ID|SSE_PORT|MESSAGING_\w+)"
)
_QUIT_WORDS = {"exit", "quit", ":q", ":q!", ":wq", ":wq!", "/exit", "/quit"}
_ONLY_FOR_PRINT = (
    "--max-budget-usd",
    "--max-turns",
    "--json-schema",
    "--input-format",
    "--output-format",
    "--no-session-persistence",
    "--permission-prompt-tool",
)
# Each of these dialogs would stand in the way of the next run.
_NO_NOTICES = {"CLAUDE_CODE_DISABLE_FEEDBACK_SURVEY": "1", "DISABLE_COST_WARNINGS": "1"}


def find_claude(name: str, env: Mapping[str, str]) -> str:
    folders = [*os.get_exec_path(env), *map(os.path.expanduser, _USUAL_FOLDERS)]
    if path := shutil.which(os.path.expanduser(name), path=os.pathsep.join(folders)):
        return os.path.abspath(path)
    where = "is no executable file" if os.sep in name else f"is not in {', '.join(folders)}"
    raise ClaudeNotFoundError(f"{name} {where}; install Claude Code, or give --claude PATH")


def version_numbers(release: str) -> tuple[int, ...]:
    """A release such as 2.1.150, in a form that can be compared."""
    return tuple(map(int, re.findall(r"\d+", release)[:3]))


def config_dir(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def environment(
    base: Mapping[str, str], may_loop: bool = False, use_credits: bool = False
) -> dict[str, str]:
    env = {name: value for name, value in base.items() if not _OUTER_SESSION.fullmatch(name)}
    if env.get("TERM", "") in ("", "dumb", "unknown"):
        env["TERM"] = "xterm-256color"
    if not may_loop:  # then neither the model's wake-ups nor the folder's own tasks can fire
        env["CLAUDE_CODE_DISABLE_CRON"] = "1"
    if not use_credits:  # nothing else pays for it on a plan
        env["CLAUDE_CODE_DISABLE_FAST_MODE"] = "1"
    return _NO_NOTICES | env | noting_sessions(env)


def has_flag(arguments: Sequence[str], *flags: str) -> bool:
    return any(argument.partition("=")[0] in flags for argument in arguments)


def split_flag(arguments: Sequence[str], flag: str) -> tuple[list[str], list[str]]:
    """The arguments without a flag that takes a value, and the values that it was given."""
    others, values = [], []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name == flag:
            values.append(value if equals else next(remaining, ""))
        else:
            others.append(argument)
    return others, values


def names_conversation(job: Job) -> bool:
    return has_flag(job.claude_args, "-c", "--continue", "-r", "--resume", "--session-id")


def states_mode(job: Job) -> bool:
    """Whether the job itself says which permissions its runs have."""
    return bool(job.permission_mode or job.allowed_tools) or _has_mode_in_args(job)


def _has_mode_in_args(job: Job) -> bool:
    return has_flag(job.claude_args, "--permission-mode", "--dangerously-skip-permissions")


def flags(job: Job, usual_mode: str | None = None) -> list[str]:
    """The job's options as flags. Each is one word, so that none can swallow the next.

    `usual_mode` is for a job that names no permission mode.
    """
    mode = job.permission_mode
    if not mode and not _has_mode_in_args(job):
        # In auto mode, a list of allowed tools restricts nothing.
        mode = "default" if job.allowed_tools else usual_mode
    values = {
        "model": job.model,
        "permission-mode": "default" if mode == "manual" else mode,
        "allowedTools": ",".join(job.allowed_tools),
    }
    return [f"--{name}={value}" for name, value in values.items() if value]


def check(job: Job) -> None:
    """Refuse what cannot work in the TUI, before anything starts."""
    if job.prompt.strip() in _QUIT_WORDS:
        raise UserError(f"Claude Code takes {job.prompt.strip()!r} as a request to quit; say more")
    use_print = "--driver print" if job.is_loop else "`driver: print`"
    if has_flag(job.claude_args, "-p", "--print", "--bg", "--background"):
        raise UserError(
            f"--print and --bg leave no TUI to drive; leave them out, or use {use_print}"
        )
    for flag in _ONLY_FOR_PRINT:
        if has_flag(job.claude_args, flag):
            raise UserError(f"the TUI would ignore {flag}; leave it out, or use {use_print}")
