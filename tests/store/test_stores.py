import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from claude_cron.engine.retention import prune
from claude_cron.model.errors import UserError
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.store.memory import Memory
from claude_cron.store.secrets import read_secrets
from claude_cron.store.store import Store
from claude_cron.store.transcripts import Transcripts


def secret(folder, text):
    (folder / ".env").write_bytes(text.encode())
    (folder / ".env").chmod(0o600)
    return read_secrets(folder, ["KEY"])["KEY"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("\ufeffKEY=a\r\n", "a"),
        ("export KEY = a b  # why", "a b"),
        (r"KEY='a\\b'", r"a\\b"),
        ("KEY: a=b", "a=b"),
        ("KEY=old\nKEY=", ""),
        ('KEY="one\\ntwo\nthree"', "one\ntwo\nthree"),
        ("KEY=pa${X}s$HOME#1", "pa${X}s$HOME#1"),
        ("A=1\nKEY=${A}-$A-\\$A", "1-1-$A"),
        ("A=1\nKEY='$A'", "$A"),
    ],
)
def test_env_file(tmp_path, text, value):
    assert secret(tmp_path, text) == value


@pytest.mark.parametrize(
    ("text", "error"),
    [('A=1\n\nKEY="hunter2', "line 3"), ("hunter2", "line 1"), ("A=1", "lacks KEY")],
)
def test_env_error_quotes_nothing(tmp_path, text, error):
    with pytest.raises(UserError, match=error) as caught:
        secret(tmp_path, text)
    assert "hunter2" not in str(caught.value)


def test_memory_keeps_every_concurrent_write_up_to_its_cap(tmp_path):
    memory = Memory(tmp_path, "j")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: memory.append(str(n), cap=30), range(20)))
    assert sorted(int(record.content) for record in memory.records()) == list(range(20))
    memory.append("x" * 2_000_000, cap=3)
    assert [len(record.content) > 2 for record in memory.records()] == [True, False, False]


def test_retention_that_the_daemon_was_given_holds_for_every_command(tmp_path):
    history, old = Store(tmp_path).history, time.time() - 40 * 86400
    history.save(Run(job="j", started_at=old, outcome=Outcome.OK))
    (tmp_path / "a.jsonl").touch()
    Transcripts(tmp_path).put_away(tmp_path / "a.jsonl")
    os.utime(transcript := tmp_path / "transcripts/a.jsonl", (old, old))
    for days in 0, 90:
        prune(Store(tmp_path), days)
        os.utime(tmp_path / ".retention", (old, old))
        prune(Store(tmp_path))
        assert history.get(1)
        assert transcript.exists()
    (tmp_path / ".retention").write_text("90.000000")  # as release 0.1.0 writes it
    prune(Store(tmp_path), 30)
    assert not history.get(1)
    assert not transcript.exists()


def test_clock_that_jumps_ahead_deletes_nothing_until_it_has_held_for_a_day(tmp_path, monkeypatch):
    store, today = Store(tmp_path), time.time()
    store.history.save(Run(job="j", started_at=today - 29.9 * 86400, outcome=Outcome.OK))

    def prune_at(hours, days=None):
        monkeypatch.setattr(time, "time", lambda: today + hours * 3600)
        before = (stamp := tmp_path / ".retention").exists() and stamp.stat().st_ino
        prune(store, days)
        if stamp.stat().st_ino != before:
            os.utime(stamp, (time.time(), time.time()))
        return bool(store.history.get(1))

    ahead = 40 * 24
    assert all([*map(prune_at, [0, ahead, ahead + 2, ahead + 23]), prune_at(ahead + 23, days=31)])
    assert all([prune_at(1, days=30), prune_at(2), prune_at(ahead)])
    assert not prune_at(ahead + 24)


def test_history_of_a_later_release_is_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "history.db").execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="newer claude-cron"):
        Store(tmp_path).history.get(1)
