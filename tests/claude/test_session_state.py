"""The states of a TUI session from one run to the next."""

from functools import reduce

import pytest

from claude_cron.claude.session_state import SessionEvent, SessionState


def after(events):
    named = (SessionEvent[name] for name in events.split())
    return reduce(SessionState.after, named, SessionState.FRESH).name


@pytest.mark.parametrize(
    ("events", "state"),
    [
        ("TURN_ENDED", "USED"),
        ("TURN_ENDED CONTEXT_RESET", "FRESH"),
        ("TURN_ENDED CONTEXT_RESET CONTEXT_GREW", "USED"),
        ("CUT_OFF TURN_ENDED", "USED"),
        ("CUT_OFF CONTEXT_GREW", "INTERRUPTED"),
        ("CUT_OFF WILL_CONTINUE CONTEXT_GREW", "WAITING_MID_WORK"),
        ("CUT_OFF WILL_CONTINUE WAIT_ENDED", "INTERRUPTED"),
        ("CONTEXT_GREW WILL_CONTINUE", "WAITING"),
        ("CONTEXT_GREW WILL_CONTINUE WAIT_ENDED", "USED"),
        ("CUT_OFF WORK_DROPPED", "USED"),
        ("CUT_OFF WILL_CONTINUE WORK_DROPPED", "USED"),
        ("TURN_ENDED LOOP_ENDED CONTEXT_GREW WORK_DROPPED", "DISCARDED"),
        ("TURN_ENDED LOOP_ENDED CONVERSATION_DROPPED", "FRESH"),
    ],
)
def test_transitions(events, state):
    assert after(events) == state


@pytest.mark.parametrize("state", SessionState)
def test_no_wait_outlasts_the_next_run_or_dropped_work(state):
    assert not state.after(SessionEvent.WAIT_ENDED).is_waiting
    assert not state.after(SessionEvent.WORK_DROPPED).is_waiting
