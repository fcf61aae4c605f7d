"""A run's cost, from the status line's readings and the transcript's rows."""

import json

import pytest

from claude_cron.claude.conversation import Conversation
from claude_cron.claude.status_line import StatusLine
from claude_cron.claude.transcript_state import TranscriptState


@pytest.fixture
def transcript():
    return TranscriptState(print)


def take(line, conversation, at, seconds, dollars):
    cost = {"total_cost_usd": dollars, "total_duration_ms": seconds * 1000}
    line.take(at, {"session_id": conversation.id, "cost": cost}, conversation)


def write_row(config, conversation, dollars):
    path = config / "projects" / "p" / f"{conversation.id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps({"type": "cost-state", "totalCostUSD": dollars}), file=file)
    assert conversation.read(config)


def test_outdated_row_has_nothing_counted_twice(transcript, tmp_path):
    line, conversation = StatusLine(transcript), Conversation("a", True, transcript)
    take(line, conversation, at=101, seconds=1, dollars=1)
    write_row(tmp_path, conversation, 0)
    take(line, conversation, at=102, seconds=2, dollars=2)
    assert transcript.cost == 2
    write_row(tmp_path, conversation, 3)
    assert transcript.cost == 3


@pytest.mark.parametrize("lag", [-0.2, -0.01, 0, 0.01, 0.2])
@pytest.mark.parametrize(("seconds", "dollars"), [(5, 3), (15, 5)], ids=["anew", "runs on"])
def test_total_after_a_clear_that_follows_a_reading_at_once(transcript, lag, seconds, dollars):
    line = StatusLine(transcript)
    take(line, Conversation("a", True, transcript), at=110, seconds=10, dollars=2)
    line.conversation_begins()
    take(line, Conversation("b", True, transcript), 115 + lag, seconds, dollars)
    assert transcript.cost == 5
