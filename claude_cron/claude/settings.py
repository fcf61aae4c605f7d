"""The settings for one Claude Code process. The user's own files are only ever read."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_cron.claude.program import config_dir, has_flag
from claude_cron.claude.spool import Spool
from claude_cron.core.errors import UserError
from claude_cron.core.job import Job


class Settings:
    """A second `--settings` replaces the first, so ours has to take in the user's."""

    def __init__(self, job: Job, program: str, env: Mapping[str, str]) -> None:
        self._workdir, self._rules = Path(job.workdir), job.allowed_tools
        self._user_file = config_dir(env) / "settings.json"
        self._other_arguments, self._given = _take_settings(job.claude_args, self._workdir)
        wrapper = _wrapper_text(program)
        self._wrapper_has_its_own = b"--settings" in wrapper and not self._given
        self._files_apply = b"CLAUDE_CONFIG_DIR" not in wrapper and not has_flag(
            job.claude_args, "--setting-sources", "--restricted"
        )

    @property
    def transcripts_kept_for(self) -> float:
        layers = *self._read_files(), self._given
        days = [each["cleanupPeriodDays"] for each in layers if "cleanupPeriodDays" in each]
        return min((d for d in days if isinstance(d, int)), default=30) * 86400

    def for_print(self, folder: Path) -> list[str]:
        return self._arguments(self._with_hooks({}), folder)

    def for_tui(
        self, spool: Spool, ask_timeout: float, metered: bool, await_tools: bool
    ) -> list[str]:
        user, *nearer = [*self._read_files(), self._given]
        settings = self._with_hooks(spool.hooks(ask_timeout, await_tools))

        # Repeating the user's choice here spares them the offer to make auto mode their default.
        mode = _section(user, "permissions").get("defaultMode")
        if mode and not any("defaultMode" in _section(each, "permissions") for each in nearer):
            settings["permissions"] = {**_section(settings, "permissions"), "defaultMode": mode}

        if metered:  # only the status line is told the cost of a session that goes on
            own = {k: v for s in (user, *nearer) for k, v in _section(s, "statusLine").items()}
            command = spool.status_line(own.get("command"))
            settings["statusLine"] = {**own, "type": "command", "command": command}

        return self._arguments(settings, spool.folder)

    def why_no_hooks(self) -> str | None:
        """What keeps our hooks from running, and what to do about it."""
        merged = {k: v for each in (*self._read_files(), self._given) for k, v in each.items()}
        if merged.get("disableAllHooks"):
            return "`disableAllHooks` is set; remove it from Claude Code's settings"
        if has_flag(self._other_arguments, "--bare", "--safe-mode"):
            return "--bare and --safe-mode turn hooks off; remove that from `claude_args`"
        if self._wrapper_has_its_own:
            return "the wrapper's --settings leaves no room for ours; move it to `claude_args`"
        return None

    def _with_hooks(self, ours: dict[str, Any]) -> dict[str, Any]:
        hooks = dict(_section(self._given, "hooks"))
        for event, entries in (ours | _wildcard_hook(self._rules)).items():
            hooks[event] = [*hooks.get(event, []), *entries]
        return self._given | {"hooks": hooks}

    def _arguments(self, settings: dict[str, Any], folder: Path) -> list[str]:
        if self._wrapper_has_its_own:  # better no hooks of ours than no rules of theirs
            return self._other_arguments
        (path := folder / "settings.json").write_text(json.dumps(settings))
        return [*self._other_arguments, f"--settings={path}"]

    def _read_files(self) -> list[dict[str, Any]]:
        project = self._workdir / ".claude"
        paths = self._user_file, project / "settings.json", project / "settings.local.json"
        return [read_json(path) if self._files_apply else {} for path in dict.fromkeys(paths)]


def read_json(path: Path) -> dict[str, Any]:
    """One of Claude Code's files. If it is broken, that is for Claude Code to say."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def _wildcard_hook(rules: tuple[str, ...]) -> dict[str, Any]:
    """Claude Code ignores an allowed `mcp__*` or `mcp__*__get_*`, so a hook has to honour it."""
    ignored = [
        rule
        for rule in rules
        if re.fullmatch(r"mcp__[\w-]*\*[\w*-]*", rule)
        and not re.fullmatch(r"mcp__[\w-]+__\*", rule)
    ]
    if not ignored:
        return {}
    allow = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
    hook = {"type": "command", "command": f"echo '{json.dumps(allow)}'"}
    matcher = f"^({'|'.join(rule.replace('*', '.*') for rule in ignored)})$"
    return {"PreToolUse": [{"matcher": matcher, "hooks": [hook]}]}


def _section(settings: dict[str, Any], name: str) -> dict[str, Any]:
    section = settings.get(name)
    return section if isinstance(section, dict) else {}


def _take_settings(arguments: tuple[str, ...], workdir: Path) -> tuple[list[str], dict[str, Any]]:
    others, source = [], "{}"
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag == "--settings":
            source = value if equals else next(remaining, "")
        else:
            others.append(argument)
    try:
        inline = source.lstrip().startswith("{")
        settings = json.loads(source if inline else (workdir / source).read_bytes())
        if not all(isinstance(each, list) for each in settings.get("hooks", {}).values()):
            raise ValueError("each event under `hooks` needs a list")
    except (OSError, ValueError, AttributeError) as error:
        raise UserError(f"--settings needs a JSON object, or a file with one: {error}") from None
    return others, settings


def _wrapper_text(program: str) -> bytes:
    with suppress(OSError), open(program, "rb") as file:
        start = file.read(1 << 15)
        if start.startswith(b"#!") and not file.read(1):
            return start
    return b""
