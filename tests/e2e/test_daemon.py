"""The daemon, as a process among others."""

import json
import random
import signal
import subprocess
import threading
import time

import pytest

from tests.rig.api import answer_loops, look_around, loops_started, say, usage_limit
from tests.rig.user import eventually


def status(cron):
    return json.loads(cron("status", "--json").out)


def lines(path):
    return path.read_text().split() if path.exists() else []


def test_picks_up_files_and_a_broken_one_disturbs_no_other(cron, home):
    daemon = cron.daemon()
    cron.job("a", "echo one", every="0.5s")
    daemon.expect(lambda: "ok" in cron.outcomes("a"))
    home.write(".claude/cron/b.md", "---\nschedule: */5 * * * *\n")
    home.write(".claude/cron/README.md", "# My jobs\n")
    cron.job("a", "echo two", every="0.5s")
    daemon.expect(lambda: any(run.answer == "two" for run in cron.records("a")))
    assert "b.md:1:" in daemon.err
    assert "README" not in daemon.err
    daemon.process.send_signal(signal.SIGHUP)
    cron("rm", "a")
    daemon.expect(lambda: "a: removed" in daemon.err)
    assert daemon.stop().status == 0
    assert cron.processes() == []


def test_second_daemon_is_refused(cron):
    first = cron.daemon()
    second = cron("start")
    assert second.status == 1
    assert f"process {first.process.pid}" in second.err
    assert status(cron)["daemon"] == {"running": True, "pid": first.process.pid, "problem": None}


def test_ccron_on_the_same_folder_is_noticed(cron, home):
    ccron = home.write("bin/ccron", "#!/bin/sh\nsleep 999\n", 0o755)
    rival = subprocess.Popen([ccron, "start"], env=home.env)
    assert (
        f"ccron already runs the jobs in {home.config}/cron (process {rival.pid})"
        in cron("start").err
    )
    cron.daemon("--base-dir", home.path / "elsewhere")


def test_overlap_and_gates_are_on_record(cron, home):
    cron.job("slow", "sleep 999", every="0.3s")
    cron.job("gated", "touch ran", every="0.3s", enabled_if=["true", "test -e open"])
    daemon = cron.daemon()
    for job, why in ("slow", "still going"), ("gated", "`test -e open`"):
        daemon.expect(lambda: any(why in run.reason for run in cron.records(job)))  # noqa: B023
    daemon.expect(lambda: any(run.repeats > 3 for run in cron.records("slow")))
    daemon.expect(lambda: "slow: run 1 started" in daemon.err)
    assert daemon.stop().status == 0
    assert "stopped" in cron.outcomes("slow")
    assert not (home.project / "ran").exists()


def test_retries_then_a_pause_that_unpause_lifts(cron, home):
    fields = {"every": "3s", "retries": 2, "retry_delay": "0.05s", "max_failures": 1}
    cron.job("j", "test -e fixed", **fields)
    daemon = cron.daemon()
    daemon.expect(lambda: "j: paused: 1 failure in a row" in daemon.err)
    assert [run.attempt for run in cron.records("j") if run.outcome == "failed"][-2:] == [2, 3]
    assert status(cron)["jobs"][0]["state"] == "paused"
    (home.project / "fixed").touch()
    cron("unpause", "j")
    daemon.expect(lambda: "ok" in cron.outcomes("j"))


@pytest.mark.parametrize(
    ("fields", "runs"), [({"max_runs": 2}, 2), ({"stop_when": "ls done"}, 1), ({"at": "1s"}, 1)]
)
def test_job_that_has_had_enough(cron, fields, runs):
    cron.job("j", "touch done", **(fields if "at" in fields else {"every": "0.3s"} | fields))
    cron.job("clock", "true", every="0.5s")
    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes("j").count("ok") == runs)
    ticks = len(cron.outcomes("clock"))
    daemon.expect(lambda: len(cron.outcomes("clock")) > ticks + 2)
    assert cron.outcomes("j").count("ok") == runs
    assert "paused" not in [run.cause for run in cron.records("j")]


def test_max_parallel_queues_claude_but_not_scripts(cron, api):
    api.default = lambda request: say("done", gate=gate)
    gate = threading.Event()
    for name in "abc":
        cron.job(name, name, type="claude", at="1s", driver="print")
    cron.job("script", "true", every="0.5s")
    daemon = cron.daemon("--max-parallel", 2)
    daemon.expect(lambda: len(api.requests) == 2)
    ticks = cron.outcomes("script").count("ok")
    daemon.expect(lambda: cron.outcomes("script").count("ok") > ticks + 1)
    assert sorted(job["state"] for job in status(cron)["jobs"][:3]) == ["queued", *["running"] * 2]
    gate.set()
    daemon.expect(lambda: all(cron.outcomes(name) == ["ok"] for name in "abc"))


@pytest.mark.parametrize("mode", ["clear", "compact"])
def test_long_lived_job(cron, api, mode):
    api.replies = [look_around()]
    cron.job("j", "go", type="claude", every="2s", mode=mode, max_runs=3)
    daemon = cron.daemon()
    daemon.expect(lambda: "`max_runs` is reached" in daemon.err)
    assert cron.outcomes().count("ok") == len(api.prompts) == 3
    assert cron("logs", "-n", 9).out.count("started Claude Code") == 1
    assert len(api.compactions) == (2 if mode == "compact" else 0)
    daemon.expect(lambda: len(cron.processes()) == 1)


def test_idle_loop_holds_no_slot_and_ends_with_its_daemon(cron, api):
    answer_loops(api)
    cron.job(
        "j", "/loop 1m tick", type="claude", every="2s", mode="clear", permission_mode="default"
    )
    daemon = cron.daemon("--max-parallel", 1)
    daemon.expect(lambda: cron.outcomes("j").count("ok") >= 2)
    cron.job("other", "go", type="claude", at="1s")
    daemon.expect(lambda: cron.outcomes("other") == ["ok"])
    daemon.process.kill()
    eventually(lambda: not cron.processes())
    assert (loops_started(api), "failed" in cron.outcomes()) == (1, False), daemon.err


def test_until_ends_a_loop_and_lets_no_event_through(cron, api, home):
    answer_loops(api)
    fields = {"type": "claude", "every": "1h", "mode": "clear", "permission_mode": "default"}
    cron.job("watcher", "true", watch="*.txt", until="2020-01-01")
    daemon = cron.daemon()
    home.write("project/a.txt", "")
    daemon.expect(lambda: "watcher: paused: `until` is reached" in daemon.err)
    cron.job("j", "/loop 1m tick", until="15s", **fields)
    daemon.expect(lambda: cron.outcomes("j") and len(cron.processes()) == 1)
    assert "j is paused: `until` is reached" in cron().out
    assert cron.outcomes("watcher") == []


def test_usage_limit_holds_every_claude_job_across_restarts(cron, api, home):
    home.use_subscription()
    api.default = lambda request: usage_limit(time.time() + 3 * 86400, "seven_day")
    for name in "ab":
        cron.job(name, "go", type="claude", every="1s", max_failures=1)
    cron.job("script", "true", every="1s")
    daemon = cron.daemon("--max-parallel", 1)
    daemon.expect(lambda: "limited" in cron.outcomes())
    daemon.stop()
    ticks = cron.outcomes("script").count("ok")
    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes("script").count("ok") > ticks + 2)
    assert len(api.requests) == 1
    assert "weekly limit" in cron.records("b")[-1].reason
    assert "Claude jobs hold until" in cron().out
    assert "paused" not in cron().out


def test_jobs_hold_while_signed_out_and_go_on_afterwards(cron, api, home):
    key = home.env.pop("ANTHROPIC_API_KEY")
    cron.job("j", "go", type="claude", at="1s", max_failures=1)
    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes() == ["auth"])
    assert status(cron)["hold"]["cause"] == "auth"
    daemon.stop()
    home.env["CLAUDE_CODE_OAUTH_TOKEN"] = key
    daemon = cron.daemon()
    cron.run("signed in again")
    daemon.expect(lambda: cron.outcomes("j") == ["auth", "ok"])


def test_killed_at_random_it_runs_nothing_twice_and_loses_nothing(cron, home):
    chance = random.Random(4)
    for name in "ab":
        cron.job(name, f"echo x >> {name}", schedule="* * * * * *")
    cron.daemon().process.kill()
    for _ in range(12):
        daemon = cron.start("start")
        time.sleep(chance.uniform(0.1, 1.2))
        daemon.process.kill()
        daemon.wait()
    daemon = cron.daemon()
    before = cron.outcomes().count("ok")
    daemon.expect(lambda: cron.outcomes().count("ok") > before + 1)
    cron("pause", "--all")
    daemon.expect(lambda: all("paused" in cron.records(name)[-1].reason for name in "ab"))
    daemon.expect(lambda: len(cron.processes()) == 1)
    daemon.stop()

    for name in "ab":
        runs = cron.records(name)
        assert {run.outcome for run in runs} <= {"ok", "skipped", "missed"}
        ran = [run.due_at for run in runs if run.outcome == "ok"]
        assert len(set(ran)) == len(ran) == len(lines(home.project / name))
        ends = [run.due_at + run.duration_s * (run.outcome == "skipped") for run in runs]
        seconds = round(max(ends) - min(run.due_at for run in runs)) + 1
        assert sum(run.repeats for run in runs) == seconds


def test_worker_that_is_killed_leaves_a_record_and_no_process(cron, home):
    cron.job("j", "echo $PPID > worker; setsid sleep 999 & sleep 999", at="0.5s")
    daemon = cron.daemon()
    (pid,) = daemon.expect(lambda: lines(home.project / "worker"))
    next(process for process in cron.processes() if process.pid == int(pid)).kill()
    daemon.expect(lambda: cron.outcomes() == ["failed"])
    assert len(cron.processes()) == 1
