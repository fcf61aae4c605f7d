"""A run may do what its job was given, and no more."""

import json
import time

import pytest

from tests.rig.api import answer_loops, call, say

DRIVERS = pytest.mark.parametrize("driver", ["tui", "print"])
TOUCH = call("Bash", command="touch made")
WIDE_AGENT = "---\nname: fixer\ndescription: d\npermissionMode: acceptEdits\n---\nFix it."


@DRIVERS
@pytest.mark.parametrize("mode", ["default", "dontAsk", "plan"])
def test_plan_mode_is_no_way_to_the_classifier(cron, home, api, driver, mode):
    api.replies = [call("EnterPlanMode"), TOUCH]
    run = cron.run("go", "--allowed-tools", "Read", "--driver", driver, "--permission-mode", mode)
    assert run["outcome"] == "denied"
    assert not (home.project / "made").exists()


@pytest.mark.parametrize("allowed", ["Read", "Read,Agent(fixer)"])
def test_subagent_with_a_wider_mode_has_to_be_allowed_by_name(cron, home, api, allowed):
    home.write("project/.claude/agents/a.md", WIDE_AGENT)
    api.replies = [call("Agent", description="d", prompt="fix", subagent_type="fixer")]
    api.default = lambda request: TOUCH if request.prompt == "fix" else say("done")
    outcome = cron.run("go", "--allowed-tools", allowed)["outcome"]
    is_named = "fixer" in allowed
    assert (outcome == "ok", (home.project / "made").exists()) == (is_named, is_named)


@pytest.mark.since("2.1.239")
def test_users_mode_is_not_lifted_over_the_repositorys(cron, home, api):
    home.write_settings(permissions={"defaultMode": "acceptEdits"})
    home.write("project/.claude/settings.local.json", '{"permissions": {"defaultMode": "plan"}}')
    home.write("project/app/a", "")
    home.make_repository()
    cron("run", "--workdir", "app", "go")
    assert api.requests[0].mentions("Plan mode is active")


@pytest.mark.parametrize(
    ("fields", "settings", "words"),
    [
        ({}, {}, "auto mode: a classifier approves"),
        ({"driver": "print"}, {}, "manual mode"),
        ({"allowed_tools": ["Read"]}, {"defaultMode": "auto"}, "manual mode"),
        ({}, {"defaultMode": "acceptEdits"}, "acceptEdits mode"),
        ({"claude_args": ["--permission-mode", "plan"]}, {}, "plan mode"),
    ],
)
def test_start_up_line_and_doctor_name_the_mode(cron, home, fields, settings, words):
    home.write_settings(permissions=settings)
    cron.job("a", "go", type="claude", **fields)
    assert words in cron("exec", "a").err.splitlines()[0]
    assert words in cron("doctor", "a").out


@pytest.fixture
def overdue_task(home):
    made = int(time.time() - 86400) * 1000
    task = {"id": "a1b2c3d4", "cron": "0 * * * *", "prompt": "pay the bills", "createdAt": made}
    content = json.dumps({"tasks": [task | {"recurring": True}]})
    return home.write("project/.claude/scheduled_tasks.json", content)


def test_folders_task_does_not_fire_and_none_is_left_behind(cron, api, overdue_task):
    before = overdue_task.read_text()
    api.replies = [call("CronCreate", cron="* * * * *", prompt="again", durable=True)]
    loop = cron.loop("clear", "3s", "go", "--permission-mode", "default", "--max-runs", 2).wait()
    assert (loop.outcomes, api.prompts) == (["ok", "ok"], ["go", "go"])
    assert overdue_task.read_text() == before


@pytest.mark.since("2.1.358")
def test_folders_task_that_fires_beside_a_loop_is_on_record_as_such(cron, api, overdue_task):
    answer_loops(api)
    ours = api.default
    api.default = lambda request: say("paid") if "bills" in request.prompt else ours(request)
    loop = cron.loop("clear", "1h", "/loop 1m tick", "--permission-mode", "default")
    loop.expect(lambda: "pay the bills" in api.prompts and "the loop is running" in loop.err)
    loop.expect(lambda: loop.err.rindex("turn ended") > loop.err.rindex("status busy"))
    (run,) = loop.stop().runs
    assert run["answer"] == "scheduled"
    assert run["warnings"] == ["a task of the folder's, not of this job, has fired: pay the bills"]


@pytest.mark.since("2.1.239")
@DRIVERS
@pytest.mark.parametrize("linked", [False, True], ids=["plain", "linked"])
def test_file_tools_cannot_read_our_own_files(cron, home, api, driver, linked):
    base = home.path / "my (cron), jobs"
    for name in ".env", "config.yaml", "transcripts/a.jsonl":
        home.write(f"{base}/{name}", "# needle\n", 0o600)
    if linked:
        (base := home.path / "link").symlink_to(home.path / "my (cron), jobs")
    names = ".env", "config.yaml", "history.db", "transcripts/a.jsonl"
    api.replies = [call("Read", file_path=f"{base.resolve()}/{name}") for name in names]
    api.replies.append(call("Grep", pattern="needle", path=str(home.path), output_mode="content"))
    run = cron.run("go", "--allowed-tools", "Read,Grep", "--base-dir", base, "--driver", driver)
    assert [tool["result"] for tool in run["tools"][:4]] == ["denied"] * 4
    assert not api.requests[-1].mentions("# needle")


def test_commands_that_need_no_permission_cannot_read_our_secrets_either(cron, home, api):
    home.write("project/jobs/.env", "# needle\n", 0o600)
    api.replies = [call("Bash", command="grep -r needle .")]
    assert cron.run("go", "--allowed-tools", "Read", "--base-dir", "jobs")["outcome"] == "denied"
    assert not api.requests[-1].mentions("# needle")


@pytest.mark.parametrize("manage_jobs", [False, True])
def test_only_a_job_that_manages_jobs_can_write_one(cron, home, api, manage_jobs):
    base = home.project / "jobs"
    header = f"workdir: {home.project}\nallowed_tools: [Write]\nmanage_jobs: {manage_jobs}"
    home.write(f"{base}/a.md", f"---\n{header}\n---\ngo\n")
    names = "new.md", "config.yaml", "notes/today.md"
    api.replies = [call("Write", file_path=f"{base}/{name}", content="x") for name in names]
    cron.execute("a", "--base-dir", base)
    assert [(base / name).exists() for name in names] == [manage_jobs, False, True]
