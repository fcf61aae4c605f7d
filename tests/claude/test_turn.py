"""Events, in the orders in which Claude Code sends them, replayed against the state machine."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_cron.claude.events import (
    Asked,
    Attended,
    Exited,
    Recorded,
    Seen,
    Started,
    Status,
    Stopped,
    Submitted,
    TeamChanged,
    Typed,
)
from claude_cron.claude.screen_parser import View, read_screen
from claude_cron.claude.turn import End, Limits, Turn

TRUST = Seen(read_screen([" Trust this folder?", " ❯ No, exit"]))
PERMISSION = Seen(read_screen(["Do you want to proceed?", "❯ 1. Yes"]))
BUSY, STILL = Seen(View("❯ go", "", busy=True)), Seen(View("❯ go\n● done", ""))


def replay(*script, **limits):
    """How and when the turn ends. A string is a status; Submitted and Stopped stamp themselves."""
    turn = Turn(Limits(**limits), now=0)
    for now, event in script:
        if turn.state.deadline <= now:
            break
        if isinstance(event, Submitted | Stopped):
            event = event._replace(at=now)
        turn.observe(Status(now, event) if isinstance(event, str) else event, now)
    return turn.state.then, round(max(turn.state.deadline, 0), 1)


BEGIN = (0.1, Started()), (0.2, "idle"), (0.3, Submitted(0)), (0.4, "busy")
STOP = Stopped(0)

REPLAYS = {
    "plain": ([*BEGIN, (5, STOP), (5.01, "idle")], End.FINISHED, 5),
    "a teammate works, and then idles": (
        [*BEGIN, (5, Stopped(0, teammates=1)), (5.01, "idle"), (60, TeamChanged(idle=1))],
        End.FINISHED,
        62,
    ),
    "a notice follows the answer": (
        [*BEGIN, (5, STOP), (5, Recorded(complete=True)), (5.01, "waiting")],
        End.FINISHED,
        6,
    ),
    "a dialog comes in mid-turn, after a Stop that was blocked": (
        [*BEGIN, (5, STOP), (6, Recorded(complete=False)), (7, "waiting")],
        End.BLOCKED,
        9,
    ),
    "status lags behind the hooks": (
        [(0.2, "idle"), (0.3, Submitted(0)), (9, "busy"), (10, STOP), (10.01, "idle")],
        End.FINISHED,
        10,
    ),
    "another Stop hook blocks": (
        [*BEGIN, (5, STOP), (60, STOP), (60.01, "idle")],
        End.FINISHED,
        60,
    ),
    "background agent, with idle between the turns": (
        [
            *BEGIN,
            (5, Stopped(0, agents=1)),
            (5.1, "idle"),
            (35, Submitted(0)),
            (36, STOP),
            (36, "idle"),
        ],
        End.FINISHED,
        36.5,
    ),
    "background shell": ([*BEGIN, (5, Stopped(0, shells=1)), (5, "shell")], End.SHELLS_LEFT, 605),
    "no hooks": (
        [(0.2, "idle"), (0.4, "busy"), (7, "idle"), (7.1, Recorded(True))],
        End.FINISHED,
        7,
    ),
    "Esc": ([*BEGIN, (5, "idle")], End.FINISHED, 7),
    "hooks but no status": ([(1, Submitted(0)), (1, STILL), (90, STOP)], End.FINISHED, 91),
    "no signal": ([(1, BUSY), (40, STILL), (42, STILL), (44, STILL)], End.FINISHED, 45),
    "old answers on a resumed screen": ([(0.1, STILL), (0.2, Started())], End.UNHEARD, 60.2),
    "nothing progresses": ([*BEGIN, (900, Recorded(False)), (1000, BUSY)], End.STALLED, 2700),
    "frozen start": ([], End.UNHEARD, 60),
    "crash": ([*BEGIN, (2, Exited(-9))], End.EXITED, 0),
    "known dialog, nobody there": ([(0.5, TRUST)], End.BLOCKED, 2.5),
    "known dialog, somebody there": (
        [(0, Attended(True)), (1, TRUST), (30, Typed())],
        End.BLOCKED,
        150,
    ),
    "question without a hook": ([*BEGIN, (3, "waiting"), (3, PERMISSION)], End.UNANSWERED, 5),
    "question that the hook refuses": (
        [*BEGIN, (3, "waiting"), (3, Asked("Bash")), (6, "busy"), (7, STOP), (7.01, "idle")],
        End.FINISHED,
        7,
    ),
    "a dialog's words while it works": ([*BEGIN, (1, TRUST)], End.STALLED, 1800.4),
}


@pytest.mark.parametrize(("script", "end", "at"), REPLAYS.values(), ids=REPLAYS)
def test_replay(script, end, at):
    assert replay(*script) == (end, at)


EVENTS = st.sampled_from(
    [
        Started(),
        Submitted(0),
        STOP,
        Stopped(0, agents=1),
        Recorded(True),
        Typed(),
        TRUST,
        BUSY,
        STILL,
    ]
)
STATES = st.sampled_from(["idle", "busy", "shell", "waiting"])


@given(st.lists(EVENTS))
def test_never_finishes_while_the_status_is_busy(events):
    assert replay((0, "busy"), *enumerate(events, 1))[0] is End.STALLED


@given(st.lists(EVENTS | STATES))
def test_always_ends_within_its_timeout(events):
    assert replay(*enumerate(events), timeout=10)[1] <= 10
