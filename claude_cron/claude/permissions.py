"""The permission mode that a job's runs have, and the ways by which a run could get out of it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from claude_cron.claude import program
from claude_cron.claude.settings_files import SettingsFiles, section
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName

ASKING_MODES = "default", "dontAsk", "plan"
_WORDS = {
    "default": "manual mode: only what is allowed runs, and the rest is refused",
    "dontAsk": "dontAsk mode: only what is allowed runs, and the rest is refused",
    "acceptEdits": "acceptEdits mode: files in the folder are changed without asking",
    "plan": "plan mode: Claude explores and plans, and edits nothing",
    "auto": "auto mode: a classifier approves tool calls for you",
    "bypassPermissions": "bypassPermissions mode: every tool call runs unchecked",
}
_WIDER_MODE = re.compile(r"(?m)^permissionMode:\s*[\"']?(acceptEdits|auto|bypassPermissions)")


def mode_of(job: Job, files: SettingsFiles) -> str | None:
    """The mode that the job or a setting names. With None, Claude Code's default applies."""
    if program.has_flag(job.claude_args, "--dangerously-skip-permissions"):
        return "bypassPermissions"
    _, stated = program.split_flag([*job.claude_args, *program.flags(job)], "--permission-mode")
    mode = stated[-1] if stated else files.default_mode
    return "default" if mode == "manual" else mode


def approves_unasked(job: Job, files: SettingsFiles) -> bool:
    """Whether the runs are known to be in a mode that needs no allow rules anyway."""
    mode = mode_of(job, files)
    is_usual_auto = mode is None and files.are_readable and job.driver is DriverName.TUI
    return is_usual_auto or mode in ("auto", "bypassPermissions")


def describe_mode(job: Job, files: SettingsFiles) -> str:
    mode, settings = mode_of(job, files), files.merged
    has_auto = not (settings | section(settings, "permissions")).get("disableAutoMode")
    if mode is None and not files.are_readable:
        return "the permission mode of settings that we cannot read, or else auto mode"
    if mode is None and has_auto and job.driver is DriverName.TUI:
        return f"{_WORDS['auto']} (where Claude Code offers it; otherwise manual mode)"
    if mode is None or (mode == "auto" and not has_auto):
        mode = "default"
    return _WORDS.get(mode, f"{mode} mode")


def wider_agents(job: Job, files: SettingsFiles, env: Mapping[str, str]) -> list[str]:
    """Rules for the subagents whose definitions give them a wider mode than the job states."""
    if not program.states_mode(job) or mode_of(job, files) not in ASKING_MODES:
        return []
    rules = {f"Agent({name})" for name in _agents_with_wider_mode({job.workdir, files.folder}, env)}
    return sorted(rules - set(job.allowed_tools))


def _agents_with_wider_mode(starts: set[str], env: Mapping[str, str]) -> Iterator[str]:
    projects = (each / ".claude" for start in map(Path, starts) for each in (start, *start.parents))
    for folder in {program.config_dir(env), *projects}:
        for path in folder.glob("agents/**/*.md"):
            with suppress(OSError):
                header = path.read_text("utf-8", errors="replace").partition("\n---")[0]
                if _WIDER_MODE.search(header):
                    name = re.search(r"(?m)^name:\s*[\"']?(.*?)[\"']?\s*$", header)
                    yield name[1] if name else path.stem
