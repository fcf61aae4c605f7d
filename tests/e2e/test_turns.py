"""A turn never ends early, and never hangs."""

import json

import pytest

from tests.rig.api import call, refuse, say
from tests.rig.home import CLAUDE, CLAUDE_CRON

ALLOW_ALL = "--allowed-tools", "Bash,Agent"


@pytest.fixture(params=["hooks", "no hooks"])
def settings(request):
    return {"disableAllHooks": request.param == "no hooks"}


def test_record_of_a_run(cron, api, release):
    api.replies = [call("Bash", command="sleep 0.3", description="wait"), say("two\nlines")]
    run = cron.run("go", *ALLOW_ALL, "--model", "haiku")
    assert (run["run"], run["outcome"], run["answer"], run["status"]) == (1, "ok", "two\nlines", 0)
    assert run["tokens"] == 240
    assert run["claude_version"] == release
    assert "haiku" in api.requests[0].body["model"]
    (tool,) = run["tools"]
    assert (tool["name"], tool["detail"], tool["result"]) == ("Bash", "sleep 0.3", "ok")
    assert tool["duration_s"] >= 0.3
    assert cron.processes() == []


def test_silent_wait(cron, api, home, settings):
    home.write_settings(prefersReducedMotion=True, **settings)
    api.replies = [say("late", delay=4)]
    (run,) = cron.loop("restart", "1m", "go", "0.2", "--max-runs", 1).wait().runs
    assert (run["outcome"], run["answer"]) == ("ok", "late")


def test_stop_hook_that_blocks(cron, api, home):
    once = "[ -e seen ] || { touch seen; sleep 1; echo keep going >&2; exit 2; }"
    home.write_settings(hooks={"Stop": [{"hooks": [{"type": "command", "command": once}]}]})
    api.replies = [say("too early"), say("really done", delay=1)]
    assert cron.run("go")["answer"] == "really done"


def test_api_retries(cron, api, home, settings):
    home.write_settings(**settings)
    api.replies = [refuse(500, "api_error", "boom")] * 3 + [say("at last")]
    run = cron.run("go")
    assert (run["outcome"], run["answer"]) == ("ok", "at last")


def test_background_agent(cron, api, home, settings):
    home.write_settings(**settings)
    api.replies = [call("Agent", prompt="subtask", description="d", run_in_background=True)]

    def reply(request):
        if request.prompt == "subtask":
            return say("found it", delay=4)
        return say("all done" if request.mentions("found it") else "launched")

    api.default = reply
    run = cron.run("go", *ALLOW_ALL)
    assert (run["answer"], run["tokens"]) == ("all done", 480)


def test_background_shell(cron, api, home, settings):
    home.write_settings(**settings)
    shell = call("Bash", command="sleep 3", description="d", run_in_background=True)
    api.replies = [shell, say("launched"), say("it has finished")]
    assert cron.run("go", *ALLOW_ALL)["answer"] == "it has finished"


def test_background_shell_that_outlasts_its_grace_is_ended(cron, api):
    api.replies = [call("Bash", command="sleep 999", description="d", run_in_background=True)]
    loop = cron.loop("clear", "1h", "go", *ALLOW_ALL, "--stall-timeout", "15s")
    (run,) = loop.expect(lambda: loop.runs)
    assert run["outcome"] == "ok"
    assert any("background shells" in warning for warning in run["warnings"])
    assert [process.pid for process in cron.processes()] == [loop.process.pid]


def test_ticking_status_line_is_kept_and_holds_up_nothing(cron, home):
    tick = "cat >> seen.json; date +%s%N"
    home.write_settings(statusLine={"type": "command", "command": tick, "refreshInterval": 1})
    assert cron.loop("clear", "2s", "go", "--max-runs", 2).wait().outcomes == ["ok", "ok"]
    assert "total_cost_usd" in (home.project / "seen.json").read_text()


@pytest.mark.since("2.1.239")
@pytest.mark.parametrize("mode", ["restart", "clear", "compact"])
def test_safe_mode(cron, api, mode):
    loop = cron.loop(mode, "1s", "go", "--max-runs", 2, "--", "--safe-mode").wait()
    assert [(run["outcome"], run["answer"], run["tokens"]) for run in loop.runs] == [
        ("ok", "done", 120)
    ] * 2
    assert api.prompts == ["go", "go"]
    assert loop.err.count("started Claude Code") == (2 if mode == "restart" else 1)


@pytest.fixture
def blind(home):
    """A wrapper that hides the status file and the transcript, with hooks off."""
    hidden = home.path / "hidden"
    home.write("hidden/.claude.json", (home.path / ".claude.json").read_text())
    home.write("hidden/settings.json", '{"disableAllHooks": true}')
    script = f'#!/bin/sh\nCLAUDE_CONFIG_DIR={hidden} exec {CLAUDE} "$@"\n'
    return "--claude", home.write("wrapper", script, 0o755)


def test_with_no_signal_at_all_the_screen_and_silence_decide(cron, api, blind):
    api.replies = [say("from the screen", delay=3)]
    loop = cron.loop("restart", "1m", "go", "1.5", "--max-runs", 1, *blind).wait()
    assert [(run["outcome"], run["answer"]) for run in loop.runs] == [("ok", "from the screen")]
    assert "the screen is still" in loop.err


def test_with_no_signal_at_all_being_signed_out_is_still_seen(cron, home, blind):
    del home.env["ANTHROPIC_API_KEY"]
    assert cron.run("go", *blind)["outcome"] == "auth"


def test_wrapper_that_does_not_exec(cron, home, settings):
    home.write_settings(**settings)
    wrapper = home.write("wrapper", f'#!/bin/sh\necho hello\n{CLAUDE} "$@"\necho bye\n', 0o755)
    loop = cron.loop("clear", "1s", "go", "--max-runs", 2, "--claude", wrapper).wait()
    assert [(run["answer"], run["tokens"]) for run in loop.runs] == [("done", 120)] * 2
    assert cron.processes() == []


def test_wrapper_keeps_its_own_settings(cron, api, home):
    script = f'#!/bin/sh\nexec {CLAUDE} --settings \'{{"model": "haiku"}}\' "$@"\n'
    assert cron.run("go", "--claude", home.write("wrapper", script, 0o755))["outcome"] == "ok"
    assert "haiku" in api.requests[0].body["model"]


def test_users_own_settings_argument_works_beside_ours(cron, api, home):
    hook = {"type": "command", "command": "touch theirs"}
    given = {"model": "haiku", "hooks": {"Stop": [{"hooks": [hook]}]}}
    home.write("project/mine.json", json.dumps(given))
    done = cron("run", "go", "--verbose", "--", "--settings", "mine.json")
    assert "after Stop" in done.err
    assert "haiku" in api.requests[0].body["model"]
    assert (home.project / "theirs").exists()


def test_config_dir_is_honoured(cron, home):
    home.write("other/.claude.json", (home.path / ".claude.json").read_text())
    home.write("other/settings.json", '{"disableAllHooks": true}')
    home.env["CLAUDE_CONFIG_DIR"] = str(home.path / "other")
    assert cron.run("go")["tokens"] == 120


def test_term_unset(cron, home):
    del home.env["TERM"]
    assert cron.loop("clear", "1s", "go", "--max-runs", 2).wait().outcomes == ["ok", "ok"]


def test_started_from_inside_another_claude_code(cron, api, home):
    inner = f"{CLAUDE_CRON} run inner --json > inner.json"
    api.replies = [call("Bash", command=inner, description="d"), say("inner answer")]
    assert cron.run("outer", *ALLOW_ALL)["outcome"] == "ok"
    run = json.loads((home.project / "inner.json").read_text())
    assert (run["outcome"], run["answer"], run["tokens"]) == ("ok", "inner answer", 120)
