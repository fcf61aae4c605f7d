"""`hook`, and the entries in the user's settings that feed it."""

import json
import shlex
import subprocess
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from claude_cron.claude.user_hooks import unheard
from claude_cron.cli import cli
from claude_cron.model.hook_filter import HOOK_EVENTS
from tests.rig.api import call, say
from tests.rig.user import OnTerminal

THEIRS = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}


def report(home, event, **payload):
    """Run the installed hook as Claude Code does."""
    groups = json.loads((home.config / "settings.json").read_text())["hooks"][event]
    done = subprocess.run(
        ["/bin/sh", "-c", groups[-1]["hooks"][0]["command"]],
        input=json.dumps({"hook_event_name": event, **payload}).encode(),
        env=home.env,
        capture_output=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_install_and_uninstall_touch_only_ours(cron, home):
    settings = home.config / "settings.json"
    original = json.dumps({"model": "ö", "hooks": THEIRS})
    settings.symlink_to(home.write("dotfiles/settings.json", original))
    assert "Added" in cron("hooks", "install").out
    assert "already" in cron("hooks", "install").out
    assert json.loads(settings.read_text())["hooks"].keys() == set(HOOK_EVENTS)
    assert [backup.read_text() for backup in home.config.glob("*.bak")] == [original]
    assert "Removed" in cron("hooks", "uninstall").out
    assert settings.is_symlink()
    assert json.loads(settings.read_text()) == json.loads(original)

    for broken in "{,", '{"hooks": {"Stop": {}}}', "[]":
        settings.write_text(broken)
        assert "mend it first" in cron("hooks", "install").err
        assert settings.read_text() == broken


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CRON_DIR", str(tmp_path / "cron"))
    return tmp_path / "settings.json"


def hooks(*args):
    return CliRunner().invoke(cli, ["hooks", *args], standalone_mode=False).output


@pytest.mark.parametrize("content", ["", " \n"])
def test_empty_settings_take_the_hooks(settings, content):
    settings.write_text(content)
    assert "Added" in hooks("install")


@pytest.mark.parametrize("disabled", [True, False])
def test_a_setting_that_silences_the_hooks_is_named(settings, disabled):
    settings.write_text(json.dumps({"disableAllHooks": disabled}))
    assert ("disableAllHooks" in hooks("install")) == disabled
    job = SimpleNamespace(hook=SimpleNamespace(event="Stop"))
    assert bool(unheard(job, settings.with_name("cron"))) == disabled


def test_uninstall_names_another_base_directory(settings):
    theirs = {"hooks": {"Stop": [{"hooks": [{"command": c} for c in ("", "'", "d=/a/events;")]}]}}
    settings.write_text(json.dumps(theirs))
    hooks("install", "--base-dir", str(settings.with_name("it's; other")))
    _, advice, _ = hooks("uninstall").split("`")
    assert "remain" not in hooks(*shlex.split(advice)[2:])
    assert json.loads(settings.read_text()) == theirs


def test_all_nine_events_and_none_without_a_daemon(cron, home):
    for event in HOOK_EVENTS:
        cron.job(event, 'echo "$EVENT $SESSION_ID"', hook=event)
    assert "run `claude-cron hooks install`" in cron("validate").err
    cron("hooks", "install")
    report(home, "Stop", session_id="early")
    daemon = cron.daemon()
    for event in HOOK_EVENTS:
        report(home, event, session_id="s")
    daemon.expect(lambda: len(cron.outcomes()) >= len(HOOK_EVENTS))
    assert sorted(run.answer for run in cron.records()) == sorted(f"{e} s" for e in HOOK_EVENTS)
    daemon.process.kill()
    daemon.wait()
    report(home, "Stop", last_assistant_message="x" * 1_000_000)
    assert not list((home.config / "cron" / "events").glob("*.*"))


def test_the_tui_edits_a_file_and_a_formatter_runs_on_it(cron, home, api):
    cron("hooks", "install")
    subprocess.run(["git", "init", "-qb", "work"], cwd=home.project, env=home.env, check=True)
    hook = {"event": "PostToolUse", "tools": ["Write", "Edit"], "path": r"\.tsx?$"}
    (shop := home.project / "shop").mkdir()
    script = 'sed -i "s/  */ /g" "$FILE_PATH"; echo $GIT_BRANCH $GIT_DIRTY'
    cron.job("format", script, hook=hook, workdir=str(shop))
    cron.job("ours", "write", type="claude", driver="print", permission_mode="acceptEdits")
    daemon = cron.daemon()
    ours, notes, source = (shop / name for name in ("ours.ts", "a.md", "$(touch x).ts"))
    paths = ours, notes, home.project / "outside.ts", source
    writes = [call("Write", file_path=str(path), content="a   b") for path in paths]
    api.replies = [writes[0], say("done"), *writes[1:], say("all written")]
    cron.execute("ours")
    tui = OnTerminal([str(home.bin / "claude"), "--permission-mode=acceptEdits", "write"], home)
    tui.expect("all written")
    daemon.expect(lambda: cron.outcomes("format"))
    assert "hook error" not in tui.text
    assert [path.read_text() for path in paths] == ["a   b", "a   b", "a   b", "a b"]
    assert [run.answer for run in cron.records("format")] == ["work true"]
    assert not (shop / "x").exists()
