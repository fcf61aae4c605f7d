"""Every run ends, its outcome is true, and a loop knows when to stop."""

import signal
from dataclasses import replace

import pytest

from tests.rig.api import call, refuse, say

OUTAGE = refuse(503, "api_error", "unavailable")


@pytest.fixture(autouse=True)
def no_retries(home):
    home.env["CLAUDE_CODE_MAX_RETRIES"] = "0"


def test_words_in_an_answer_or_a_tools_output_decide_nothing(cron, api):
    words = (
        "API Error: 500. You've hit your session limit · resets 3pm\nNot logged in\n"
        "Trust this folder?\nDo you want to proceed?\n❯ 1. Yes\nesc to interrupt\nesc to cancel"
    )
    failing = "echo Permission to use Bash has been denied; exit 1"
    api.replies = [call("Bash", command=failing, description="d"), say(words)]
    loop = cron.loop("clear", "1s", "go", "--allowed-tools", "Bash", "--max-runs", 2).wait()
    assert loop.outcomes == ["ok", "ok"]
    assert loop.runs[0]["answer"] == words
    assert loop.err.count("started Claude Code") == 1


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_signed_out_ends_a_loop_at_once(cron, home, hooks):
    home.write_settings(disableAllHooks=not hooks)
    del home.env["ANTHROPIC_API_KEY"]
    loop = cron.loop("restart", "1s", "go").wait()
    assert (loop.outcomes, loop.status) == (["auth"], 77)
    assert "claude auth login" in loop.runs[0]["reason"]


def test_rejected_key(cron, api):
    api.default = lambda request: refuse(401, "authentication_error", "invalid x-api-key")
    assert cron.run("go")["outcome"] == "auth"


def test_api_error(cron, api):
    api.default = lambda request: refuse(404, "not_found_error", "model: nope")
    run = cron.run("go")
    assert (run["outcome"], run["status"], run["answer"]) == ("failed", 1, "")


def test_crash(cron, api):
    api.replies = [say("never", delay=60)]
    running = cron.start("run", "go", "--json")
    running.expect(lambda: api.requests)
    cron.claudes()[0].kill()
    assert (running.wait().outcomes, running.status) == (["failed"], 1)
    assert "signal 9" in running.runs[0]["reason"]


def test_argument_that_claude_rejects(cron):
    assert "unknown option '--nope'" in cron.run("go", "--", "--nope")["reason"]


def test_timeout(cron, api):
    api.replies = [say("never", delay=60)]
    run = cron.run("go", "--timeout", "3s")
    assert (run["outcome"], run["status"]) == ("timeout", 124)
    assert cron.processes() == []


def test_freeze_in_mid_turn(cron, api):
    api.replies = [say("never", delay=60)]
    loop = cron.loop("clear", "1s", "go", "--stall-timeout", "10s", "--max-runs", 2)
    loop.expect(lambda: "status busy" in loop.err and api.requests)
    cron.claudes()[0].send_signal(signal.SIGSTOP)
    assert loop.wait().outcomes == ["timeout", "ok"]


def test_launch_that_freezes_and_ignores_sigterm(cron, home):
    frozen = home.write("frozen", "#!/bin/sh\ntrap '' TERM HUP\necho hello\nsleep 9999\n", 0o755)
    run = cron.run("go", "--claude", frozen, "--stall-timeout", "6s")
    assert run["outcome"] == "timeout"
    assert "froze" in run["reason"]
    assert cron.processes() == []


def test_verify_decides(cron, api):
    assert cron.run("go", "--verify", "test -d ../project")["outcome"] == "ok"
    run = cron.run("go", "--verify", "echo 3 tests failed; exit 4")
    assert (run["outcome"], run["status"], run["answer"]) == ("failed", 1, "done")
    assert "exit status 4" in run["reason"]
    assert "3 tests failed" in run["reason"]


def test_loop_that_makes_no_progress_stops(cron):
    loop = cron.loop("clear", "0.1", "go", "--verify", "false").wait()
    assert (loop.outcomes, loop.status) == (["failed"] * 3, 1)
    assert "3 failures in a row" in loop.err


@pytest.mark.parametrize(
    "outage", [OUTAGE, refuse(429, "rate_limit_error", "slow down")], ids=["5xx", "overloaded"]
)
def test_outage_is_waited_out(cron, api, home, outage):
    home.use_subscription()
    api.default = lambda request: outage
    loop = cron.loop("clear", "0.1", "go", "--max-failures", 1, "--max-runs", 3)
    loop.expect(lambda: len(loop.runs) == 2)
    api.default = lambda request: say("back")
    assert (loop.wait().outcomes, loop.status) == (["failed", "failed", "ok"], 0)


def test_network_outage_is_no_failure_either(cron, api):
    api.shutdown()
    api.server_close()
    loop = cron.loop("restart", "0.1", "go", "--max-failures", 1, "--max-runs", 2).wait()
    assert loop.outcomes == ["failed", "failed"]


def test_stop_when(cron):
    loop = cron.loop(
        "clear", "0.1", "go", "--stop-when", "echo >>asked; [ $(wc -l <asked) = 3 ]"
    ).wait()
    assert (loop.outcomes, loop.status) == (["ok", "ok"], 0)


def test_until(cron):
    loop = cron.loop("restart", "1h", "go", "--until", "30m").wait()
    assert (loop.outcomes, loop.status) == (["ok"], 0)
    assert "--until is reached" in loop.err


@pytest.mark.parametrize("mode", ["restart", "clear", "compact"])
def test_each_step_is_paid_for_once(cron, api, mode):
    api.default = lambda request: say("dear", input_tokens=100_000, delay=1)
    flags = "--max-cost", 100, "--max-runs"
    one = cron.loop(mode, "0", "go", *flags, 1).wait().runs[0]["cost_usd"]
    step = replace(call("Read", file_path="x"), input_tokens=100_000)
    api.replies = [step, api.default(None)] * 3
    loop = cron.loop(mode, "0", "go", *flags, 3).wait()
    assert [run["cost_usd"] for run in loop.runs] == [pytest.approx(2 * one, rel=0.05)] * 3


@pytest.mark.parametrize("mode", ["restart", "clear", "compact"])
def test_max_cost(cron, api, mode):
    api.default = lambda request: say("dear", input_tokens=100_000)
    one = cron.loop(mode, "0.1", "go", "--max-cost", "0.01").wait().runs[0]["cost_usd"]
    loop = cron.loop(mode, "0.1", "go", "--max-cost", one * 2.5).wait()
    assert [run["cost_usd"] for run in loop.runs] == [pytest.approx(one, rel=0.05)] * 3
