"""The `--settings` that we give one Claude Code process."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claude_cron.claude import permissions
from claude_cron.claude.hook_channel import HookChannel
from claude_cron.claude.hook_commands import Hooks, command_hook, hook_output
from claude_cron.claude.program import has_flag, split_flag
from claude_cron.claude.settings_files import SettingsFiles, section
from claude_cron.model.job import Job

_WRAPPER_HAS_SETTINGS = "the wrapper's --settings leaves no room for ours; move it to `claude_args`"


class Settings:
    """Our settings, merged with those that the job gives: only the last `--settings` counts."""

    def __init__(self, job: Job, files: SettingsFiles, env: Mapping[str, str]) -> None:
        self.files = files
        self._job, self._env = job, env
        self._other_arguments, _ = split_flag(job.claude_args, "--settings")
        self._wrapper_has_its_own = b"--settings" in files.wrapper and not files.given

    @property
    def transcripts_kept_for(self) -> float:
        """Seconds until Claude Code deletes a transcript."""
        days = [each.get("cleanupPeriodDays") for each in self.files.layers]
        return min((d for d in days if isinstance(d, int)), default=30) * 86400

    def for_print(self, folder: Path, hooks: list[Hooks]) -> list[str]:
        return self._arguments(self._with_hooks(*hooks), folder)

    def for_tui(
        self, channel: HookChannel, hooks: list[Hooks], metered: bool, env: Mapping[str, str]
    ) -> list[str]:
        user, *nearer = self.files.layers
        settings = self._with_hooks(*hooks)

        # A variable in any settings file beats the environment, and only managed ones beat these.
        variables = {**env, **section(self.files.merged, "env")}
        editor = channel.editor(variables.get("VISUAL") or variables.get("EDITOR") or "vi")
        settings["env"] = {**section(settings, "env"), "VISUAL": editor}

        # Repeating the user's choice here spares them the offer to make auto mode their default.
        mode = section(user, "permissions").get("defaultMode")
        if mode and not any("defaultMode" in section(each, "permissions") for each in nearer):
            settings["permissions"] = {**section(settings, "permissions"), "defaultMode": mode}

        if metered:  # only the status line is told the cost and the limits while a session goes on
            own = section(self.files.merged, "statusLine")
            command = channel.status_line(own.get("command"))
            settings["statusLine"] = {**own, "type": "command", "command": command}
            if self._job.max_run_cost:  # what a subagent spends does not refresh it
                settings["statusLine"]["refreshInterval"] = 1

        return self._arguments(settings, channel.folder)

    def why_no_hooks(self) -> str | None:
        """Why our hooks would not run, and what to do about it."""
        managed = self.files.managed
        if managed.get("allowManagedHooksOnly") or managed.get("disableAllHooks"):
            return "the managed settings allow no hooks of ours"
        if self.files.merged.get("disableAllHooks"):
            return "`disableAllHooks` is set; remove it from Claude Code's settings"
        if has_flag(self._other_arguments, "--bare", "--safe-mode"):
            return "--bare and --safe-mode turn hooks off; remove that from `claude_args`"
        if self._wrapper_has_its_own:
            return _WRAPPER_HAS_SETTINGS
        return None

    def why_no_editor(self) -> str | None:
        """Why Claude Code might open another editor than ours."""
        if "VISUAL" in section(self.files.managed, "env"):
            return "the managed settings name an editor of their own"
        return _WRAPPER_HAS_SETTINGS if self._wrapper_has_its_own else None

    def why_no_meter(self) -> str | None:
        """Why we cannot learn the cost as a run goes on: our status line would not run."""
        if self.files.managed.get("statusLine"):
            return "the managed settings have a status line of their own"
        return self.why_no_hooks()

    def _with_hooks(self, *ours: Hooks) -> dict[str, Any]:
        hooks = dict(section(self.files.given, "hooks"))
        # Where only managed rules may allow a tool, no hook of ours may either.
        only_managed = self.files.managed.get("allowManagedPermissionRulesOnly")
        for each in *ours, _wildcard_hook(() if only_managed else self._job.allowed_tools):
            for event, entries in each.items():
                hooks[event] = [*hooks.get(event, []), *entries]
        return self.files.given | {"hooks": hooks}

    def _arguments(self, settings: dict[str, Any], folder: Path) -> list[str]:
        arguments = list(self._other_arguments)
        denied = permissions.wider_agents(self._job, self.files, self._env)
        # Plan mode needs no permission, and there the classifier would approve what nobody allowed.
        if not permissions.approves_unasked(self._job, self.files):
            settings = settings | {"useAutoModeDuringPlan": False}
            if self._wrapper_has_its_own:
                denied.append("EnterPlanMode")
        if denied:
            arguments.append(f"--disallowedTools={','.join(denied)}")
        if not self._wrapper_has_its_own:  # better no hooks of ours than no rules of theirs
            (path := folder / "settings.json").write_text(json.dumps(settings))
            arguments.append(f"--settings={path}")
        return arguments


def _wildcard_hook(rules: tuple[str, ...]) -> Hooks:
    """Claude Code ignores an allowed `mcp__*` or `mcp__*__get_*`, so a hook has to honour it."""
    ignored = [
        rule
        for rule in rules
        if re.fullmatch(r"mcp__[\w-]*\*[\w*-]*", rule)
        and not re.fullmatch(r"mcp__[\w-]+__\*", rule)
    ]
    if not ignored:
        return {}
    allow = hook_output("PreToolUse", permissionDecision="allow")
    matcher = f"^({'|'.join(rule.replace('*', '.*') for rule in ignored)})$"
    return {"PreToolUse": [command_hook(f"echo '{allow}'", matcher)]}
