"""Who pays for a job's runs, from the names of variables and settings. No credential is used."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from claude_cron.claude.program import config_dir
from claude_cron.claude.settings_files import SettingsFiles, section
from claude_cron.claude.trust import read_state
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job

PAYERS = {
    "CLAUDE_CODE_USE_BEDROCK": "your Amazon Bedrock account pays",
    "CLAUDE_CODE_USE_VERTEX": "your Google Cloud account pays",
    "CLAUDE_CODE_USE_FOUNDRY": "your Microsoft Foundry account pays",
    "ANTHROPIC_AUTH_TOKEN": "the token in ANTHROPIC_AUTH_TOKEN pays, not your plan",
    "ANTHROPIC_API_KEY": "the API key in ANTHROPIC_API_KEY pays, not your plan",
}
ACCOUNT_VARIABLES = {*PAYERS, "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR"}


def other_payer(env: Mapping[str, str], files: SettingsFiles) -> str | None:
    """Who pays, in words, if anything overrides the account that Claude Code is signed in to."""
    stated = section(files.merged, "env")
    if name := _paying_variable({**env, **stated}):
        suffix = " (set in Claude Code's settings)" if name in stated else ""
        return PAYERS[name] + suffix
    if files.merged.get("apiKeyHelper"):
        return "the key from `apiKeyHelper` pays, not your plan"
    return None


def usual_payer(env: Mapping[str, str]) -> str | None:
    """Who pays for a job that has no settings or variables of its own, unless that is the plan."""
    return other_payer(env, SettingsFiles(Job(prompt="", workdir=str(Path.home())), "", env))


def account_of(job: Job, env: Mapping[str, str]) -> str:
    """A label for the account that a job's runs use, under which its holds are kept.

    It is empty for the account that Claude Code is signed in to. `env` is our own environment.
    """
    if ACCOUNT_VARIABLES & {*job.env, *job.secrets}:
        return f"the account of the job {job.name}"
    with suppress(UserError):
        if other_payer(env, SettingsFiles.of(job, env)) != usual_payer(env):
            return f"the account that the settings for {job.workdir} name"
    folder = config_dir(env)
    return f"{_paying_variable(env)} {folder if folder != config_dir({}) else ''}".strip()


def _paying_variable(env: Mapping[str, object]) -> str:
    return next((name for name in PAYERS if str(env.get(name, "")) not in ("", "0")), "")


def may_be_the_plan(env: Mapping[str, str], files: SettingsFiles) -> bool:
    """The TUI ignores an API key that the user has once rejected, and we cannot tell which."""
    if other_payer(env, files) is None:
        return True
    answers = section(read_state(env), "customApiKeyResponses")
    return bool(env.get("ANTHROPIC_API_KEY") and answers.get("rejected"))
