"""Everything that one Claude Code process tells us, gathered into one stream of events."""

import time
from collections import deque
from pathlib import Path
from time import monotonic
from typing import Any

from claude_cron.claude import events
from claude_cron.claude.conversation import Conversation
from claude_cron.claude.conversation_keeper import ConversationKeeper
from claude_cron.claude.hook_channel import HookChannel
from claude_cron.claude.screen_parser import View, read_screen
from claude_cron.claude.status_file import StatusFile
from claude_cron.claude.status_line import StatusLine
from claude_cron.claude.turn_facts import Denial
from claude_cron.system.child import Child


class EventSource:
    def __init__(self, child: Child, channel: HookChannel, keeper: ConversationKeeper) -> None:
        self.child, self.channel, self.transcript = child, channel, keeper.transcript
        self.conversation, self.gate = keeper.current, channel.gate
        self.launched_at = time.time()
        self._keeper = keeper
        self._status_file = StatusFile(keeper.config, child.pid)
        self._status_id = keeper.current.id if keeper.current else None
        self._view, self._view_of = View(), 0
        self._read_at = self._news_at = monotonic()
        self._idle_teammates: set[str] = set()
        self.queue: deque[events.Event] = deque()
        self.status: events.Status | None = None
        self.resetting = False  # our own /clear or /compact is under way
        self.has_hooks = self.has_schedule = False
        self.status_line = StatusLine(self.transcript)
        self.replaced: str | None = None  # what the editor last found in the input box

    @property
    def state(self) -> str | None:
        return self.status.state if self.status else None

    @property
    def config(self) -> Path:
        """The folder in which this process keeps the user's files."""
        return self._status_file.config

    @property
    def is_busy(self) -> bool:
        return self.state == "busy" if self.state else self.view.busy

    @property
    def has_strayed(self) -> bool:
        """Whether the user has opened a conversation of their own in this process."""
        return self.conversation is not self._keeper.current

    @property
    def team(self) -> events.TeamChanged:
        return events.TeamChanged(len(self._idle_teammates))

    @property
    def view(self) -> View:
        screen = self.child.screen
        if self._view_of != screen.changes:
            self._view, self._view_of = read_screen(screen.lines, screen.title), screen.changes
        return self._view

    @property
    def poll_interval(self) -> float:
        """How soon to poll again. Files change without notice, mostly right after an event."""
        now = monotonic()
        if now - self._news_at < 0.2:
            return max((now - self._news_at) / 4, 0.004)
        return max(3 * (now - max(self.child.output_at, self._news_at)), 0.05)

    def poll(self) -> None:
        # The status comes first, so that whenever it says `idle` the Stop before it is in too.
        status = self._status_file.read(self._status_id)
        for written_at, payload in self.channel.take():
            self._take(written_at, payload)
        if not self.gate.held:
            self._take_status(status)
        if monotonic() - self._read_at > (1 if self.state == "busy" else 0.02):
            self.read_transcript()

    def let_prompt_pass(self, context: str = "") -> None:
        if submitted := self.gate.open(context):
            self._report(submitted)

    def read_transcript(self) -> None:
        self._read_at = monotonic()
        grown = self.conversation and self.conversation.read(self._status_file.config)
        if grown and (facts := self.transcript.facts).rows:
            self._report(events.Recorded(facts.complete, facts.more_may_come))

    def _report(self, event: events.Event) -> None:
        self.queue.append(event)
        if not isinstance(event, events.Recorded):
            self._news_at = monotonic()

    def _take_status(self, content: dict[str, Any]) -> None:
        self.transcript.version = content.get("version", self.transcript.version)
        if not content.get("status"):
            return
        if (session_id := content.get("sessionId")) and session_id != self._status_id:
            self._status_id = session_id
            self._follow(session_id)
        stamp = content.get("statusUpdatedAt") or content.get("updatedAt") or 0
        status = events.Status((stamp + 1) / 1000, content["status"])
        if status != self.status:
            self.status = status
            self._report(status)

    def _follow(self, session_id: str) -> Conversation:
        if self.conversation is None or self.conversation.id != session_id:
            self.read_transcript()
            self.conversation = self._keeper.switch(session_id, self.resetting, self.launched_at)
            self.status_line.conversation_begins()
            if self.resetting:
                self._report(events.Stopped(0))
        return self.conversation

    def _take(self, at: float, payload: dict[str, Any]) -> None:
        transcript, name = self.transcript, payload.get("hook_event_name")
        if window := (payload.get("context_window") or {}).get("context_window_size"):
            transcript.context_window = window
        if "session_crons" in payload:
            self.has_schedule = bool(payload["session_crons"])
            transcript.loop.listed(payload["session_crons"], time.time())

        if "replaced" in payload:
            self.replaced = payload["replaced"]
        elif name is None:
            self.status_line.take(at, payload, self.conversation)
        elif name == "SessionStart":
            self._session_started(payload)
        elif name == "UserPromptSubmit":
            self._submitted(events.Submitted(at, payload.get("prompt", "")))
        elif name in ("PermissionRequest", "Elicitation"):
            self._asked(payload)
        elif name == "TeammateIdle":
            self._idle_teammates.add(payload.get("teammate_name", ""))
            self._report(self.team)
        elif name == "SubagentStart" and payload.get("agent_type") in self._idle_teammates:
            self._idle_teammates.remove(payload["agent_type"])
            self._report(self.team)
        elif name == "Stop" or (
            name == "StopFailure" and (self.resetting or "agent_id" not in payload)
        ):
            kinds = [task.get("type") for task in payload.get("background_tasks", [])]
            shells = sum(kind in ("shell", "monitor") for kind in kinds)
            teammates = kinds.count("teammate")
            agents = len(kinds) - shells - teammates
            answer = payload.get("last_assistant_message") or ""
            error = payload.get("error", "unknown") if name == "StopFailure" else ""
            self._report(events.Stopped(at, answer, agents, shells, error, teammates))
            if self.has_schedule and not kinds:
                self.gate.close()

    def _submitted(self, event: events.Submitted) -> None:
        if self.gate.admits(event):
            self._report(event)
        else:  # it is as if that turn had not begun, so the one before it can end
            self.status = events.Status(event.at, "idle")
            self._report(self.status)

    def _session_started(self, payload: dict[str, Any]) -> None:
        conversation = self._follow(payload["session_id"])
        conversation.path = Path(payload["transcript_path"])
        self._status_file.config = conversation.path.parents[2]  # a wrapper may have moved it
        if payload.get("source") == "compact" and self.resetting:
            self._report(events.Stopped(0))
        self.has_hooks = True
        self._report(events.Started())

    def _asked(self, payload: dict[str, Any]) -> None:
        tool, facts = payload.get("tool_name", "Elicitation"), self.transcript.facts
        if tool == "Elicitation":
            facts.denials.append(Denial(tool, {"description": payload.get("message", "")}))
        self._report(events.Asked(tool))
