"""At a usage limit we wait, and send nothing meanwhile."""

import time
from datetime import datetime

import pytest

from tests.rig.api import answer_loops, call, loops_started, refuse, say, usage_limit

LOOP = "/loop 1m tick", "--permission-mode", "default"
WEEK = 7 * 86400


@pytest.fixture(autouse=True)
def plan(home):
    home.use_subscription()


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_run_is_limited_and_picks_nothing_from_the_menu(cron, api, home, hooks):
    home.write_settings(disableAllHooks=not hooks)
    reset = int(time.time()) + WEEK // 2
    api.default = lambda request: usage_limit(reset, "seven_day")
    run = cron.run("go")
    assert (run["outcome"], run["status"]) == ("limited", 75)
    assert datetime.fromisoformat(run["resets_at"]).timestamp() == pytest.approx(reset, abs=60)
    assert len(api.requests) == 1


def test_hold_is_shared_but_a_run_by_hand_tries_anyway(cron, api):
    api.replies = [usage_limit(time.time() + WEEK // 2, "seven_day")]
    first = cron.loop("clear", "0.1", "go")
    first.expect(lambda: "usage limit: holding for 3d" in first.err)
    assert (first.stop().outcomes, first.status) == (["limited"], 0)

    second = cron.loop("restart", "0.1", "other")
    second.expect(lambda: "usage limit: holding for 3d" in second.err)
    assert second.stop().runs == []
    assert len(api.requests) == 1

    assert cron.run("by hand")["outcome"] == "ok"
    assert cron.loop("restart", "1s", "go", "--max-runs", 1).wait().outcomes == ["ok"]


@pytest.mark.slow
@pytest.mark.since("2.1.358")
@pytest.mark.parametrize("mode", ["restart", "clear"])
def test_claudes_own_continue_is_neither_cancelled_nor_doubled(cron, api, mode):
    api.replies = [usage_limit(time.time() + 15), say("carried on")]
    loop = cron.loop(mode, "1s", "go", "--max-runs", 1, "--max-failures", 1).wait(200)
    assert [(run["outcome"], run["answer"]) for run in loop.runs] == [
        ("limited", ""),
        ("ok", "carried on"),
    ]
    assert len(api.requests) == 2
    assert "goes on by itself" in loop.err


@pytest.mark.parametrize("mode", ["restart", "clear", "compact"])
def test_otherwise_we_take_up_interrupted_work_once(cron, api, home, mode):
    home.write_settings(autoContinueAtUsageLimit=False)
    resets = []

    def limit_after_some_work(request):
        if resets:
            return say("carried on")
        resets.append(int(time.time()) + 8)
        return usage_limit(resets[0])

    api.replies, api.default = [call("Bash", command="echo half-way")], limit_after_some_work
    loop = cron.loop(mode, "1h", "go", "--max-runs", 1, "--allowed-tools", "Bash").wait(200)
    assert loop.outcomes == ["limited", "ok"]
    _, _, continued = api.requests
    assert continued.received_at > resets[0] - 60  # some releases tell only the minute
    assert continued.mentions("half-way")
    assert "usage limit has reset" in continued.prompt


@pytest.mark.slow
def test_inner_loop_does_not_fire_into_the_limit(cron, api):
    answer_loops(api, "* * * * *")
    schedule = api.default
    api.default = lambda r: usage_limit(time.time() + 6) if r.prompt == "tick" else schedule(r)
    loop = cron.loop("clear", "1h", *LOOP)
    loop.expect(lambda: loop.runs, 150)
    assert (loop.outcomes, cron.claudes()) == (["limited"], [])
    loop.expect(lambda: loops_started(api) == 2)


def test_no_credit_is_tried_again_in_an_hour(cron, api):
    too_low = "Your credit balance is too low to access the Anthropic API."
    api.default = lambda request: refuse(400, "invalid_request_error", too_low)
    loop = cron.loop("restart", "1s", "go")
    loop.expect(lambda: "holding for 1h" in loop.err or "holding for 59m" in loop.err)
    assert [(run["outcome"], run["resets_at"]) for run in loop.runs] == [("limited", None)]
