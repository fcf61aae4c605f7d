"""What a job's TUI session needs before its next run, as named states and their transitions.

The state outlasts a process, since a new one can resume the conversation. An event that the table
does not list for a state leaves that state as it is.
"""

from enum import Enum, auto


class SessionState(Enum):
    FRESH = auto()  # the context is new or has just been reset, so the prompt can go in
    USED = auto()  # the context has grown, and is reset before the next prompt
    INTERRUPTED = auto()  # a usage limit has cut work off, which the next run takes up
    WAITING = auto()  # Claude Code means to retry the prompt by itself when the limit resets
    WAITING_MID_WORK = auto()  # the same, and if it does not, there is work to take up
    DISCARDED = auto()  # the conversation is to be dropped, as it would bring an ended /loop back

    @property
    def is_waiting(self) -> bool:
        return self in (SessionState.WAITING, SessionState.WAITING_MID_WORK)

    def after(self, event: SessionEvent) -> SessionState:
        return _TRANSITIONS[event].get(self, self)


class SessionEvent(Enum):
    TURN_ENDED = auto()  # a run's own turn, with no usage limit in its way
    CUT_OFF = auto()  # a usage limit has ended a run's own turn, after some work
    CONTEXT_GREW = auto()  # any other turn: a fire, a person's, or one refused by a limit at once
    CONTEXT_RESET = auto()
    WILL_CONTINUE = auto()  # Claude Code has said that it goes on when the limit resets
    WAIT_ENDED = auto()  # the next run has started
    WORK_DROPPED = auto()
    LOOP_ENDED = auto()
    CONVERSATION_DROPPED = auto()


_State, _Event = SessionState, SessionEvent
_TRANSITIONS: dict[SessionEvent, dict[SessionState, SessionState]] = {
    _Event.TURN_ENDED: dict.fromkeys(_State, _State.USED),
    _Event.CUT_OFF: dict.fromkeys(_State, _State.INTERRUPTED),
    _Event.CONTEXT_GREW: {_State.FRESH: _State.USED},
    _Event.CONTEXT_RESET: {_State.USED: _State.FRESH},
    _Event.WILL_CONTINUE: {
        _State.USED: _State.WAITING,
        _State.INTERRUPTED: _State.WAITING_MID_WORK,
    },
    _Event.WAIT_ENDED: {
        _State.WAITING: _State.USED,
        _State.WAITING_MID_WORK: _State.INTERRUPTED,
    },
    _Event.WORK_DROPPED: {
        _State.INTERRUPTED: _State.USED,
        _State.WAITING: _State.USED,
        _State.WAITING_MID_WORK: _State.USED,
    },
    _Event.LOOP_ENDED: dict.fromkeys(_State, _State.DISCARDED),
    _Event.CONVERSATION_DROPPED: dict.fromkeys(_State, _State.FRESH),
}
