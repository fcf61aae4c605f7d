"""The user's own conversations and hooks are left to them."""

import threading
from pathlib import Path

import pytest

from tests.rig.api import say
from tests.rig.home import CLAUDE
from tests.rig.user import OnTerminal


@pytest.mark.parametrize("talks", [True, False], ids=["written in and closed", "only open"])
def test_conversation_that_the_user_has_joined_is_theirs(cron, home, api, talks):
    released = threading.Event()
    api.replies = [say("the run's answer", gate=released)]
    run = cron.start("run", "the run's prompt")
    run.expect(lambda: api.requests and list(home.config.glob("projects/*/*.jsonl")))
    users = OnTerminal([str(CLAUDE), "-c"], home)
    users.expect("the run's prompt")
    if talks:
        users.expect("for shortcuts" if "for shortcuts" in users.text else "shift+tab")
        users.send("my own words")
        users.expect("❯ my own words")
        users.send("\r")
        users.expect("● done")
        users.child.terminate()
        users.wait()
    released.set()
    run.wait()
    assert Path(cron.records()[0].transcript).exists()
    assert not list(home.config.glob("cron/transcripts/*.jsonl"))


def slow_hook(event, seconds, **more):
    hook = {"type": "command", "command": f"sleep {seconds}; touch {event}", **more}
    return {event: [{"hooks": [hook]}]}


@pytest.mark.parametrize("mode", ["restart", "clear"])
def test_hooks_get_their_time_at_a_normal_end(cron, home, mode):
    hooks = slow_hook("SessionEnd", 8, timeout=60) | slow_hook("Stop", 3, **{"async": True})
    home.write_settings(hooks=hooks)
    assert cron.loop(mode, "1h", "go", "--max-runs", 1).wait().outcomes == ["ok"]
    assert {path.name for path in home.project.iterdir()} == {"SessionEnd", "Stop"}


def test_hook_that_runs_from_the_start_for_ever_is_not_waited_for(cron, home, api):
    api.replies = [say("done", delay=1)]
    home.write_settings(hooks=slow_hook("SessionStart", 999, **{"async": True}))
    assert cron.run("go")["warnings"] == []


def test_stop_does_not_wait_for_hooks(cron, home):
    hooks = slow_hook("SessionEnd", 50, timeout=60) | slow_hook("Stop", 50, **{"async": True})
    home.write_settings(hooks=hooks)
    loop = cron.loop("clear", "1h", "go")
    loop.expect(lambda: loop.runs)
    loop.stop()
    assert (list(home.project.iterdir()), cron.processes()) == ([], [])
