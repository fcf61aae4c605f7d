"""The user's `claude`: where it is, and the arguments and environment that it gets."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from claude_cron.claude.wording import QUIT_WORDS
from claude_cron.core.errors import ClaudeNotFoundError, UserError
from claude_cron.core.job import PAYERS, Job

_USUAL_FOLDERS = "~/.local/bin", "~/.claude/local"  # which cron's PATH lacks
# These tell a Claude Code that it is part of another's session, with no transcript of its own.
_OUTER_SESSION = re.compile(
    r"CLAUDECODE|CLAUDE_PID|CLAUDE_CODE_(CHILD_SESSION|ENTRYPOINT|SESSION_ID|SSE_PORT|MESSAGING_\w+)"
)


def find_claude(name: str, env: Mapping[str, str]) -> str:
    folders = [*os.get_exec_path(env), *map(os.path.expanduser, _USUAL_FOLDERS)]
    if path := shutil.which(os.path.expanduser(name), path=os.pathsep.join(folders)):
        return os.path.abspath(path)
    where = "is no executable file" if os.sep in name else f"is not in {', '.join(folders)}"
    raise ClaudeNotFoundError(f"{name} {where}; install Claude Code, or give --claude PATH")


def config_dir(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def environment(base: Mapping[str, str]) -> dict[str, str]:
    env = {name: value for name, value in base.items() if not _OUTER_SESSION.fullmatch(name)}
    if env.get("TERM", "") in ("", "dumb", "unknown"):
        env["TERM"] = "xterm-256color"
    return env | {"CLAUDE_CODE_DISABLE_FEEDBACK_SURVEY": "1"}


def payer(env: Mapping[str, str]) -> str | None:
    """Who pays, if the environment overrides the account that Claude Code is signed in to."""
    return PAYERS.get(_paying_variable(env))


def account(env: Mapping[str, str]) -> str:
    """What tells it from the usual one, short of reading a credential."""
    folder = config_dir(env)
    return f"{_paying_variable(env)} {folder if folder != config_dir({}) else ''}".strip()


def _paying_variable(env: Mapping[str, str]) -> str:
    return next((name for name in PAYERS if env.get(name, "") not in ("", "0")), "")


def has_flag(arguments: Sequence[str], *flags: str) -> bool:
    return any(argument.partition("=")[0] in flags for argument in arguments)


def names_conversation(job: Job) -> bool:
    return has_flag(job.claude_args, "-c", "--continue", "-r", "--resume", "--session-id")


def flags(job: Job) -> list[str]:
    """The job's options as flags. Each is one word, so that none can swallow the next."""
    mode = job.permission_mode
    mode_in_args = has_flag(job.claude_args, "--permission-mode", "--dangerously-skip-permissions")
    if job.allowed_tools and not mode and not mode_in_args:
        mode = "default"  # in auto mode, a list of allowed tools restricts nothing
    values = {
        "model": job.model,
        "permission-mode": "default" if mode == "manual" else mode,
        "allowedTools": ",".join(job.allowed_tools),
    }
    return [f"--{name}={value}" for name, value in values.items() if value]


def slash_command(prompt: str) -> str | None:
    match = re.match(r"/[\w:.-]+(?=\s|$)", prompt)
    return match[0] if match else None


def opening(prompt: str) -> tuple[list[str], str]:
    """A first prompt as arguments and standard input, which Claude Code joins with a newline.

    Standard input is exact, takes any size and is not shown by `ps`. But only an argument can
    start a slash command.
    """
    if not (command := slash_command(prompt)):
        return [], prompt
    if os.path.exists(command):  # it may be a sentence about that path, so keep its line whole
        command = prompt.partition("\n")[0]
    return ["--", command], prompt[len(command) + 1 :]


def check(job: Job) -> None:
    """Refuse what cannot work, before anything starts."""
    if job.prompt.strip() in QUIT_WORDS:
        raise UserError(f"Claude Code takes {job.prompt.strip()!r} as a request to quit; say more")
    if has_flag(job.claude_args, "-p", "--print", "--bg", "--background"):
        raise UserError(
            "--print and --bg leave no TUI to drive; leave them out, or use --driver print"
        )
