"""`clear` keeps its process whatever the user's editor and keys are, and sets off neither."""

import json
import shutil
import subprocess

import pytest

from tests.rig.api import call
from tests.rig.home import CLAUDE

EDIT, TRAP = "chat:externalEditor", "command:trap"
NO_DEFAULTS = {"ctrl+g": None, "ctrl+x ctrl+e": None}
WARNING = "each prompt needs a new Claude Code"


@pytest.fixture
def editor(home):
    return str(home.write("ed", '#!/bin/sh\ntouch "$HOME/opened"; printf edited > "$1"\n', 0o755))


@pytest.fixture
def loop(cron, api, home):
    """Does three runs, which must go well and set off nothing of the user's."""
    home.write(".claude/commands/trap.md", "A key of the user's was pressed.")

    def run(*args):
        done = cron.loop("clear", "1s", "go", "--max-runs", 3, *args).wait()
        assert done.outcomes == ["ok"] * 3
        assert api.prompts == ["go"] * 3
        assert not (home.path / "opened").exists()
        assert "does not respond" not in done.err
        return done

    return run


def processes(loop):
    return loop.err.count("started Claude Code")


def warnings(loop):
    return [warning for run in loop.runs for warning in run["warnings"] if WARNING in warning]


def bind(home, bindings, context="Chat", folder=".claude"):
    content = {"bindings": [{"context": context, "bindings": bindings}]}
    home.write(f"{folder}/keybindings.json", json.dumps(content))


@pytest.mark.parametrize("name", ["my files", 'it\'s "$odd" `é`;\\\t*'])
def test_odd_temporary_folder(loop, home, name):
    (home.path / name).mkdir()
    home.env["TMPDIR"] = str(home.path / name)
    assert processes(loop()) == 1


def test_temporary_folder_where_nothing_can_be_executed(loop, home):
    mount = 'mount -t tmpfs -o noexec tmpfs "$TMPDIR" && exec "$@"'
    home.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.call([*home.launcher, "true"], env=home.env):
        pytest.skip("this machine gives a process no mounts of its own")
    assert processes(loop()) == 1


@pytest.mark.parametrize(
    ("file", "variable"),
    [
        (".claude/settings.json", "VISUAL"),
        (".claude/settings.json", "EDITOR"),
        ("project/.claude/settings.json", "VISUAL"),
        ("project/.claude/settings.local.json", "VISUAL"),
    ],
)
def test_editor_in_a_settings_file(loop, home, editor, file, variable):
    home.write(file, json.dumps({"env": {variable: editor}}))
    assert processes(loop()) == 1


def test_editor_in_the_users_own_settings_argument(loop, home, editor):
    hook = {"hooks": [{"type": "command", "command": 'echo "$MINE" > seen'}]}
    given = {"env": {"VISUAL": editor, "MINE": "kept"}, "hooks": {"Stop": [hook]}}
    assert processes(loop("--", "--settings", json.dumps(given))) == 1
    assert (home.project / "seen").read_text() == "kept\n"


def test_editor_that_a_wrapper_sets(loop, home, editor):
    wrapper = home.write("wrapper", f'#!/bin/sh\nVISUAL={editor} exec {CLAUDE} "$@"\n', 0o755)
    assert processes(loop("--claude", wrapper)) == 1


def test_editor_that_is_no_valid_command(loop, home):
    home.env["VISUAL"] = "/opt/Jo's editor"
    assert processes(loop()) == 1


@pytest.mark.parametrize("variable", ["VISUAL", "EDITOR"])
def test_editor_from_the_settings_still_opens_for_the_user(cron, home, editor, variable):
    home.env["EDITOR"] = "false"
    home.write_settings(env={variable: editor})
    terminal = cron.terminal("clear", "1h", "go")
    terminal.expect("run 1 ok")
    terminal.send("\x07")
    terminal.expect("❯ edited")
    assert (home.path / "opened").exists()


@pytest.mark.parametrize(
    "bindings",
    [
        {"ctrl+g": None},
        {"ctrl+g": TRAP},
        {"ctrl+g t": TRAP},
        {"ctrl+g": TRAP, "ctrl+x ctrl+e": TRAP, "alt+e": EDIT},
        NO_DEFAULTS | {"ctrl+k e": EDIT},
        {"enter": TRAP, "ctrl+x enter": TRAP, "shift+enter": "chat:submit"},
    ],
    ids=["unbound", "rebound", "begins a chord", "moved", "moved to a chord", "Enter moved"],
)
def test_rebound_keys(loop, home, bindings):
    bind(home, bindings)
    assert processes(loop()) == 1


def test_escape_that_would_approve_is_not_pressed(cron, api, home):
    home.write_settings(disableAllHooks=True)  # so that only a key could refuse
    bind(home, {"escape": "select:accept"}, "Select")
    api.replies = [call("Bash", command="touch approved", description="d")]
    assert cron.run("go", "--permission-mode", "default")["outcome"] == "blocked"
    assert not (home.project / "approved").exists()


def test_keys_in_the_folder_that_a_wrapper_names(loop, home):
    bind(home, {"ctrl+g": TRAP}, folder="other")
    home.write("other/.claude.json", (home.path / ".claude.json").read_text())
    script = f'#!/bin/sh\nCLAUDE_CONFIG_DIR=$HOME/other exec {CLAUDE} "$@"\n'
    assert processes(loop("--claude", home.write("wrapper", script, 0o755))) == 1


def test_no_key_for_the_editor_is_told_once(loop, home):
    bind(home, {"ctrl+g": TRAP, "ctrl+x ctrl+e": None})
    (warning,) = warnings(loop())
    assert f"keybindings.json leaves no key for `{EDIT}`" in warning


def test_managed_editor_is_told_once(loop, home, editor):
    home.manage(env={"VISUAL": editor})
    (warning,) = warnings(loop())
    assert "the managed settings name an editor" in warning


def test_wrapper_with_settings_of_its_own_is_told_once(loop, home, editor):
    settings = home.write("theirs.json", json.dumps({"env": {"VISUAL": editor}}))
    script = f'#!/bin/sh\nexec {CLAUDE} --settings {settings} "$@"\n'
    (warning,) = warnings(loop("--claude", home.write("wrapper", script, 0o755)))
    assert "move it to `claude_args`" in warning
