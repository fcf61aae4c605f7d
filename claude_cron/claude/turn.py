"""When a turn is over: events and the time go in, a state and its deadline come out.

Weaker evidence never overrules stronger: the process, then hooks and status, then the transcript
and the screen, then silence.
"""

import math
from enum import StrEnum
from typing import NamedTuple

from claude_cron.claude import events
from claude_cron.claude.screen_parser import UNKNOWN_DIALOG, Dialog, DialogKind, View

START_TIMEOUT = 60
SHELL_GRACE = 600
DIALOG_SETTLE = 2  # time for a hook to report the dialog, or for a passing one to pass
HOOK_LEEWAY = 5
# How long `idle` must last. It also shows for a moment between two turns that belong together.
SURE, MORE_MAY_COME, UNSURE, UNEXPLAINED = 0.015, 0.5, 1, 2


class Phase(StrEnum):
    SENT = "sent"
    WORKING = "working"
    ASKING = "asking"
    BACKGROUND = "background"
    SETTLING = "settling"


class End(StrEnum):
    FINISHED = "finished"
    SHELLS_LEFT = "finished, with background shells left"
    EXITED = "Claude Code exited"
    UNHEARD = "the prompt was not taken"
    UNANSWERED = "nobody answered the question"
    BLOCKED = "nobody answered the dialog"
    STALLED = "nothing progresses"
    TIMEOUT = "out of time"
    OVERSPENT = "the next step may not be paid for"


class Limits(NamedTuple):
    timeout: float = math.inf
    stall: float = 1800
    ask: float = 120  # for a person who is there
    silence: float = 5


class State(NamedTuple):
    phase: Phase
    cause: str
    deadline: float
    then: End  # how the turn ends if nothing happens before the deadline


class Turn:
    def __init__(self, limits: Limits, now: float, begun: bool = False) -> None:
        self._limits = limits
        self._started = self._progress_at = self._changed_at = self._redrawn_at = now
        self._asked_at = self._typed_at = -math.inf
        self._dialog_since: float | None = None
        self._hook_stamp: float | None = None  # on the same clock as the status file's
        self._status: events.Status | None = None
        self._record: events.Recorded | None = None
        self._more_may_come = self._attended = False
        self._idle_teammates = 0
        self._heard, self._looks_begun = begun, False
        self.prompts: list[str] = []
        self.stop: events.Stopped | None = None
        self.exit_status: int | None = None
        self.view = View()

    def observe(self, event: events.Event, now: float) -> None:
        match event:
            case events.Exited(status):
                self.exit_status = status
            case events.Started():
                self._hook_stamp = self._hook_stamp or 0
            case events.Submitted(at, prompt):
                self._heard, self.stop, self._hook_stamp = True, None, at
                self.prompts.append(prompt)
            case events.Stopped(at):
                self._heard, self.stop, self._hook_stamp = True, event, at
                self._more_may_come |= bool(event.agents or event.shells or event.teammates)
            case events.TeamChanged(idle):
                self._idle_teammates = idle
            case events.Asked():
                self._asked_at = now
            case events.Status(_, state):
                self._status = event
                self._heard |= state == "busy"
            case events.Recorded():
                self._heard, self._record = True, event
                self._more_may_come |= event.more_may_come
            case events.Attended(is_so):
                self._attended = is_so
            case events.Typed():
                self._typed_at, self._more_may_come = now, True
            case events.Seen(view):
                if view.above != self.view.above:  # a status line that ticks is below
                    self._redrawn_at = now
                self.view = view
                self._looks_begun |= view.busy or view.has_reply
        if not isinstance(event, events.Seen | events.Attended):
            self._progress_at = now
        if isinstance(
            event, events.Submitted | events.Stopped | events.TeamChanged | events.Status
        ):
            self._changed_at = now
        if not self.dialog:
            self._dialog_since = None
        elif self._dialog_since is None:
            self._dialog_since = now

    @property
    def begun(self) -> bool:
        return self._heard or (self.is_blind and self._looks_begun)

    @property
    def person_typed(self) -> bool:
        return self._typed_at > -math.inf

    @property
    def agents_are_running(self) -> bool:
        stop = self.stop
        return bool(stop and (stop.agents or stop.teammates > self._idle_teammates))

    @property
    def is_blind(self) -> bool:
        """Whether the screen is all there is to go by."""
        return self._status is None and self._hook_stamp is None and self._record is None

    @property
    def dialog(self) -> Dialog | None:
        if self._status and self._status.state == "waiting":
            return self.view.dialog or UNKNOWN_DIALOG
        return self.view.dialog if self._status is None or not self.begun else None

    @property
    def state(self) -> State:
        if self.exit_status is not None:
            return State(Phase.SETTLING, "the process is gone", -math.inf, End.EXITED)
        state = self._asking(self.dialog) if self.dialog else self._running()
        out_of_time = self._started + self._limits.timeout
        if out_of_time < state.deadline:
            return state._replace(deadline=out_of_time, then=End.TIMEOUT)
        return state

    def _asking(self, dialog: Dialog) -> State:
        since = self._dialog_since or 0
        ask = self._limits.ask if self._attended else 0
        if dialog.kind is DialogKind.AFTERTHOUGHT and self.begun:
            return State(Phase.SETTLING, dialog.what, since, End.FINISHED)
        is_over = self._record and self._record.complete and not self.agents_are_running
        if is_over and dialog.kind is not DialogKind.QUESTION:
            return State(Phase.SETTLING, "a notice follows the turn", since + UNSURE, End.FINISHED)
        deadline = max(
            max(since, self._typed_at) + max(ask, DIALOG_SETTLE),
            self._asked_at + ask + HOOK_LEEWAY,
        )
        then = End.UNANSWERED if dialog.kind is DialogKind.QUESTION else End.BLOCKED
        return State(Phase.ASKING, dialog.what, deadline, then)

    def _running(self) -> State:
        limits, stop, status = self._limits, self.stop, self._status
        if not self.begun:
            deadline = self._progress_at + min(START_TIMEOUT, limits.stall)
            return State(Phase.SENT, "waiting for the prompt to be taken", deadline, End.UNHEARD)
        if status and status.state == "busy":
            return self._working("status busy")
        if self.agents_are_running:
            return self._working("background agents are running")._replace(phase=Phase.BACKGROUND)
        if (status and status.state == "shell") or (stop and stop.shells):
            deadline = self._changed_at + min(SHELL_GRACE, limits.stall)
            return State(
                Phase.BACKGROUND, "background shells are running", deadline, End.SHELLS_LEFT
            )
        if status and status.at >= (self._hook_stamp or 0):
            return self._idle()
        return self._without_status()

    def _idle(self) -> State:
        if not (self.stop or (self._record and self._record.complete)):
            return self._settling("status idle", UNEXPLAINED)
        cause = f"status idle, after {'Stop' if self.stop else 'the last message'}"
        if self.stop and self.stop.teammates:  # the lead hears of an idle one a moment later
            return self._settling(cause, UNEXPLAINED)
        if self.view.busy:
            return self._settling(cause, UNSURE)
        return self._settling(cause, MORE_MAY_COME if self._more_may_come else SURE)

    def _without_status(self) -> State:
        if self.view.busy:
            return self._working("the screen shows work")
        if self.is_blind:
            deadline = self._redrawn_at + self._limits.silence
            return State(Phase.SETTLING, "the screen is still", deadline, End.FINISHED)
        if self._record.complete if self._record else self.stop:
            deadline = max(self._progress_at, self._redrawn_at) + UNSURE
            return State(Phase.SETTLING, "the screen is idle", deadline, End.FINISHED)
        return self._working("no end has been reported")

    def _working(self, cause: str) -> State:
        deadline = (self._redrawn_at if self.is_blind else self._progress_at) + self._limits.stall
        return State(Phase.WORKING, cause, deadline, End.STALLED)

    def _settling(self, cause: str, delay: float) -> State:
        return State(Phase.SETTLING, cause, self._changed_at + delay, End.FINISHED)
