"""Nothing is bought that the user has not asked for."""

import json
import time
from functools import cache

import pytest

from claude_cron.claude.tui_driver import GO_ON
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.policy import will_retry
from claude_cron.model.run import Run
from tests.rig.api import Reply, answer_loops, call, look_around, paid_by_credits, say
from tests.rig.home import DUMMY_KEY

DRIVERS = pytest.mark.parametrize("driver", ["tui", "print"])
WAYS = pytest.mark.parametrize("way", ["restart", "restart --driver print", "clear", "compact"])
MANUAL = "--permission-mode", "default"
HOLDING = "usage limit: holding for"


@pytest.fixture
def plan(home):
    home.use_subscription()
    home.env["CLAUDE_CODE_SUBSCRIPTION_TYPE"] = "max"


def past_the_limit(api, reply, seconds=5000):
    """The limit resets that long after the first request, however late a busy machine sends it."""
    reset = cache(lambda: int(time.time()) + seconds)
    api.default = lambda request: (
        paid_by_credits(reply, reset()) if time.time() < reset() else say("after the reset")
    )


@WAYS
def test_run_on_credits_is_interrupted_before_its_next_step(cron, api, plan, way):
    past_the_limit(api, look_around())
    loop = cron.loop(*way.split(), "0.1", "go")
    loop.expect(lambda: HOLDING in loop.err)
    assert [(run["outcome"], run["cause"]) for run in loop.stop().runs] == [("limited", "credits")]
    assert "--use-credits" in loop.runs[0]["reason"]
    assert len(api.requests) == 1


@DRIVERS
def test_credits_end_a_run_without_hooks_too(cron, home, api, plan, driver):
    home.write_settings(disableAllHooks=True)
    past_the_limit(api, call("Bash", command="sleep 3"))
    assert cron.run("go", "--driver", driver, *MANUAL)["cause"] == "credits"
    assert len(api.requests) <= 2


@DRIVERS
def test_credits_end_a_turn_that_a_stop_hook_keeps_going(cron, home, api, plan, driver):
    objection = {"type": "command", "command": "echo more >&2; exit 2"}
    home.write_settings(hooks={"Stop": [{"hooks": [objection]}]})
    past_the_limit(api, say("done", delay=2))
    assert cron.run("go", "--driver", driver)["cause"] == "credits"
    assert len(api.requests) <= 2


def test_interrupted_run_goes_on_after_the_reset(cron, api, plan):
    past_the_limit(api, look_around(), seconds=15)
    loop = cron.loop("restart", "0.1", "go", "--max-runs", 1).wait()
    assert loop.outcomes == ["limited", "ok"]
    assert (len(api.requests), api.requests[1].prompt) == (2, GO_ON.text)


@WAYS
def test_last_reply_on_credits_stands_and_everything_then_holds(cron, api, plan, way):
    past_the_limit(api, say("all done"))
    loop = cron.loop(*way.split(), "0.1", "go")
    loop.expect(lambda: HOLDING in loop.err)
    (run,) = loop.stop().runs
    assert (run["outcome"], run["answer"]) == ("ok", "all done")
    assert "usage credits" in run["warnings"][0]
    assert cron.run("by hand")["cause"] == "credits"
    assert (len(api.requests), api.compactions) == (1, [])


def test_user_is_told_of_the_hold_though_the_run_was_ok(cron, home, api, plan):
    past_the_limit(api, say("all done"))
    cron.run("go", "--notify", "{file: told, on: limited}")
    assert "usage credits" in (home.project / "told").read_text()


def test_loop_inside_does_not_fire_on_credits(cron, api, plan):
    answer_loops(api)
    schedule = api.default
    api.default = lambda request: (
        paid_by_credits(say("ok"), time.time() + 5000)
        if request.tool_results
        else schedule(request)
    )
    loop = cron.loop("clear", "1h", "/loop 1m tick", *MANUAL)
    loop.expect(lambda: HOLDING in loop.err)
    assert (loop.outcomes, cron.claudes()) == (["limited"], [])


@DRIVERS
def test_use_credits_opts_in_and_lifts_no_hold(cron, api, plan, driver):
    past_the_limit(api, look_around())
    assert cron.run("go")["outcome"] == "limited"
    reset = time.time() + 5000
    api.replies = [paid_by_credits(each, reset) for each in [look_around(), say("bought")] * 2]
    opted_in = cron.loop(
        "restart", "0.1", "go", "--use-credits", "--driver", driver, "--max-runs", 2
    )
    assert opted_in.wait().outcomes == ["ok", "ok"]
    assert cron.run("go")["outcome"] == "limited"
    assert len(api.requests) == 5


def test_job_with_a_token_of_its_own_holds_only_itself(cron, api, plan):
    past_the_limit(api, look_around())
    cron.job("own", "go", type="claude", env={"CLAUDE_CODE_OAUTH_TOKEN": "another-dummy"})
    assert [cron.execute("own")["cause"] for _ in range(2)] == ["credits"] * 2
    assert len(api.requests) == 1
    api.default = lambda request: say("done")
    assert cron.run("go")["outcome"] == "ok"


def test_hold_outlasts_a_run_that_another_account_pays_for(cron, home, api, plan):
    past_the_limit(api, look_around())
    cron.run("go")
    api.replies = [say("done")]
    settings = json.dumps({"apiKeyHelper": f"echo {DUMMY_KEY}"})
    assert cron.run("go", "--", "--settings", settings)["outcome"] == "ok"
    assert (cron.run("go")["cause"], len(api.requests)) == ("credits", 2)


def test_hold_outlasts_a_long_run_on_credits_without_hooks(cron, home, api, plan):
    home.write_settings(disableAllHooks=True)
    past_the_limit(api, say("done"))
    cron.run("go")
    api.replies = [paid_by_credits(call("Bash", command="sleep 15"), time.time() + 5000)]
    assert cron.run("go", "--use-credits", "--allowed-tools", "Bash")["outcome"] == "ok"
    assert (cron.run("go")["cause"], len(api.requests)) == ("credits", 3)


@pytest.mark.parametrize("fields", [{"mode": "clear"}, {}], ids=["resident", "restart"])
def test_lifted_hold_stays_lifted(cron, api, plan, fields):
    past_the_limit(api, look_around())
    cron.job("a", "go", type="claude", watch="*.txt", **fields)
    daemon = cron.daemon()
    cron.home.write("project/a.txt", "")
    daemon.expect(lambda: cron.outcomes("a") == ["limited"])
    api.default = lambda request: say("the plan pays again")
    cron.run("go", "--use-credits")
    daemon.expect(lambda: cron.outcomes("a") == ["limited", "ok"])


def test_event_that_comes_during_a_hold_gets_its_own_prompt(cron, home, api, plan):
    past_the_limit(api, look_around(), seconds=20)
    cron.job("a", "handle {{file_path}}", type="claude", watch="*.txt")
    daemon = cron.daemon()
    home.write("project/first.txt", "")
    daemon.expect(lambda: cron.outcomes() == ["limited"])
    home.write("project/second.txt", "")
    daemon.expect(lambda: cron.outcomes() == ["limited", "ok", "ok"])
    first, resumed, second = (request.prompt for request in api.requests)
    assert ("first.txt" in first, resumed, "second.txt" in second) == (True, GO_ON.text, True)


def test_running_loop_is_closed_when_another_run_meets_the_limit(cron, api, plan):
    answer_loops(api)
    loop = cron.loop("clear", "1h", "/loop 1m tick", *MANUAL)
    loop.expect(lambda: "the loop is running" in loop.err)
    past_the_limit(api, look_around())
    cron.run("other")
    loop.expect(lambda: HOLDING in loop.err and not cron.claudes(), patience=30)


@pytest.mark.parametrize("mode", ["clear", "compact"])
def test_loop_of_a_job_without_a_timetable_ends_with_its_run(cron, home, api, mode):
    answer_loops(api)
    cron.job("a", "/loop 1m tick", type="claude", mode=mode, watch="*.txt", allowed_tools="Read")
    daemon = cron.daemon()
    home.write("project/a.txt", "")
    daemon.expect(lambda: cron.outcomes() == ["ok"])
    assert (cron.records()[0].warnings, cron.claudes()) == (["its /loop ends with this run"], [])


def test_answer_that_quotes_the_notice_holds_nothing(cron, api, plan):
    api.default = lambda request: say("```\n" + " " * 40 + "You're now using usage credits\n```")
    loop = cron.loop("clear", "0.1", "go", "--max-runs", 2).wait()
    assert [run["warnings"] for run in loop.runs] == [[], []]


@pytest.mark.since("2.1.358")
def test_fast_mode_needs_use_credits(cron, home, api):
    home.write_settings(fastMode=True)
    home.env["CLAUDE_CODE_SKIP_FAST_MODE_ORG_CHECK"] = "1"
    cron.run("go")
    cron.run("go", "--use-credits")
    assert [request.body.get("speed") for request in api.requests] == [None, "fast"]


@pytest.mark.parametrize(
    ("settings", "payer"),
    [
        ({"env": {"ANTHROPIC_API_KEY": DUMMY_KEY}}, "the API key in ANTHROPIC_API_KEY pays"),
        ({"env": {"ANTHROPIC_AUTH_TOKEN": DUMMY_KEY}}, "the token in ANTHROPIC_AUTH_TOKEN pays"),
        ({"apiKeyHelper": f"echo {DUMMY_KEY}"}, "the key from `apiKeyHelper` pays"),
    ],
    ids=["key", "token", "helper"],
)
def test_payer_from_the_settings_is_named(cron, home, plan, settings, payer):
    home.write_settings(**settings)
    for said in cron("run", "go").err, cron("doctor").out, cron.daemon().err:
        assert payer in said
        assert DUMMY_KEY not in said


@WAYS
def test_max_run_cost_ends_a_run_in_mid_turn(cron, api, way):
    api.default = lambda request: Reply(tool="Read", input={"file_path": "x"}, input_tokens=10_000)
    flags = "--model", "opus", "--max-run-cost", 0.1, "--max-runs", 1
    (run,) = cron.loop(*way.split(), "1h", "go", *flags).wait().runs
    assert (run["outcome"], run["cause"]) == ("failed", "run_cost")
    assert 0.1 <= run["cost_usd"] < 0.16


@DRIVERS
def test_run_whose_last_reply_passes_max_run_cost_stands(cron, api, driver):
    api.replies = [say("dear", input_tokens=100_000)]
    run = cron.run("go", "--max-run-cost", 0.01, "--driver", driver)
    assert (run["outcome"], run["answer"]) == ("ok", "dear")


def test_run_that_has_spent_its_cap_is_not_retried():
    run = Run(job="a", trigger="schedule", started_at=0)
    run.conclude(Verdict(Cause.RUN_COST, ""), 1, str)
    assert not will_retry(Job(prompt="go", retries=2), run)


def test_max_run_cost_is_refused_where_it_cannot_be_kept(cron, home, api):
    home.write_settings(disableAllHooks=True)
    assert "cannot be kept" in cron("run", "go", "--max-run-cost", 1).err
    assert not api.requests


def test_daily_cap_counts_all_jobs_and_loops_together(cron, home, api):
    home.write(".claude/cron/config.yaml", "max_total_cost_per_day: $0.60\n")
    api.default = lambda request: say("dear", input_tokens=100_000)  # from 0.30 to 0.59
    cron.run("by hand")
    loop = cron.loop("restart", "0.1", "go")
    loop.expect(lambda: "`max_total_cost_per_day`: holding" in loop.err)
    cron.job("claude", "go", type="claude", every="1s")
    cron.job("script", "true", every="1s")
    daemon = cron.daemon()
    daemon.expect(lambda: "ok" in cron.outcomes("script"))
    daemon.expect(lambda: "in config.yaml is spent" in cron("status").out)
    assert len(api.requests) == 2


def test_daily_cap_that_cannot_be_read_holds_runs(cron, home, api):
    home.write(".claude/cron/config.yaml", "max_total_cost_per_day: plenty\n")
    cron.job("claude", "go", type="claude", every="1s")
    cron.daemon().expect(lambda: "is queued: held" in cron("status").out)
    assert "config.yaml:1" in json.dumps(cron("doctor").out)
    assert not api.requests
