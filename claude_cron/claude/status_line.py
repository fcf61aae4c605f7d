"""What the status line of one TUI process says of cost and limits, and how fresh that is."""

import math
from time import monotonic
from typing import Any, NamedTuple

from claude_cron.claude.conversation import Conversation
from claude_cron.claude.transcript_state import TranscriptState

NEARLY_FULL = 80  # percent of a window, from which one step may well fill it
_USUAL_DELAY, _LONGEST_DELAY = 0.4, 2  # from a reply to the status line that tells of it
_FIRST_READING_TIMEOUT = 10


class _Reading(NamedTuple):
    written_at: float = 0
    seconds: float = 0  # that its total covers
    dollars: float = 0


class StatusLine:
    def __init__(self, transcript: TranscriptState) -> None:
        self._transcript = transcript
        self.read_at, self._began_at = -math.inf, monotonic()
        self._reading = self._reading_at_switch = _Reading()
        self._dollars_at_step = 0.0
        self._has_seen_reply = False

    @property
    def is_absent(self) -> bool:
        """Whether no reading comes, as when managed settings replace our status line."""
        return self.read_at == -math.inf and monotonic() - self._began_at > _FIRST_READING_TIMEOUT

    @property
    def may_be_nearly_full(self) -> bool:
        used = [percent for percent, _ in self._transcript.windows.values()]
        return max(used) >= NEARLY_FULL if used else not self._has_seen_reply

    def is_fresh(self, step_ended_at: float) -> bool:
        """Whether the reading includes the step that ended then, or it is too late for that."""
        has_moved = self._has_seen_reply and self._reading.dollars != self._dollars_at_step
        if has_moved and self.read_at > step_ended_at:
            return True
        return monotonic() - step_ended_at > (_USUAL_DELAY if has_moved else _LONGEST_DELAY)

    def step_begins(self) -> None:
        self._dollars_at_step = self._reading.dollars

    def conversation_begins(self) -> None:
        self._reading_at_switch = self._reading

    def take(self, at: float, payload: dict[str, Any], conversation: Conversation | None) -> None:
        for key, name in ("five_hour", "five-hour"), ("seven_day", "weekly"):
            window = (payload.get("rate_limits") or {}).get(key) or {}
            if window.get("resets_at"):
                used = window.get("used_percentage") or 0
                self._transcript.windows[name] = used, window["resets_at"]
        self._has_seen_reply |= bool((payload.get("context_window") or {}).get("current_usage"))
        if conversation and conversation.id == payload.get("session_id"):
            self.read_at = monotonic()
            self._take_cost(at, payload.get("cost") or {}, conversation)

    def _take_cost(self, at: float, cost: dict[str, Any], conversation: Conversation) -> None:
        """Update the conversation's cost. In older releases, the total runs on through a /clear."""
        total, seconds = cost.get("total_cost_usd", 0), cost.get("total_duration_ms", 0) / 1000
        self._reading, earlier = _Reading(at, seconds, total), self._reading_at_switch
        # The total counts from the earlier conversation's start, or from its end. A reading is
        # written a little late, so only the middle tells those apart.
        ran_on = at - seconds < earlier.written_at - earlier.seconds / 2
        conversation.update_cost(total - earlier.dollars if ran_on else total)
