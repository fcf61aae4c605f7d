"""The three loops, and a /loop inside them."""

import signal
from datetime import datetime

import pytest

from tests.rig.api import answer_loops, call, look_around, loops_started, refuse, say

MODES = ["restart", "clear", "compact"]
LOOP = "/loop 1m tick", "--permission-mode", "default"


def starts(loop):
    return [datetime.fromisoformat(run["started_at"]).timestamp() for run in loop.runs]


@pytest.mark.parametrize("mode", MODES)
def test_context_does_not_grow(cron, api, mode):
    api.replies = [say("first answer")]
    loop = cron.loop(mode, "0.1", "go", "--max-runs", 4).wait()
    assert (loop.outcomes, loop.status) == (["ok"] * 4, 0)
    assert [run["run"] for run in loop.runs] == [1, 2, 3, 4]
    assert api.prompts == ["go"] * 4
    assert abs(api.requests[3].size - api.requests[2].size) < 200
    assert not api.requests[3].mentions("first answer")
    assert api.requests[3].mentions("What happened so far") == (mode == "compact")
    assert len({run["session_id"] for run in loop.runs}) == (1 if mode == "compact" else 4)
    assert loop.err.count("started Claude Code") == (4 if mode == "restart" else 1)
    assert all(run["tokens"] == 120 for run in loop.runs)


def test_no_claude_between_restarts_and_no_run_before_its_tick(cron):
    loop = cron.loop("restart", "1h", "go")
    loop.expect(lambda: "next run in" in loop.err)
    assert cron.claudes() == []
    assert loop.stop().outcomes == ["ok"]


def test_from_end(cron, api):
    api.replies = [say("slow", delay=2)]
    loop = cron.loop("restart", "2s", "go", "--max-runs", 2, "--from-end").wait()
    first, second = starts(loop)
    assert second >= first + loop.runs[0]["duration_s"] + 1.99


def test_off_a_terminal_answers_and_progress_are_apart_and_plain(cron, api):
    api.default = lambda request: say("an \x1b[31manswer\x1b]0;title\x07")
    done = cron("clear", "1s", "go", "--max-runs", 2)
    assert done.out == "an answer\nan answer\n"
    assert "\x1b" not in done.err
    assert all(datetime.fromisoformat(line[:19]) for line in done.err.splitlines())
    assert "ANTHROPIC_API_KEY pays" in done.err.splitlines()[0]
    assert "2 runs (2 ok)" in done.err.splitlines()[-1]


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
@pytest.mark.parametrize("mode", MODES)
def test_there_is_always_exactly_one_loop(cron, api, home, mode, hooks):
    home.write_settings(disableAllHooks=not hooks)
    answer_loops(api)
    loop = cron.loop(mode, "3s", *LOOP, "--max-runs", 3).wait()
    assert loop.outcomes == ["ok"] * 3
    assert loops_started(api) == loop.err.count("started Claude Code")
    assert loops_started(api) == (3 if mode == "restart" else 1)


def test_restart_keeps_a_looping_claude_until_the_next_tick(cron, api):
    answer_loops(api)
    loop = cron.loop("restart", "1h", *LOOP)
    loop.expect(lambda: "the loop is running" in loop.err)
    assert len(cron.claudes()) == 1
    assert (loop.stop().outcomes, loop.status) == (["ok"], 0)


@pytest.mark.slow
def test_fires_count_and_a_large_context_is_reset_early(cron, api):
    answer_loops(api, "* * * * *")
    schedule = api.default
    api.default = lambda r: say("tock", input_tokens=900_000) if r.prompt == "tick" else schedule(r)
    loop = cron.loop("compact", "1h", *LOOP, "--max-context", "60%", "--max-cost", "1")
    (run,) = loop.wait(150).runs
    assert (run["outcome"], run["answer"]) == ("ok", "tock")
    assert run["tokens"] > 900_000
    assert len(api.compactions) == 1
    assert "--max-cost is reached" in loop.err


@pytest.mark.slow
def test_loop_that_has_ended_is_restored_in_a_new_claude(cron, api):
    answer_loops(api, "* * * * *")
    schedule = api.default

    def cancel_at_first_fire(request):
        if request.prompt != "tick":
            return schedule(request)
        created = next(r for r in api.requests if r.tool_results).tool_results[0]
        return call("CronDelete", id=created.split("job ")[1].split()[0])

    api.default = cancel_at_first_fire
    loop = cron.loop("clear", "10s", *LOOP)
    loop.expect(lambda: loops_started(api) == 2, 150)
    assert "the loop has ended" in loop.err
    assert loop.err.count("started Claude Code") == 2


@pytest.mark.parametrize("mode", ["clear", "compact"])
def test_loop_is_restored_at_once_when_claude_dies(cron, api, mode):
    answer_loops(api)
    loop = cron.loop(mode, "1h", *LOOP)
    loop.expect(lambda: "the loop is running" in loop.err)
    cron.claudes()[0].kill()
    loop.expect(lambda: loop.err.count("the loop is running") == 2)
    assert loop.stop().outcomes == ["failed", "ok"]
    assert loops_started(api) == (2 if mode == "clear" else 1)  # it comes back with a conversation


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
@pytest.mark.parametrize("mode", ["clear", "compact"])
def test_claude_is_replaced(cron, api, mode, harm):
    api.replies = [look_around()]
    loop = cron.loop(mode, "3s", "go", "--max-runs", 2, "--from-end")
    loop.expect(lambda: loop.runs)
    cron.claudes()[0].send_signal(harm)
    assert loop.wait().outcomes == ["ok", "ok"]
    assert api.prompts == ["go", "go"]
    assert api.requests[-1].mentions("What happened so far") == (mode == "compact")
    assert cron.processes() == []


def test_compaction_that_fails_does_not_lose_the_run(cron, api, home):
    home.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    api.replies, api.compaction = [look_around()], refuse(500, "api_error", "boom")
    loop = cron.loop("compact", "1s", "go", "--max-runs", 2).wait()
    assert loop.outcomes == ["ok", "ok"]
    assert "/compact did not work" in loop.err
    assert loop.runs[0]["session_id"] == loop.runs[1]["session_id"]


def test_large_context_is_compacted_once_without_waiting_for_the_tick(cron, api):
    api.replies = [look_around(), say("large", input_tokens=130_000)]
    loop = cron.loop("compact", "1h", "go", "--max-context", "120k")
    loop.expect(lambda: api.compactions)
    assert (loop.stop().outcomes, len(api.compactions), api.prompts) == (["ok"], 1, ["go"])
