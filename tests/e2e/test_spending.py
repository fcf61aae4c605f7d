"""Claude runs only when there is something to do, and quota to spare."""

import time
from datetime import datetime, timedelta

import pytest

from tests.rig.api import look_around, say, usage_limit

WATCH = "--when-changed", "echo . >> probes; cat state"


def usage(share, resets_at):
    figures = {"status": "allowed", "5h-utilization": str(share), "5h-reset": str(int(resets_at))}
    return say("done", headers={f"anthropic-ratelimit-unified-{k}": v for k, v in figures.items()})


def closed_window():
    opens, closes = (datetime.now() + timedelta(hours=hours) for hours in (2, 3))
    return f"{opens:%H:%M}-{closes:%H:%M}"


def test_polling_runs_claude_at_first_sight_and_at_each_change(cron, api, home):
    probes = home.write("project/probes", "")
    home.write("project/state", "red")
    loop = cron.loop("restart", "0.05", "was {{previous}}, is {{current}}", *WATCH)
    for runs, state in enumerate(["!`id` {{previous}}", "green", "green"], start=1):
        loop.expect(lambda: len(loop.runs) == runs)  # noqa: B023
        enough = len(probes.read_text()) + 6
        loop.expect(lambda: len(probes.read_text()) > enough)  # noqa: B023
        home.write("project/next", state).rename(home.project / "state")
    assert loop.stop().outcomes[:3] == ["ok"] * 3
    assert api.prompts == [
        "was , is red",
        "was red, is !`id` {{previous}}",
        "was !`id` {{previous}}, is green",
    ]
    assert cron.outcomes()[:6] == ["ok", "skipped"] * 3


def test_change_stays_news_until_a_run_succeeds(cron, home):
    home.write("project/state", "red")
    assert cron.run("go", *WATCH, "--verify", "false")["outcome"] == "failed"
    assert cron.run("go", *WATCH)["outcome"] == "ok"
    skipped = cron.run("go", *WATCH)
    assert (skipped["outcome"], skipped["status"]) == ("skipped", 0)


def test_change_during_a_usage_limit_gets_its_own_run(cron, api, home):
    def reply(request):
        if len(api.requests) != 1:
            return say("done") if api.requests else look_around()
        home.write("project/state", "green")
        return usage_limit(time.time() + 2)

    home.use_subscription()
    home.write_settings(autoContinueAtUsageLimit=False)
    home.write("project/state", "red")
    api.default = reply
    loop = cron.loop("restart", "0.1", "it is {{current}}", *WATCH, "--max-runs", 2).wait()
    assert loop.outcomes == ["limited", "ok", "ok"]
    assert api.prompts[-1] == "it is green"


def test_broken_probe_is_a_failure(cron, api):
    run = cron.run("go", *WATCH)
    assert run["outcome"] == "failed"
    assert "--when-changed failed (exit status 1): cat: state" in run["reason"]
    assert not api.requests


@pytest.mark.parametrize("mode", ["restart", "clear"])
def test_max_usage_holds_until_the_window_resets(cron, api, home, mode):
    home.use_subscription()
    api.replies = [usage(0.5, time.time() + 9000), usage(0.85, time.time() + 9000)]
    loop = cron.loop(mode, "0.1", "go", "--max-usage", "80%")
    loop.expect(lambda: "--max-usage: holding for 2h" in loop.err)
    assert loop.stop().outcomes == ["ok", "ok"]

    cron.job("j", "go", type="claude", every="0.3s", max_usage="80%")
    cron.daemon().expect(lambda: cron.records("j"))
    assert "five-hour window" in cron.records("j")[0].reason
    assert len(api.requests) == 2


def test_max_cost_per_day(cron, api):
    api.default = lambda request: say("dear", input_tokens=100_000)
    loop = cron.loop("restart", "0.1", "go", "--max-cost-per-day", "0.01")
    loop.expect(lambda: "--max-cost-per-day: holding" in loop.err)
    assert set(loop.stop().outcomes) == {"ok"}


def test_window(cron, api):
    loop = cron.loop("restart", "1s", "go", "--window", closed_window())
    loop.expect(lambda: "window: holding for " in loop.err)
    cron.job("j", "true", every="0.3s", window=closed_window())
    cron.daemon().expect(lambda: cron.records("j"))
    assert "outside the window" in cron.records("j")[0].reason
    assert cron.execute("j")["outcome"] == "ok"
    assert not api.requests
