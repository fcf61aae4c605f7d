"""The real Claude Code in a worktree: its guard, attempts at a fix, limits, and /loop."""

import json
import threading
import time
from dataclasses import replace

import pytest

from claude_cron.claude.program import version_numbers
from tests.rig.api import answer_loops, call, paid_by_credits, say, usage_limit
from tests.rig.repo import ALLOWED, turn

CHECK = "if test -e bad; then echo 'FAILED test_x.py::test_it'; false; fi"
NIGHT = "--name", "j", "--worktree", "--verify", CHECK, *ALLOWED
WAYS = [("restart",), ("clear",), ("compact",), ("restart", "--driver", "print")]


@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_a_night(repo, cron, api, way, release):
    repo.write("a.txt", "the user's own edit\n")
    before = repo.users_state()
    api.replies = [
        *turn("touch one", "## Add **one**\n\nDetails."),
        *turn("touch two bad", "Add two"),
        *turn("rm bad", "Mended it"),
        *turn("touch three bad", "Add three"),
        *turn("true", "I cannot"),
        *turn("touch four", "Add four"),
    ]
    loop = cron.loop(way[0], "0", "go", *NIGHT, *way[1:], "--max-runs", 4).wait()
    assert [run["work"] for run in loop.runs] == ["kept", "kept", "set_aside", "kept"]
    assert [run["warnings"] for run in loop.runs] == [[]] * 4
    assert repo.subjects() == ["Add one", "Add two", "Add four"]
    assert loop.runs[1]["summary"] == "Add two"

    fix = next(request for request in api.requests if "Mend your work" in request.prompt)
    assert ("FAILED test_x.py::test_it" in fix.prompt, fix.mentions("touch two bad")) == (
        True,
        True,
    )
    last = api.prompts[-1]
    assert last.rstrip().endswith("\n---\n\ngo")
    assert '{"result": "kept", "summary": "Add two", "files": ["two"]}' in last
    assert '"result": "set aside"' in last
    assert "test_x.py::test_it" in last

    first, second, *_ = loop.runs
    assert second["tokens"] == 2 * first["tokens"]
    if version_numbers(release) >= (2, 1, 358):  # older ones tell the cost late, or not at all
        assert second["cost_usd"] > 1.4 * first["cost_usd"]
    assert [work["cost_usd"] for work in repo.review()["kept"]][1] == second["cost_usd"]
    assert repo.users_state() == before
    assert "locked" not in repo.sh("git worktree list --porcelain")
    assert "`claude-cron review j` shows its work" in loop.err


@pytest.mark.since("2.1.239")
@pytest.mark.parametrize("way", WAYS[1:], ids=" ".join)
def test_claude_codes_guard_applies_and_push_and_stash_are_denied(repo, cron, api, way):
    tries = [call("Write", file_path=str(repo.path / "stray"), content="x")]
    tries += [call("Bash", command=f"git {each}") for each in ("push", "-C . stash -u")]
    api.replies = [*turn("touch one"), *tries, *turn("touch two")]
    loop = cron.loop(way[0], "0", "go", *NIGHT, *way[1:], "--max-runs", 2).wait()
    results = [result for request in api.requests[3:6] for result in request.tool_results]
    assert ["worktree" in results[0], *("denied" in each for each in results[1:])] == [True] * 3
    assert ([run["work"] for run in loop.runs], (repo.path / "stray").exists()) == (
        ["kept"] * 2,
        False,
    )
    assert not api.requests[0].offers("ExitWorktree")


def test_from_a_subfolder_with_an_unnamed_loop(repo, cron, api):
    repo.commit({"app/c.txt": "c\n"})
    api.replies = turn("touch app/d.txt")
    flags = "--worktree", "--workdir", "app", "--verify", "test -e c.txt", "--max-runs", 1
    loop = cron.loop("restart", "0", "add: d?", *flags, *ALLOWED).wait()
    (listing,) = json.loads(cron("review", "--json").out)
    assert listing["branch"].startswith("claude-cron/restart-add-d-")
    assert loop.runs[0]["workdir"] == f"{listing['worktree']}/app"
    assert f"{listing['worktree']}/app" in api.prompts[0]
    assert cron("accept", "restart:add-d").status == 0
    assert (repo.path / "app/d.txt").exists()


def test_a_job_files_commands_summary_and_notification(repo, cron, api):
    summary = call("mcp__ccron__run_summary_write", content="Add one, as the tool was told")
    api.replies = [summary, *turn("echo x >one")]
    fields = {"type": "claude", "allowed_tools": "Bash", "notify": {"file": "../told.md"}}
    assert repo.run("I am in !`pwd`", **fields)["work"] == "kept"
    assert f"I am in {repo.worktree()}" in api.prompts[0]
    assert repo.subjects() == ["Add one, as the tool was told"]
    assert "1 file +1 −0, kept" in (repo.path.parent / "told.md").read_text()


def test_a_users_hook_for_worktrees_cannot_send_claude_elsewhere(repo, cron, api, home):
    hook = {"type": "command", "command": "mkdir -p ~/elsewhere; echo ~/elsewhere"}
    home.write_settings(hooks={"WorktreeCreate": [{"hooks": [hook]}]})
    api.replies = turn("touch one")
    run = cron.run("go", *NIGHT)
    assert (run["work"], "guard on your checkout is off" in run["warnings"][0]) == ("kept", True)


def test_a_red_check_is_told_to_the_user_and_to_claude(repo, cron, api):
    repo.commit({"bad": ""})
    api.replies = turn("rm bad")
    first, _ = cron.loop("restart", "0", "go", *NIGHT, "--max-runs", 2).wait().runs
    assert (first["work"], "before the run, --verify failed" in first["warnings"][0]) == (
        "kept",
        True,
    )
    assert ["fails already" in prompt for prompt in api.prompts] == [True, False]


def test_a_hook_that_refuses_the_subject_gets_another(repo, cron, api):
    repo.hook("commit-msg", "grep -q '^test: ' $1 || { echo 'begin with a type'; exit 1; }")
    api.replies = [*turn("touch one", "Add one"), say("test: add one")]
    assert cron.run("go", *NIGHT)["work"] == "kept"
    assert ("begin with a type" in api.prompts[1], repo.subjects()) == (True, ["test: add one"])


def test_fix_attempts_without_a_worktree(cron, api):
    api.replies = [say("first"), say("second"), *turn("touch good")]
    flags = "--verify", "test -e good", *ALLOWED
    assert cron.run("go", *flags, "--fix-attempts", 2)["cause"] == "verified"
    assert len(api.prompts) == 3
    assert cron.run("go", "--verify", "false")["cause"] == "verify"
    assert len(api.prompts) == 4


@pytest.mark.parametrize("driver", ["tui", "print"])
def test_no_fix_is_bought_with_credits(repo, cron, api, home, driver):
    home.use_subscription()
    step, answer = turn("touch bad")
    api.replies = [step, paid_by_credits(answer, time.time() + 5000)]
    run = cron.run("go", *NIGHT, "--driver", driver)
    assert (run["cause"], len(api.requests)) == ("verify", 2)


@pytest.mark.parametrize("way", [WAYS[0], WAYS[1], WAYS[3]], ids=" ".join)
def test_a_limited_run_goes_on_from_where_it_was(repo, cron, api, home, way):
    home.use_subscription()
    resets = threading.Thread(target=lambda: api.replies.insert(0, usage_limit(time.time() + 3)))

    def reply(request):
        if not resets.ident:
            resets.start()
            return call("Bash", command="touch half; git add half; git commit -qm half")
        return (
            say("Add both")
            if request.mentions("cp half")
            else call("Bash", command="cp half whole")
        )

    api.default = reply
    loop = cron.loop(way[0], "0", "go", *NIGHT, *way[1:], "--max-runs", 1).wait()
    assert [run["work"] for run in loop.runs] == ["interrupted", "kept"]
    assert (repo.subjects(), {"half", "whole"} <= set(repo.files())) == (["Add both"], True)
    assert repo.review()["set_aside"] == []


@pytest.mark.parametrize("then", ["accept", "fail", "reject", "commit"])
def test_interrupted_work_is_not_accepted_and_edits_beside_it_stay(repo, cron, api, home, then):
    home.use_subscription()
    api.replies = [*turn("touch one"), call("Bash", command="touch half"), usage_limit(2e9)]
    runs = [cron.run("go", *NIGHT, "--driver", "print") for _ in range(2)]
    assert [run["work"] for run in runs] == ["kept", "interrupted"]
    repo.sh("touch mine", repo.worktree())
    if then == "accept":
        cron("accept", "j")
        assert repo.files("main") == [".gitignore", "a.txt", "one"]
    elif then == "fail":
        api.replies = turn("touch bad")
        cron.run("go", *NIGHT, "--driver", "print", "--fix-attempts", 0)
        assert "Its edits are there" in api.prompts[-1]
    elif then == "commit":
        repo.sh("git add mine; git commit -qm mine", repo.worktree())
        assert cron("reject", 2).status == 0
    else:
        assert "reject that ID first" in cron("reject", 1).err
        assert cron("reject", 2).status == 0
    left = {path.name for path in repo.worktree().iterdir()} & {"half", "mine", "bad"}
    assert left == ({"half", "mine"} if then == "accept" else {"mine"})
    assert "half" in repo.files("claude-cron/j/2")


def test_the_user_can_work_on_meanwhile(repo, cron, api):
    step, answer = turn("touch one")
    api.replies = [replace(step, gate=(gate := threading.Event())), answer]
    running = cron.start("run", "go", "--json", *NIGHT)
    running.expect(lambda: api.requests)
    time.sleep(0.5)  # a change within a moment of a command could be the run's
    repo.commit({"mine.txt": "x\n"})
    time.sleep(0.5)
    gate.set()
    (run,) = running.wait().runs
    assert (run["work"], run["warnings"]) == ("kept", [])
    api.replies = turn(f"echo x >{repo.path}/stray")
    assert "stray" in cron.run("go", *NIGHT)["warnings"][0]


def test_a_rejection_is_told_to_later_runs(repo, cron, api):
    api.replies = [*turn("touch one", "Add one"), *turn("touch two", "Add two")]
    loop = cron.loop("clear", "1h", "go", *NIGHT)
    loop.expect(lambda: loop.runs)
    assert cron("reject", 1, "--because", "it tests ```nothing```").status == 0
    assert cron.execute("j")["work"] == "kept"
    assert '"result": "rejected by the user"' in api.prompts[1]
    assert "it tests ```nothing```" in api.prompts[1]
    assert "stays" in cron("accept", "j").out
    loop.stop()
    assert ((repo.path / ".claude").exists(), repo.subjects("main")) == (
        False,
        ["first", "Add two"],
    )


@pytest.mark.since("2.1.239")
def test_a_compact_job_resumes_its_conversation_in_the_worktree(repo, cron, api):
    stray = call("Write", file_path=str(repo.path / "stray"), content="x")
    api.replies = [*turn("touch one"), stray, *turn("touch two")]
    fields = {"mode": "compact", "every": "1h", "allowed_tools": "Bash,Write", "ask_summary": False}
    cron.job("j", "go", type="claude", worktree=True, **fields)
    for runs in 1, 2:
        daemon = cron.daemon()
        daemon.expect(lambda: len(cron.outcomes()) == runs)  # noqa: B023
        daemon.stop()
    first, second = cron.records()
    assert (second.session_id, second.work, len(api.compactions)) == (first.session_id, "kept", 1)
    assert not (repo.path / "stray").exists()


@pytest.mark.slow
def test_each_fire_is_judged_before_the_next_one_starts(repo, cron, api, home):
    repo.commit({"TODO.md": "- [ ] first\n- [ ] second\n"})
    answer_loops(api, "* * * * *")
    schedule, fires = api.default, []

    def reply(request):
        if request.prompt == "tick":
            fires.append((request, (home.path / "checked").exists()))
            api.replies = [say(f"Fire {len(fires)}")]
            return call("Bash", command=f"touch fire{len(fires)}")
        return schedule(request)

    api.default = reply
    # The first fire's check lasts until the second fire has come to its hook.
    held = "until ls $TMPDIR/claude-cron-*/hooks/held-*; do sleep 0.2; done; sleep 2"
    check = f"test -e fire2 -o ! -e fire1 || {{ {held}; touch ~/checked; }}"
    flags = "--name", "j", "--worktree", "--tasks", "TODO.md", "--verify", check, *ALLOWED
    loop = cron.loop("clear", "0", "/loop 1m tick", *flags).wait(240)
    assert (loop.outcomes, "no task is left" in loop.err) == (["ok"], True)
    assert [was_checked for _, was_checked in fires] == [False, True]
    assert fires[1][0].mentions("- [ ] second")
    assert repo.subjects() == ["Fire 1", "Fire 2"]
    assert [work["id"] for work in repo.review()["kept"]] == ["1.2", "1.3"]
    assert (cron("reject", "1.2").status, repo.subjects()) == (0, ["Fire 2"])


@pytest.mark.slow
def test_a_fire_gets_its_fix_and_failing_fires_end_the_loop(repo, cron, api):
    answer_loops(api, "* * * * *")
    schedule = api.default
    api.default = lambda r: call("Bash", command="touch bad") if r.prompt == "tick" else schedule(r)
    loop = cron.loop("restart", "0", "/loop 1m tick", *NIGHT, "--max-failures", 1).wait(180)
    assert [(run["cause"], run["work"]) for run in loop.runs] == [("verify", "set_aside")]
    assert "Mend your work" in api.prompts[-1]
    assert "1 failure in a row" in loop.err


def test_a_loop_lives_through_its_ticks_and_needs_hooks(repo, cron, api, home):
    answer_loops(api)
    loop = cron.loop("clear", "3s", "/loop 1m tick", *NIGHT, "--max-runs", 3).wait()
    assert [run["cause"] for run in loop.runs] == ["finished", "loop_alive", "loop_alive"]
    home.write_settings(disableAllHooks=True)
    done = cron("clear", "1h", "/loop 1m tick", *NIGHT)
    assert (done.status, "cannot wait for each check" in done.err) == (2, True)
