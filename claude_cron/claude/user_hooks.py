"""Our hooks in the user's own Claude Code: their place in its settings, and what they report."""

import json
import os
import shlex
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_cron.claude.program import config_dir
from claude_cron.model.errors import UserError
from claude_cron.model.events import Event, with_paths
from claude_cron.model.hook_filter import HOOK_EVENTS
from claude_cron.model.job import Job
from claude_cron.model.times import iso
from claude_cron.store.inbox import Inbox
from claude_cron.system.files import write_atomically
from claude_cron.system.spelling import real_path

# These become environment variables, so a payload must not get to choose their names.
_PASSED_ON = (
    *("session_id", "transcript_path", "cwd", "source", "reason", "trigger", "prompt", "message"),
    *("notification_type", "last_assistant_message", "tool_name", "tool_input", "file_path"),
    "subagent_name",
)
KNOWN_KEYS = *_PASSED_ON, "file", "agent_type"
_LONGEST_VALUE = 20_000


def read_event(name: str, payload: Mapping[str, Any], now: float) -> Event:
    given = payload.get("tool_input")
    given = given if isinstance(given, dict) else {}
    found = {
        "file_path": given.get("file_path") or given.get("notebook_path") or payload.get("file"),
        "subagent_name": payload.get("agent_type"),
        **payload,
    }
    event = {"event": name, "timestamp": iso(now)}
    event |= {key: as_text(found[key]) for key in filter(found.get, _PASSED_ON)}
    if "file_path" not in event:
        return event
    if "cwd" in event:  # a job works in another folder, where a relative path is another file
        event["file_path"] = os.path.join(event["cwd"], event["file_path"])
    return with_paths(event, [event["file_path"]])


def is_out_of_reach(job: Job, event: Event) -> bool:
    """Whether the event is about a file outside the job's workdir, to which its hook keeps."""
    if not job.hook or job.hook.anywhere or "file_path" not in event:
        return False
    path, workdir = os.path.join(job.workdir, event["file_path"]), real_path(job.workdir)
    try:
        # A job may write through a link or replace it, so both the link and its target count.
        folder, name = os.path.split(path)
        places = os.path.join(real_path(folder), name), real_path(path)
    except ValueError:  # no file can have that name
        return True
    return not all(Path(place).is_relative_to(workdir) for place in places)


def as_text(value: object) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_VALUE]


class UserHooks:
    def __init__(self, base: Path, env: Mapping[str, str]) -> None:
        self.path = config_dir(env) / "settings.json"
        self.backup: Path | None = None
        self._commands = {event: Inbox(base).command(event) for event in HOOK_EVENTS}

    def is_installed(self, event: str) -> bool:
        try:
            groups = self._read().get("hooks", {}).get(event, [])
        except UserError:
            return False
        return bool(self._without_ours(event, groups) != groups)

    def why_silent(self) -> str | None:
        """Why our hooks would not run, though they are installed."""
        if self._read().get("disableAllHooks") is True:
            return f"Claude Code runs no hooks while disableAllHooks is set in {self.path}"
        return None

    def installed_bases(self) -> list[Path]:
        """Each base directory that has hooks in the settings."""
        hooks = self._read().get("hooks", {})
        bases = {
            _base_of(event, str(hook.get("command")))
            for event in HOOK_EVENTS
            for group in hooks.get(event, [])
            for hook in group["hooks"]
        }
        return sorted(filter(None, bases))

    def install(self) -> bool:
        """Add our hooks. False if they were all there."""
        settings = self._read()
        missing = [event for event in HOOK_EVENTS if not self.is_installed(event)]
        for event in missing:
            ours = {"hooks": [{"type": "command", "command": self._commands[event]}]}
            settings.setdefault("hooks", {}).setdefault(event, []).append(ours)
        if missing:
            self._write(settings)
        return bool(missing)

    def uninstall(self) -> bool:
        """Remove our hooks. False if there were none."""
        settings = self._read()
        if not (present := list(filter(self.is_installed, HOOK_EVENTS))):
            return False
        hooks = settings["hooks"]
        for event in present:
            hooks[event] = self._without_ours(event, hooks[event])
            if not hooks[event]:
                del hooks[event]
        self._write({key: value for key, value in settings.items() if key != "hooks" or hooks})
        return True

    def _without_ours(self, event: str, groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The groups without our hook. The user may have put one of their own beside it."""
        kept = []
        for group in groups:
            theirs = [h for h in group["hooks"] if h.get("command") != self._commands[event]]
            if theirs or not group["hooks"]:
                kept.append(group | {"hooks": theirs})
        return kept

    def _read(self) -> dict[str, Any]:
        try:
            settings: dict[str, Any] = json.loads(self.path.read_bytes().strip() or b"{}")
            for event in HOOK_EVENTS:
                if not isinstance(groups := settings.get("hooks", {}).get(event, []), list):
                    raise TypeError
                self._without_ours(event, groups)  # it trips over any other shape
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise UserError(f"{self.path} cannot be read ({error.strerror})") from None
        except ValueError as error:
            raise UserError(f"{self.path} is not valid JSON ({error}); mend it first") from None
        except AttributeError, KeyError, TypeError:
            raise UserError(f"{self.path} is not laid out as settings are; mend it first") from None
        return settings

    def _write(self, settings: dict[str, Any]) -> None:
        target, mode = self.path.resolve(), 0o600  # it may be a link into a dotfiles repository
        if target.exists():
            mode = target.stat().st_mode & 0o777
            self.backup = self.path.with_name(f"settings.json.{time.time_ns() // 10**6}.bak")
            write_atomically(self.backup, target.read_bytes())
        text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
        write_atomically(target, text.encode(errors="backslashreplace"), mode)


def _base_of(event: str, command: str) -> Path | None:
    """The base directory of a command of ours, which starts with its inbox: `d=FOLDER;`."""
    with suppress(ValueError, IndexError):
        base = Path(shlex.split(command)[0].removeprefix("d=")).parent
        if Inbox(base).command(event) == command:
            return base
    return None


def unheard(job: Job, base: Path) -> str | None:
    """Why the event that triggers the job would never reach us."""
    if not job.hook:
        return None
    if not (ours := UserHooks(base, os.environ)).is_installed(job.hook.event):
        return "Claude Code does not report its events yet; run `claude-cron hooks install`"
    return ours.why_silent()
