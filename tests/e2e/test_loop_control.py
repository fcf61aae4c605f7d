"""Loops that other commands find, steer and end."""

import json
import os
import signal
import threading

import psutil
import pytest

from tests.rig.api import answer_loops, call, look_around, loops_started, say
from tests.rig.user import eventually


def loops(cron):
    return json.loads(cron("status", "--json").out)["loops"]


def started(cron, *args, mode="restart", interval="1h", **options):
    loop = cron.loop(mode, interval, "go", "--name", "mine", *args, **options)
    loop.expect(lambda: loop.runs)
    return loop


@pytest.fixture
def other_folder(home):
    folder = home.write("other/.keep", "").parent
    trusted = {"hasTrustDialogAccepted": True}
    home.write_state(projects={str(home.project): trusted, str(folder): trusted})
    return folder


def test_prompts_that_begin_alike_are_two_loops(cron):
    def review(topic):
        return cron.run("--when-changed", "echo v1", f"review the latest commit for {topic}")

    runs = [review(topic) for topic in ("security", "docs", "docs")]
    assert [run["outcome"] for run in runs] == ["ok", "ok", "skipped"]
    assert {run["job"] for run in runs} == {"run:review-the-latest-commit"}


def test_namesakes_share_no_spending_and_commands_prefer_the_current_folder(cron, other_folder):
    capped = "--max-cost-per-day", "0.0001"
    there = started(cron, *capped, "--workdir", other_folder, interval="0")
    there.expect(lambda: "--max-cost-per-day: holding for" in there.err)
    here = started(cron, *capped)
    assert [run["workdir"] for run in cron.history("--job", "mine")] == [here.runs[0]["workdir"]]
    assert "mine is waiting: held: --max-cost-per-day is spent" in cron("status").out

    elsewhere = cron("stop", "mine", cwd="/")
    assert (elsewhere.status, str(there.process.pid) in elsewhere.err) == (2, True)
    assert cron("stop", "mine").out == "Stopped mine\n"
    assert (here.wait().status, there.process.poll()) == (0, None)
    cron("stop", there.process.pid)
    assert there.wait().status == 0


def test_second_of_the_same_loop_is_refused(cron):
    first = started(cron)
    second = cron("clear", "1h", "other words", "--name", "mine")
    assert (second.status, f"as process {first.process.pid}" in second.err) == (1, True)


@pytest.mark.parametrize("which", ["mine", "--all"])
def test_pause_starts_no_run_and_keeps_the_conversation(cron, api, which):
    api.replies = [look_around()]
    loop = started(cron, mode="compact")
    cron("pause", which)
    loop.expect(lambda: not cron.claudes())
    assert [(shown["state"], shown["next_run"]) for shown in loops(cron)] == [("paused", None)]
    assert len(loop.runs) == 1
    cron("unpause", which)
    loop.expect(lambda: len(loop.runs) == 2)
    assert loop.runs[0]["session_id"] == loop.runs[1]["session_id"]


def test_pause_ends_an_inner_loop_until_unpause(cron, api):
    answer_loops(api)
    loop = cron.loop(
        "clear", "1h", "/loop 1m tick", "--name", "mine", "--permission-mode", "default"
    )
    loop.expect(lambda: "the loop is running" in loop.err)
    cron("pause", "mine")
    loop.expect(lambda: loop.outcomes == ["ok"] and not cron.claudes())
    cron("unpause", "mine")
    loop.expect(lambda: loops_started(api) == 2)


def test_exec_runs_a_live_loop_now_though_it_is_paused(cron, api):
    loop = started(cron)
    cron("pause", "mine")
    api.replies = [say("on request")]
    run = cron.execute("mine")
    assert (run["answer"], run["trigger"], run["run"], run["status"]) == (
        "on request",
        "hand",
        2,
        0,
    )
    loop.expect(lambda: loop.outcomes == ["ok", "ok"])
    assert cron("exec", "mine", "--dry-run").out.endswith("\n\ngo\n")


@pytest.mark.parametrize(("flags", "outcome"), [([], "stopped"), (["--after-run"], "ok")])
def test_stop_ends_a_loop_at_once_or_after_its_run(cron, api, flags, outcome):
    api.replies = [say("done", gate=(gate := threading.Event()))]
    loop = cron.loop("restart", "0", "go", "--name", "mine")
    loop.expect(lambda: api.requests)
    assert cron("stop", "mine", *flags).status == 0
    gate.set()
    assert (loop.wait().outcomes, loop.status) == ([outcome], 0)
    assert "has ended" in cron("stop", "mine").err


def test_attach_waits_through_the_gaps(cron, api):
    started(cron)
    terminal = cron.terminal("attach", "mine")
    for words in "first", "second":
        terminal.expect("waiting for its next run")
        api.replies = [call("Read", file_path=words), say("done", gate=(gate := threading.Event()))]
        running = cron.start("exec", "mine")
        terminal.expect("❯ go")
        gate.set()
        assert running.wait().status == 0
    cron("stop", "mine")
    terminal.expect("mine has ended")


def test_detached_loop_outlives_its_terminal(cron):
    terminal = cron.terminal("restart", "1h", "go", "--name", "mine", "--detach")
    terminal.expect("Started mine as process")
    assert terminal.wait() == 0
    terminal.child.close()
    eventually(lambda: cron.outcomes() == ["ok"])
    (shown,) = loops(cron)
    assert psutil.Process(shown["pid"]).terminal() is None
    assert cron.execute("mine")["outcome"] == "ok"
    cron("stop", "mine")
    eventually(lambda: not cron.claudes() and not loops(cron))


def test_loop_that_cannot_work_is_not_detached(cron, home):
    untrusted = cron("restart", "1h", "go", "--detach", "--workdir", home.bin)
    assert (untrusted.status, "trust" in untrusted.err) == (2, True)
    started(cron)
    again = cron("restart", "1h", "go", "--detach", "--name", "mine")
    assert (again.status, again.out, "already runs" in again.err) == (1, "", True)


def test_killed_loop_is_reported_and_can_start_again(cron, web):
    loop = started(cron, "--notify", f"{{webhook: '{web.url}', on: [ended]}}")
    loop.expect(lambda: len(cron.processes()) == 1)
    os.kill(loop.process.pid, signal.SIGKILL)
    loop.wait()
    (ending,) = json.loads(cron("status", "--json").out)["ended_loops"]
    assert (ending["job"], ending["cause"]) == ("mine", "cut_off")
    eventually(lambda: web.events() == ["ended"])
    assert started(cron).outcomes == ["ok"]


def test_exec_that_a_loop_never_gets_to_fails_and_leaves_nothing_queued(cron, api):
    api.replies = [say("done", gate=(gate := threading.Event()))]
    loop = cron.loop("restart", "1h", "go", "--name", "mine", "--max-runs", 1)
    loop.expect(lambda: api.requests)
    interrupted, waiting = cron.start("exec", "mine"), cron.start("exec", "mine")
    eventually(lambda: len(cron.queued()) == 2)
    interrupted.process.send_signal(signal.SIGINT)
    eventually(lambda: len(cron.queued()) == 1)
    gate.set()
    assert (waiting.wait().status, "the loop ended before" in waiting.err) == (1, True)
    assert (cron.queued(), len(api.requests)) == ([], 1)


def test_job_file_is_not_hidden_by_a_loop_further_away(cron, home):
    cron.run("go", "--name", "digest", "--workdir", home.path, "--driver", "print")
    cron.job("digest", "true")
    cron.execute("digest")
    assert str(home.project) in [run["workdir"] for run in cron.history("--job", "digest")]
