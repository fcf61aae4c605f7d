"""The MCP servers that a job needs, which are those that its allowed tools name.

Claude Code sends its first request without waiting for any. So a hook of ours holds it back until
each needed server's log says that it is up, and refuses the prompt if one is not.
"""

import json
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

from claude_cron.claude.settings import Hooks
from claude_cron.claude.tools import OWN_SERVER
from claude_cron.core.job import Job
from claude_cron.core.outcome import Cause, Verdict
from claude_cron.core.text import one_line
from claude_cron.terminal.reactor import Reactor

START_TIMEOUT = 30
LOG_DELAY = 1  # Claude Code writes these logs once a second
FIRST_LINE_TIMEOUT = 5  # a server with no log by then is not configured
_POLL = 0.05
_FAILURE = re.compile(r"Connection failed.*?: |.*[Aa]uthentication required|.*needs-auth")


class ServerState(NamedTuple):
    is_known: bool = False
    connected_at: float | None = None
    failure: str = ""


def needed_servers(job: Job) -> list[str]:
    matches = (re.fullmatch(r"mcp__([\w-]+?)(__.*)?", rule) for rule in job.allowed_tools)
    return sorted({match[1] for match in matches if match} - {OWN_SERVER})


def not_configured(name: str, job: Job) -> str:
    option = job.spell("allowed_tools")
    return f"{option} names the MCP server {name}, which is not configured or is turned off there"


def plain_name(server: str) -> str:
    """Tool names and log folders each replace a server name's other characters in their own way."""
    return re.sub(r"[^a-zA-Z0-9]+", "-", server)


class NeededServers:
    """Those of one Claude Code process."""

    def __init__(self, job: Job, reactor: Reactor, scratch: Path, env: Mapping[str, str]) -> None:
        self._job, self._reactor, self._names = job, reactor, needed_servers(job)
        self._logs = _log_folder(env)
        self._files = [scratch / f"servers-{word}" for word in ("waiting", "settled", "failed")]
        for path in self._files:
            path.unlink(missing_ok=True)
        self._launched_at = time.time()
        self._session_id: str | None = None
        self._final: dict[str, ServerState] = {}
        self._closed = False
        if self._names:
            self._look()

    def hooks(self) -> Hooks:
        if not self._names:
            return {}
        waiting, settled, failed = (quote(str(path)) for path in self._files)
        rounds = int((START_TIMEOUT + 10) / _POLL)  # in case we have died
        wait = (
            f"cat >{waiting}; n=0; "
            f"while [ ! -e {settled} -a $((n += 1)) -lt {rounds} ]; do sleep {_POLL}; done"
        )
        refuse = f"[ ! -e {failed} ] || {{ echo 'A needed MCP server is down.' >&2; exit 2; }}"
        return {
            "SessionStart": [
                {"matcher": "startup|resume", "hooks": [{"type": "command", "command": wait}]}
            ],
            "UserPromptSubmit": [{"hooks": [{"type": "command", "command": refuse}]}],
        }

    def check(self, verdict: Verdict, last_request_at: float) -> Verdict:
        """The verdict on a turn, in the light of the servers that it had."""
        if not self._names or not (verdict.finished or verdict.cause is Cause.HOOK):
            return verdict
        was_held = self._files[1].exists()
        if not was_held:  # hooks are off, so the turn may be over before the logs are written
            self._reactor.wait(lambda: self._all_settled(None), 2 * LOG_DELAY, _POLL)
        warnings = list(verdict.warnings)
        for name in self._names:
            state = self._state(name)
            is_late = not was_held and (state.connected_at or 0) > last_request_at
            if not state.is_known:
                warnings.append(not_configured(name, self._job))
            elif not state.connected_at or is_late:
                why = f"cannot start: {state.failure}" if state.failure else "was not up in time"
                reason = f"the MCP server {name} {why}; check it with `claude mcp list`"
                return verdict._replace(cause=Cause.MCP_SERVER, reason=reason)
        return verdict._replace(warnings=tuple(warnings))

    def close(self) -> None:
        self._closed = True

    def _look(self) -> None:
        waiting, settled, failed = self._files
        if self._closed:
            return
        with suppress(OSError, ValueError, KeyError):  # until the hook has started
            self._session_id = json.loads(waiting.read_bytes())["session_id"]
            if self._all_settled(time.time() - waiting.stat().st_mtime):
                states = {name: self._state(name) for name in self._names}
                self._final = {name: state for name, state in states.items() if state.is_known}
                if not all(state.connected_at for state in self._final.values()):
                    failed.touch()
                settled.touch()
                return
        self._reactor.after(_POLL, self._look)

    def _all_settled(self, waited: float | None) -> bool:
        def is_settled(state: ServerState) -> bool:
            timeout = START_TIMEOUT + LOG_DELAY if state.is_known else FIRST_LINE_TIMEOUT
            return bool(state.connected_at or state.failure or (waited or 0) > timeout)

        return all(is_settled(self._state(name)) for name in self._names)

    def _state(self, name: str) -> ServerState:
        if name in self._final:
            return self._final[name]
        state, stderr = ServerState(), ""
        for entry in self._entries(name):
            text = str(entry.get("error") or entry.get("debug"))
            state = state._replace(is_known=True)
            if text.startswith("Successfully connected"):
                return ServerState(True, datetime.fromisoformat(entry["timestamp"]).timestamp())
            if text.startswith("Server stderr: "):
                stderr = text.strip().removeprefix("Server stderr: ").splitlines()[-1]
            elif failure := _FAILURE.match(text):
                why = stderr or text[failure.end() :] or text
                state = state._replace(failure=one_line(why))
        return state

    def _entries(self, name: str) -> Iterator[dict[str, Any]]:
        """What this process has logged of the server. Each file is named for when it began."""
        began = time.strftime("%Y-%m-%dT%H-%M-%S", time.gmtime(self._launched_at))
        for folder in self._logs.glob("*/mcp-logs-*"):
            if plain_name(folder.name) != plain_name(f"mcp-logs-{name}"):
                continue
            for file in sorted(each for each in os.listdir(folder) if each >= began):
                with suppress(OSError, ValueError), open(folder / file, "rb") as lines:
                    yield from filter(self._is_ours, map(json.loads, lines))

    def _is_ours(self, entry: dict[str, Any]) -> bool:
        """Another Claude may have started beside ours."""
        if entry.get("sessionId") == self._session_id:
            return True
        in_workdir = Path(entry.get("cwd", "")).is_relative_to(os.path.realpath(self._job.workdir))
        return self._session_id is None and in_workdir


def _log_folder(env: Mapping[str, str]) -> Path:
    home = Path(env.get("HOME") or Path.home())
    if sys.platform == "darwin":
        return home / "Library/Caches/claude-cli-nodejs"
    return Path(env.get("XDG_CACHE_HOME") or home / ".cache", "claude-cli-nodejs")
