"""No dialog is ever answered for the user, and none hangs a run."""

import json
import shlex

import pytest

from tests.rig.api import call, say
from tests.rig.shop import SHOP, once_connected

TOUCH = call("Bash", command="touch x.txt", description="d")
OPTIONS = [{"label": label, "description": label} for label in "ab"]
QUESTION = {"question": "Which?", "header": "H", "multiSelect": False, "options": OPTIONS}


def external_import(home):
    home.write("project/CLAUDE.md", f"@{home.write('outside.md', 'text')}")


def bypass(home):
    home.env["IS_SANDBOX"] = "1"  # or root may not even ask
    home.write_settings(permissions={"defaultMode": "bypassPermissions"})


AT_START_UP = {
    "trust the folder": lambda home: home.write_state(projects={}),
    "onboarding": lambda home: home.write_state(hasCompletedOnboarding=False),
    "API key": lambda home: home.write_state(customApiKeyResponses={}),
    ".mcp.json": lambda home: home.write(
        "project/.mcp.json", '{"mcpServers": {"x": {"command": "cat"}}}'
    ),
    "settings files": lambda home: home.write(".claude/settings.json", '{"a":'),
    "CLAUDE.md": external_import,
    "bypassing": bypass,
}


def choices(home):
    state = json.loads((home.path / ".claude.json").read_text())
    project = state["projects"].get(str(home.project), {})
    answers = "hasTrustDialogAccepted", "hasClaudeMdExternalIncludesWarningShown"
    return (
        state["hasCompletedOnboarding"],
        state["customApiKeyResponses"],
        [bool(project.get(key)) for key in answers],
        {path: path.read_bytes() for path in home.path.glob("**/.claude/settings*.json")},
    )


@pytest.mark.parametrize("named", AT_START_UP)
def test_at_start_up_it_ends_the_loop_at_once(cron, api, home, named):
    AT_START_UP[named](home)
    before = choices(home)
    loop = cron.loop("clear", "1s", "go").wait()
    (run,) = loop.runs
    assert (run["outcome"], loop.status) == ("blocked", 77)
    assert named in run["reason"]
    assert run["screen"]
    assert choices(home) == before
    assert not api.requests
    assert cron.processes() == []


def test_dialog_that_we_do_not_know(cron):
    run = cron.run("/config")
    assert run["outcome"] == "blocked"
    assert "Config" in run["screen"]


@pytest.mark.since("2.1.358")
def test_auto_mode_behind_a_gateway(cron, api, home):
    del home.env["CLAUDE_CODE_AUTO_MODE_SERVER"]
    api.replies = [call("Bash", command="echo touch x.txt | sh", description="d")]
    run = cron.run("go")
    assert run["outcome"] == "blocked"
    assert "gateway" in run["reason"]
    assert not (home.project / "x.txt").exists()


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_offer_of_auto_mode_never_changes_the_users_default(cron, home, hooks):
    mode = {"defaultMode": "acceptEdits"}
    settings = home.write_settings(permissions=mode, disableAllHooks=not hooks)
    before = settings.read_bytes()
    loop = cron.loop("clear", "1s", "go", "--max-runs", 3).wait()
    assert loop.outcomes == ["ok"] * 3
    assert loop.err.count("started Claude Code") == 1
    assert settings.read_bytes() == before


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
@pytest.mark.parametrize(
    ("reply", "options", "remedy"),
    [
        (TOUCH, ["--allowed-tools", "Read"], "--allowed-tools 'Bash(touch x.txt)'"),
        (call("AskUserQuestion", questions=[QUESTION]), [], "put the answer in the prompt"),
        (call("ExitPlanMode"), ["--permission-mode", "plan"], "--permission-mode"),
    ],
    ids=["permission", "question", "plan"],
)
def test_refused_with_word_that_nobody_is_there(cron, api, home, reply, options, remedy, hooks):
    home.write_settings(disableAllHooks=not hooks)
    api.replies = [reply, say("could not")]
    run = cron.run("go", *options)
    assert (run["outcome"], run["status"], run["answer"]) == ("denied", 77, "could not")
    assert reply.tool in run["reason"]
    assert remedy in run["reason"]
    assert api.requests[1].mentions("nobody is there")
    assert not (home.project / "x.txt").exists()


def test_the_rule_that_is_named_does_allow_it(cron, api, home):
    api.replies = [call("Bash", command="sh -c 'touch x.txt'", description="d")]
    first = list(api.replies)
    reason = cron.run("go", "--allowed-tools", "Read")["reason"]
    rule = shlex.split(reason.split("--allowed-tools ")[1])[0]
    api.replies = first
    assert cron.run("go", "--allowed-tools", rule)["outcome"] == "ok"
    assert (home.project / "x.txt").exists()


@pytest.mark.parametrize(
    "options", [["--permission-mode", "dontAsk"], ["--", "--disallowedTools=Bash(touch *)"]]
)
def test_refusal_that_fires_no_hook_is_still_seen(cron, api, options):
    api.replies = [TOUCH]
    assert cron.run("go", *options)["outcome"] == "denied"


def test_denied_runs_leave_no_backlog_and_do_not_end_the_loop(cron, api):
    api.default = lambda request: say("no") if request.tool_results else TOUCH
    options = "--allowed-tools", "Read", "--max-failures", 1, "--max-runs", 3
    assert cron.loop("clear", "1s", "go", *options).wait().outcomes == ["denied"] * 3


def test_mcp_servers_question_is_declined(cron, api):
    api.default = once_connected("buy")
    run = cron.run("go", "--allowed-tools", "mcp__shop__*", "--", SHOP)
    assert run["outcome"] == "denied"
    assert "decline" in api.requests[-1].tool_results[0]
