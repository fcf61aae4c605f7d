"""What loops have in common with job files, and a loop that becomes one."""

import pytest

from claude_cron.store.job_files import JobFiles
from tests.rig.api import call, look_around, usage_limit


def test_back_to_back_and_failures_still_back_off(cron):
    loop = cron.loop("restart", "0", "go", "--max-runs", 2)
    assert (loop.wait().outcomes, "next run in" in loop.err) == (["ok", "ok"], False)
    failing = cron.loop("restart", "0", "go", "--verify", "false", "--max-runs", 2).wait()
    assert (failing.outcomes, "next run in" in failing.err) == (["failed"] * 2, True)


@pytest.mark.parametrize("mode", ["restart", "clear", "compact"])
def test_prompt_file_steers_the_loop(cron, api, home, mode):
    api.replies = [look_around()]
    file = home.write("project/p.md", "first text\n")
    loop = cron.loop(mode, "1h", "--prompt-file", "p.md", "--name", "mine")
    loop.expect(lambda: loop.runs)
    file.write_text("second text\n")
    second = cron.execute("mine")
    file.write_text("")
    empty = cron.execute("mine")
    file.unlink()
    missing = cron.execute("mine")
    assert [prompt.strip() for prompt in api.prompts] == ["first text", *["second text"] * 3]
    assert second["warnings"] == []
    assert "is empty" in empty["warnings"][0]
    assert "cannot read" in missing["warnings"][0]
    assert (second["session_id"] == loop.runs[0]["session_id"]) == (mode == "compact")


def test_memory_goes_before_the_users_text_which_stays_as_it_is(cron, api):
    text = "look at !`date` and {{date}}"
    api.replies = [call("mcp__ccron__memory_summary_write", content="the oven is hot")]
    assert cron.loop("restart", "0", text, "--memory", 5, "--max-runs", 2).wait().status == 0
    first, second = api.prompts
    assert first == text
    assert second.startswith("## Prior memory")
    assert second.endswith(f"the oven is hot\n\n---\n\n{text}")


def test_retries_of_a_loop_count_once_and_tell_only_the_last_failure(cron, web):
    flags = "--retries", 2, "--retry-delay", "0.1", "--notify", f"{{webhook: '{web.url}'}}"
    loop = cron.loop("restart", "1h", "go", "--verify", "false", "--max-runs", 1, *flags).wait()
    assert [(run["run"], run["attempt"]) for run in loop.runs] == [(1, 1), (1, 2), (1, 3)]
    assert (loop.status, [post.json["attempt"] for post in web.posts]) == (1, [3])


def test_run_exits_as_its_last_try(cron):
    check = "test -e tried || ! touch tried"
    done = cron("run", "go", "--json", "--verify", check, "--retries", 2, "--retry-delay", "0.1")
    assert (done.outcomes, done.status) == (["failed", "ok"], 0)


def test_goal_that_is_met_already_costs_nothing(cron, api):
    loop = cron.loop("restart", "1h", "go", "--stop-when", "true").wait()
    assert (loop.status, api.requests, cron.records()) == (0, [], [])
    assert "--stop-when succeeded" in loop.err


def test_limited_run_does_not_use_up_max_runs(cron, api, home):
    home.use_subscription()
    api.replies = [usage_limit(2_000_000_000)]
    loop = cron.loop("restart", "1h", "go", "--max-runs", 1)
    loop.expect(lambda: "usage limit: holding for" in loop.err)
    assert loop.outcomes == ["limited"]


def test_new_from_an_ended_loop_behaves_the_same(cron, api, home):
    text = "explain !`touch ran` and {{date}}"
    api.replies = [call("mcp__ccron__memory_summary_write", content="the oven is hot")]
    flags = "--until", "06:30", "--max-runs", 1, "--memory", 3, "--allowed-tools", "Read,Grep"
    passed_on = "--", "--append-system-prompt", "be brief"
    cron.loop("clear", "1h", text, "--name", "mine", *flags, *passed_on).wait()
    made = cron("new", "nightly", "--from", "mine", "--model", "opus")
    assert (made.status, "has become the daily `window`" in made.out) == (0, True)

    job = JobFiles(home.config / "cron").get("nightly").job
    assert (job.mode, job.every, job.until, str(job.window)[-6:]) == ("clear", 3600, None, "-06:30")
    assert (job.model, job.allowed_tools) == ("opus", ("Read", "Grep"))
    assert cron.execute("nightly")["outcome"] == "ok"
    assert api.prompts[-1].endswith(f"the oven is hot\n\n---\n\n{text}")
    assert "be brief" in api.requests[-1].system
    assert not (home.project / "ran").exists()


def test_secret_in_a_loop_is_not_stored_and_its_job_is_paused(cron, home):
    home.write(".claude/cron/.env", "TOKEN=a-long-secret-value\n", 0o600)
    flags = "--name", "mine", "--max-runs", 1, "--verify", "true a-long-secret-value"
    cron.loop("restart", "1h", "use a-long-secret-value", *flags).wait()
    assert "it is paused" in cron("new", "j", "--from", "mine").out
    stored = b"".join(path.read_bytes() for path in home.config.glob("cron/history.db*"))
    assert b"a-long-secret-value" not in stored


def test_new_takes_a_prompt_file_variables_and_arguments(cron, home):
    home.write("project/p.md", "- tidy up\n")
    flags = "--prompt-file", "p.md", "--env", "A=1", "--env", "B=x=y"
    assert cron("new", "j", *flags, "--", "--add-dir", "/srv").status == 0
    job = JobFiles(home.config / "cron").get("j").job
    assert (job.prompt, job.env) == ("- tidy up", {"A": "1", "B": "x=y"})
    assert job.claude_args == ("--add-dir", "/srv")
    assert "NAME=VALUE" in cron("new", "k", "go", "--env", "A").err
    assert "there is no loop nosuch" in cron("new", "k", "--from", "nosuch").err
