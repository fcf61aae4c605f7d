"""The MCP servers that a job needs, which are those that its allowed tools name.

Claude Code sends its first request without waiting for any. So a hook of ours holds it back until
each needed server is up, and another refuses the prompt if one is not.
"""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from shlex import quote

from claude_cron.claude.driver import RunTask
from claude_cron.claude.hook_commands import Hooks, command_hook, wait_for_file
from claude_cron.claude.host import Host
from claude_cron.claude.mcp_log import WRITE_DELAY, Entry, ServerLog, plain_name
from claude_cron.claude.tools import OWN_SERVER
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Verdict

START_TIMEOUT = 30 + WRITE_DELAY
LOG_TIMEOUT = 5  # a server that is not started by then is not configured
_POLL = 0.05


def needed_servers(job: Job) -> list[str]:
    matches = (re.fullmatch(r"mcp__([\w-]+?)(__.*)?", rule) for rule in job.allowed_tools)
    return sorted({match[1] for match in matches if match} - {OWN_SERVER})


def not_configured(name: str, job: Job) -> str:
    option = job.spell("allowed_tools")
    return f"{option} names the MCP server {name}, which is not configured or is turned off there"


class NeededServers:
    """The needed servers of one Claude Code process. Make this just before it starts."""

    def __init__(self, job: Job, host: Host, task: RunTask) -> None:
        self._job, self._reactor, self._folder = job, host.reactor, task.folder
        self._logs = [ServerLog(name, task.env, self._is_ours) for name in needed_servers(job)]
        # The hook writes its input to the first of these files. We answer with the others.
        files = [host.scratch / f"servers-{word}" for word in ("awaited", "settled", "failed")]
        self._awaited, self._settled, self._failed = files
        self._session_id: str | None = None
        self._released_at: float | None = None
        self._closed = False
        if self._logs:
            for path in files:
                path.unlink(missing_ok=True)
            self._release_when_settled()

    @property
    def env(self) -> dict[str, str]:
        """Turns off the tool cache, with which a server would start only at its first use."""
        return {"MCP_DISCOVERY_CACHE": "0"} if self._logs else {}

    def hooks(self) -> Hooks:
        if not self._logs:
            return {}
        wait = wait_for_file(self._settled, START_TIMEOUT + 10)  # which ends even if we have died
        announce = f"cat >{quote(str(self._awaited))}"
        refuse = f"[ ! -e {quote(str(self._failed))} ] || {{ echo MCP server down >&2; exit 2; }}"
        return {
            "SessionStart": [command_hook(f"{announce}; {wait}", "startup|resume")],
            "UserPromptSubmit": [command_hook(refuse)],
        }

    def check(self, verdict: Verdict, transcript: TranscriptState) -> Verdict:
        """Change a turn's verdict to a failure if a needed server was not up."""
        may_be_our_refusal = verdict.cause in (Cause.HOOK, Cause.UNFINISHED)
        if not self._logs or not (verdict.finished or may_be_our_refusal):
            return verdict
        facts = transcript.facts
        if self._released_at is None or facts.mcp_call_failed:  # the logs may not say why yet
            self._reactor.sleep(1.5 * WRITE_DELAY)
        needed_by = max(facts.last_request_at, self._released_at or 0)
        warnings = list(verdict.warnings)
        for log in self._logs:
            log.read()
            has_died = plain_name(log.name) in map(
                plain_name, transcript.surroundings.failed_servers
            )
            if not log.was_started and not has_died:
                warnings.append(not_configured(log.name, self._job))
            elif has_died or not log.connected_at or log.connected_at > needed_by:
                why = f"cannot start: {log.failure}" if log.failure else "was not up when needed"
                reason = f"the MCP server {log.name} {why}; check it with `claude mcp list`"
                return verdict._replace(cause=Cause.MCP_SERVER, reason=reason, warnings=())
        return verdict._replace(warnings=tuple(warnings))

    def close(self) -> None:
        self._closed = True

    def _release_when_settled(self) -> None:
        if self._closed:
            return
        with suppress(OSError, ValueError, KeyError):  # until the hook has started
            self._session_id = json.loads(self._awaited.read_bytes())["session_id"]
            waited = time.time() - self._awaited.stat().st_mtime
            if all(_is_decided(log, waited) for log in self._logs):
                if any(log.was_started and not log.connected_at for log in self._logs):
                    self._failed.touch()
                self._settled.touch()
                self._released_at = time.time()
                return
        self._reactor.after(_POLL, self._release_when_settled)

    def _is_ours(self, entry: Entry) -> bool:
        """Whether a log entry is from our process. Without hooks, only its folder tells."""
        if self._session_id:
            return bool(entry.get("sessionId") == self._session_id)
        return Path(entry.get("cwd", "")).is_relative_to(os.path.realpath(self._folder))


def _is_decided(log: ServerLog, waited: float) -> bool:
    log.read()
    return log.is_settled or waited > (START_TIMEOUT if log.was_started else LOG_TIMEOUT)
