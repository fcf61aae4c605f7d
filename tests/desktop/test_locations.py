import subprocess
import sys

import pytest

from claude_cron.desktop import locations
from tests.desktop.rig import change, write

# Libraries choose by platform for themselves; our own modules must not need these.
WITHOUT_POSIX = """
import builtins, os, sys
POSIX = {"fcntl", "termios", "tty", "pty", "pwd", "grp", "resource", "pexpect", "ptyprocess"}
real = builtins.__import__
def guarded(name, globals=None, *args, **options):
    ours = (globals or {}).get("__name__", "").startswith("claude_cron")
    assert not (ours and name in POSIX), f"{globals['__name__']} imports {name}"
    return real(name, globals, *args, **options)
builtins.__import__ = guarded
import filelock
del os.fchmod, os.fork, os.getuid
from claude_cron.cli import cli
for command in sys.argv[1:]:
    cli.main(command.split(), standalone_mode=False)
"""


@pytest.mark.processes
def test_the_commands_need_nothing_that_windows_lacks(desktop):
    commands = [
        "set kiln --disabled",
        f"apply --ignore-app-state --registry {desktop.registry.name}",
    ]
    commands += ["paths", "list", "status", "history", "check", "skill", "install --print"]
    script = [
        sys.executable,
        "-c",
        WITHOUT_POSIX,
        *(f"desktop {c}" for c in commands),
        "import desktop",
    ]
    subprocess.run(script, check=True, cwd=desktop.registry.parent)
    assert desktop.tasks()["kiln"]["enabled"] is False


def test_each_systems_data_roots(desktop, monkeypatch):
    home = desktop.home
    for name in "APPDATA", "LOCALAPPDATA", "XDG_CONFIG_HOME":
        monkeypatch.setenv(name, str(home / name))
    for package in "Claude_abc", "AnthropicPBC.Claude_abc", "Other_abc":
        (home / "LOCALAPPDATA/Packages" / package).mkdir(parents=True)

    def roots(platform):
        return [str(root.relative_to(home)) for root in locations.data_roots(platform)]

    assert roots("win32") == [
        "APPDATA/Claude",
        "LOCALAPPDATA/Packages/Claude_abc/LocalCache/Roaming/Claude",
        "LOCALAPPDATA/Packages/AnthropicPBC.Claude_abc/LocalCache/Roaming/Claude",
        "LOCALAPPDATA/Claude-Data",
    ]
    assert roots("darwin") == ["Library/Application Support/Claude"]
    assert roots("linux") == ["XDG_CONFIG_HOME/Claude", ".claude-desktop"]


def test_each_request_reaches_its_store(desktop, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(desktop.home / "config"))
    code = desktop.add_registry("code", desktop.task("kiln"), desktop.task("lint"))
    assert "--store" in desktop("set", "kiln", "--disabled", status=2)
    desktop("set", "kiln", "--disabled", "--store", "code")
    desktop.queue_by_hand(change("lint", model="a"), change("kiln", model="b"))
    new = ["--cron", "1 2 * * *", "--body-file", write(desktop.home / "body", "Go.")]
    desktop("create", "deps", *new, "--store", "code", "--folder", desktop.home)
    assert "only in the app" in desktop("set", "lint", "--folder", desktop.home, status=2)
    desktop("apply")
    listed = [(t["store"], t["id"], t["enabled"], t.get("model")) for t in desktop.json("list")]
    assert listed == [
        ("cowork", "kiln", True, "b"),
        ("cowork", "glaze", True, None),
        ("code", "kiln", False, None),
        ("code", "lint", True, "a"),
        ("code", "deps", True, None),
    ]
    assert desktop.tasks(code)["deps"]["cwd"] == str(desktop.home)
    assert (desktop.home / "config/scheduled-tasks/deps/SKILL.md").exists()


def test_several_accounts_need_a_choice_and_keep_their_requests_apart(desktop):
    other = desktop.add_registry("cowork", desktop.task("kiln"), account="work")
    for text in desktop("list", status=2), desktop("apply", status=2), desktop("paths"):
        assert str(other) in text
        assert str(desktop.registry) in text
    desktop("set", "kiln", "--disabled", "--registry", other)
    assert "of the account work/studio" in desktop("apply", "--registry", desktop.registry)
    desktop("apply", "--registry", other)
    assert [desktop.tasks(r)["kiln"]["enabled"] for r in (desktop.registry, other)] == [True, False]


def test_the_care_folders_parent_takes_new_prompts(desktop):
    care = ["--care-dir", desktop.home / "other/_care"]
    body = write(desktop.home / "body", "Go.")
    desktop("create", "clay", "--cron", "1 2 * * *", "--body-file", body, *care)
    desktop("apply", *care)
    assert desktop.tasks()["clay"]["filePath"] == str(desktop.home / "other/clay/SKILL.md")


def test_a_request_can_be_queued_where_no_registry_is_seen(desktop):
    desktop.registry.unlink()
    assert "could not be tried" in desktop("set", "kiln", "--disabled")
    assert "five fields" in desktop("set", "kiln", "--cron", "daily", status=2)
    assert "desktop paths" in desktop("apply", status=2)
    assert len(desktop.pending) == 1


@pytest.mark.parametrize("by", ["--store", "--registry", "--registry elsewhere"])
def test_choosing_the_code_store_leaves_coworks_requests(desktop, monkeypatch, by):
    code = desktop.add_registry("code", *map(desktop.task, ["kiln", "lint", "clay"]))
    coworks = [
        change("kiln", enabled=False),
        change("glaze", enabled=False) | {"requestedAt": "2020-01-01T00:00:00"},
        change("clay", cronExpression="1 2 * * *") | {"op": "create"},
        change("clay", enabled=False),
    ]
    desktop.queue_by_hand(*coworks, change("lint", model="a"))
    with monkeypatch.context() as patch:
        if "elsewhere" in by:
            patch.setenv("XDG_CONFIG_HOME", str(desktop.home / "empty"))
        desktop("apply", *(["--store", "code"] if by == "--store" else ["--registry", code]))
    assert (desktop.pending, desktop.rejected) == (coworks, [])
    desktop("apply")
    assert [task["enabled"] for task in desktop.tasks().values()] == [False] * 3
    assert [task["enabled"] for task in desktop.tasks(code).values()] == [True] * 3
    addresses = [(entry["host"], entry["store"], entry["account"]) for entry in desktop.applied]
    assert addresses == [("STUDIO", store, "ada/studio") for store in ["code"] + ["cowork"] * 4]
    assert [entry["taskId"] for entry in desktop.json("history", "--store", "code")] == ["lint"]


def test_a_request_for_another_accounts_task_is_left(desktop):
    other = desktop.add_registry("cowork", desktop.task("mail"), account="work")
    desktop.queue_by_hand(change("mail", enabled=False) | {"requestedAt": "2020-01-01T00:00:00"})
    assert "leave mail" in desktop("apply", "--registry", desktop.registry)
    assert "Applied 1" in desktop("apply", "--registry", other)


def test_a_damaged_store_neither_blocks_the_other_nor_loses_its_requests_to_it(desktop):
    code = desktop.add_registry("code", desktop.task("kiln"))
    desktop.registry.write_text("{")
    desktop.queue_by_hand(change("kiln", enabled=False))
    desktop("set", "kiln", "--model", "a", "--store", "code")
    desktop("apply", "--store", "code")
    assert desktop.tasks(code)["kiln"] == desktop.task("kiln", model="a")
