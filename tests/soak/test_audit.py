"""The audit finds what it is there to find."""

import pytest

from claude_cron.model.run import Run
from claude_cron.model.state import JobState
from tests.soak import audit
from tests.soak.model import Exchange

PROMPT, ANSWER = Exchange("j", 11, prompts=1, tool="Read"), Exchange("j", 12, answer="a")


def run(at, outcome="ok", **fields):
    usual = {"id": at, "job": "j", "trigger": "schedule", "due_at": at, "duration_s": 5}
    return Run(started_at=at, outcome=outcome, **usual | fields)


def kinds(violations):
    return [violation.partition(":")[0] for violation in violations]


@pytest.mark.parametrize(
    ("runs", "log", "found"),
    [
        ([run(10, answer="a"), run(20, "missed")], [PROMPT, ANSWER], []),
        ([run(10)], [PROMPT], ["false ok"]),
        ([run(10, answer="b")], [PROMPT, ANSWER], ["false ok"]),
        ([run(10, answer="a"), run(20, answer="a")], [PROMPT, ANSWER], ["false ok"]),
        ([run(10, answer="a")], [PROMPT._replace(flaw="was refused"), ANSWER], ["false ok"]),
        ([run(10, answer="a")], [PROMPT._replace(tool="Agent"), ANSWER], ["unwarned"]),
        ([run(10, "failed")], [PROMPT, PROMPT], ["duplicate"]),
        ([run(10, "failed"), run(13, "failed")], [], ["duplicate"]),
        ([run(10, "skipped")], [PROMPT], ["unrecorded"]),
        ([run(10, "running")], [], ["unaccounted"]),
    ],
)
def test_work(runs, log, found):
    assert kinds(audit.work(runs, log)) == found


@pytest.mark.parametrize(
    ("runs", "found"),
    [
        ([run(10), run(20, "skipped", repeats=2)], []),
        ([run(10), run(30)], ["unaccounted"]),
        ([run(10), run(10, "missed"), run(30)], ["duplicate"]),
        ([run(10), run(15, trigger="retry", due_at=10), run(20), run(30)], ["duplicate"]),
    ],
)
def test_due_times(runs, found):
    state = JobState(anchor=3, seen=31)
    assert kinds(audit.due_times(runs, state, interval=10)) == found


def test_ticks():
    printed = [{"outcome": "ok"}, {"outcome": "failed"}]
    assert kinds(audit.ticks([run(10), run(20, "failed", number=2)], printed)) == []
    assert kinds(audit.ticks([run(10), run(20, number=2)], printed)) == ["unaccounted"]
