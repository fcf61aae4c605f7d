"""Who pays for a job's runs, from the names of variables and settings. No credential is used."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from claude_cron.claude.settings_files import SettingsFiles, section
from claude_cron.claude.trust import read_state
from claude_cron.core.errors import UserError
from claude_cron.core.job import PAYERS, Job


def other_payer(env: Mapping[str, str], files: SettingsFiles) -> str | None:
    """Who pays, if anything overrides the account that Claude Code is signed in to."""
    settings = files.merged
    stated = section(settings, "env")
    for name, words in PAYERS.items():
        if str(stated.get(name, env.get(name, ""))) not in ("", "0"):
            return f"{words} (set in Claude Code's settings)" if name in stated else words
    if settings.get("apiKeyHelper"):
        return "the key from `apiKeyHelper` pays, not your plan"
    return None


def usual_payer(env: Mapping[str, str]) -> str | None:
    """The same for a job that has no settings or variables of its own."""
    return other_payer(env, SettingsFiles(Job(prompt="", workdir=str(Path.home())), "", env))


def has_own_payer(job: Job, env: Mapping[str, str]) -> bool:
    """Whether its folder's settings, or its `--settings`, have another account pay than usual."""
    with suppress(UserError):
        return other_payer(env, SettingsFiles.of(job, env)) != usual_payer(env)
    return False


def may_be_the_plan(env: Mapping[str, str], files: SettingsFiles) -> bool:
    """The TUI ignores an API key that the user has once rejected, and we cannot tell which."""
    if other_payer(env, files) is None:
        return True
    answers = section(read_state(env), "customApiKeyResponses")
    return bool(env.get("ANTHROPIC_API_KEY") and answers.get("rejected"))
