"""Checks of Claude Code's release, sign-in and MCP servers. None of them reaches a model."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from claude_cron.claude.program import version_numbers
from claude_cron.claude.trust import read_state
from claude_cron.model.errors import UserError
from claude_cron.model.text import one_line
from claude_cron.system.command import CommandResult, Shell

TIMEOUT = 30
OLDEST_TESTED = "2.1.150"


def release(claude: str, shell: Shell) -> str:
    ended = _ask(shell, claude, "--version")
    if ended.status == 0 and (number := re.search(r"\d+\.\d+\.\d+", ended.output)):
        return number[0]
    raise UserError(f"`{claude} --version` names no release ({ended}); reinstall Claude Code")


def is_older_than_tested(number: str) -> bool:
    return version_numbers(number) < version_numbers(OLDEST_TESTED)


def other_payer(claude: str, shell: Shell) -> str | None:
    """Who pays by `claude auth status`, or None for the user's plan. Raises if signed out."""
    ended, account = _ask(shell, claude, "auth", "status"), {}
    with suppress(ValueError, TypeError):
        account = dict(json.loads(ended.output))
    if "loggedIn" not in account:
        raise UserError(f"`{claude} auth status` gives no answer ({ended}); run it to see why")
    if not account["loggedIn"]:
        raise UserError("Claude Code is not signed in; run `claude auth login`")
    if source := account.get("apiKeySource"):
        return f"the API key from {source} pays, not your plan"
    provider = account.get("apiProvider", "firstParty")
    return None if provider == "firstParty" else f"your {provider} account pays"


def mcp_servers(claude: str, shell: Shell) -> dict[str, str]:
    """The name of each server in use, with what is wrong with it. This starts each briefly."""
    ended = _ask(shell, claude, "mcp", "list", timeout=2 * TIMEOUT)
    if ended.status is None:
        raise UserError(f"`{claude} mcp list` gives no answer ({ended}); run it to see why")
    lines = re.findall(r"(?m)^(.+?): .* - ([^\w\s]) (.*)$", ended.output)
    return {
        name: "" if mark in "✓✔" else one_line(status)
        for name, mark, status in lines
        if not re.match("Disabled|Pending approval|Rejected", status)
    }


def first_question(env: Mapping[str, str]) -> str | None:
    """What the TUI would stop to ask in any folder, and how to settle it."""
    state = read_state(env)
    if not state.get("hasCompletedOnboarding"):
        return "Claude Code has not been set up; run `claude` once and finish its onboarding"
    # Whether it is this key that was approved, only a look at the key could tell.
    if env.get("ANTHROPIC_API_KEY") and not state.get("customApiKeyResponses", {}).get("approved"):
        remedies = "run `claude` once and approve it, or unset the variable"
        return f"the key in ANTHROPIC_API_KEY has not been approved; {remedies}"
    return None


def _ask(shell: Shell, *command: str, timeout: float = TIMEOUT) -> CommandResult:
    output = bytearray()
    try:
        status = shell.stream(command, output.extend, lambda _: None, timeout=timeout)
    except OSError as error:
        problem = f"{command[0]} cannot be started ({error.strerror})"
        raise UserError(f"{problem}; reinstall Claude Code") from None
    return CommandResult(status, output.decode(errors="replace"))
