"""Applying a partial update to a task. Settings that it does not name are kept."""

from collections.abc import Mapping
from typing import Any

from claude_cron.mcp.claudecron.schema import Json, filled
from claude_cron.model.errors import UserError

_SECTIONS = "task_config", "options", "sdk_options"
_FOR_BOTH_TYPES = "cwd", "env", "timeout", "retry"
# One setting has several spellings. Each key here displaces those under which a task shows it.
_DISPLACES = {
    "prompt": ("command", "args"),
    "command": ("prompt", "args"),
    "timeout": ("timeout",),
    "allowed_tools": ("allowed_tools",),
    "allowedTools": ("allowed_tools",),
    "permissionMode": ("permission_mode",),
    "additionalDirectories": ("additional_directories",),
    "setting_sources": ("settingSources", "inherit_context"),
    "settingSources": ("inherit_context",),
    "inherit_context": ("settingSources",),
}


def updated(task: Json, updates: Mapping[str, Any]) -> Json:
    if not filled({"enabled": updates.get("enabled", True)}):
        raise UserError("enabled: give true or false, or leave it out")
    displaced = {old for key in _settings(updates) for old in _DISPLACES.get(key, ())}
    if updates.get("type", task["type"]) != task["type"]:
        displaced |= _settings(task).difference(_FOR_BOTH_TYPES)
    result = _merged(task, updates, displaced)
    old, new = task["trigger"], result.get("trigger")
    if isinstance(new, dict) and old["type"] == new.get("type") == "schedule":
        result["trigger"] = _merged(old, new, set())  # its zone and `either_day` say what it means
    if isinstance(new, dict) and new.get("type") == "hook" and old.get("anywhere"):
        result["trigger"] = {"anywhere": True} | new  # claudecron's clients do not know the key
    return result


def _settings(task: Mapping[str, Any]) -> set[str]:
    """The keys in the task's sections, at any depth."""
    sections = [task[key] for key in _SECTIONS if isinstance(task.get(key), dict)]
    keys = {key for section in sections for key in (*section, *_settings(section))}
    return keys.difference(_SECTIONS)


def _merged(old: Json, new: Mapping[str, Any], displaced: set[str]) -> Json:
    """Merge section by section, without the displaced keys. A null removes a key."""
    result = old | dict(new)
    for key in old.keys() & _SECTIONS:
        if not isinstance(given := new.get(key, {}), dict):
            raise UserError(f"{key}: give an object; a null in it removes that setting")
        kept = {name: value for name, value in old[key].items() if name not in displaced}
        result[key] = _merged(kept, given, displaced)
    return {key: value for key, value in result.items() if value is not None}
