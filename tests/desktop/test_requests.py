import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_cron.desktop import prompt
from claude_cron.model.text import one_line
from tests.desktop.rig import change, write

GUARD = "claude-desktop-task-care"
CREATE = {"op": "create", "skillBody": "Go.", "fields": {"cronExpression": "1 2 * * *"}}


def test_every_flag_reaches_its_field(desktop):
    flags = ["--cron", " 10  7 * * *", "--disabled", "--model", "opus", "--no-jitter"]
    folders = ["--folder", "~/Documents", "--folder", desktop.root]
    desktop("set", "kiln", *flags, *folders, "--permission-mode", "auto", "--by", "ada")
    (request,) = desktop.pending
    assert (request["op"], request["host"], request["requestedBy"]) == ("set", "STUDIO", "ada")
    assert datetime.fromisoformat(request["requestedAt"]).tzinfo is None
    desktop("apply")
    assert desktop.tasks()["kiln"] == desktop.task("kiln") | {
        "cronExpression": "10 7 * * *",
        "enabled": False,
        "model": "opus",
        "userSelectedFolders": [str(desktop.home / "Documents"), str(desktop.root)],
        "permissionMode": "auto",
        "disableJitter": True,
    }


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["set", "kiln"], "say what to change"),
        (["set", "kilm", "--enabled"], "did you mean kiln?"),
        (["set", "kiln", "--enabled", "--disabled"], "not both"),
        (["set", "kiln", "--cron", "61 * * * *"], "impossible minute"),
        (["set", "kiln", "--folder", "~/nowhere"], "folder on this machine"),
        (["set", "kiln", "--description", "x"], "SKILL.md"),
        (["create", "clay"], "--cron"),
        (["create", "clay", "--cron", "1 2 * * *"], "needs a prompt"),
        (["create", "clay", "--cron", "1 2 * * *", "--body-file", "/nowhere"], "cannot be read"),
    ],
)
def test_a_bad_request_is_not_queued(desktop, args, message):
    assert message in desktop(*args, status=2)
    assert desktop.pending == []


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        ("disable kiln", "must be an object"),
        ({"taskId": "kiln"}, "at least one change"),
        (change("kiln", enabled=False) | {"op": "delete"}, '"op"'),
        (change("kiln", enabled=False) | {"host": 7}, '"host" must be text'),
        (change("kiln", enabled=False) | {"store": "Code tab"}, '"store"'),
        (change("kiln", enabled=False) | {"skillBody": "Idle."}, "never changes a prompt"),
        (change("kiln", enabled=False, filePath="/x"), "cannot be changed"),
        (change("kiln", cronExpresion="1 2 * * *"), "did you mean cronExpression?"),
        (change("kiln", enabled="false"), "true or false"),
        (change("kiln", enabled=None), "true or false"),
        (change("kiln", cronExpression="0 0 0 * * *"), "five fields"),
        (change("kiln", cronExpression="0 9 * * MON"), "only numbers"),
        (change("kiln", userSelectedFolders="/tmp"), "list of folders"),
        (change("kiln", userSelectedFolders=["."]), "full path"),
        (change("kiln", permissionMode="plan"), "auto or bypassPermissions"),
        (change("once", cronExpression="1 2 * * *"), "runs once"),
        (change("kilm", enabled=False) | {"requestedAt": "2020-01-01T00:00:00"}, "no such task"),
        (change(GUARD, enabled=False), "protected"),
        (change(GUARD, enabled=0), "true or false"),
        (change(GUARD, cronExpression="0 0 30 2 *"), "impossible day"),
        (change(GUARD, cronExpression="0 0 29 2 *"), "protected"),
        (change(GUARD, cronExpression=None) | {"undoes": {"fields": {}}}, "protected"),
        (change(GUARD, userSelectedFolders=[]), "keeps the folder"),
        (change(GUARD, userSelectedFolders=["/dev"]), "keeps the folder"),
        (change("twice", enabled=False), "2 entries have this id"),
        (CREATE | {"taskId": "../clay"}, "a-z, 0-9"),
        (CREATE | {"taskId": "nul"}, "a-z, 0-9"),
        (CREATE | {"taskId": "once"}, "has that name"),
        (CREATE | {"taskId": "orphan"}, "holds another prompt"),
    ],
)
def test_a_rejected_request_is_kept_with_its_reason(desktop, request_, reason):
    once = desktop.task("once", cronExpression=None, fireAt=4e12)
    guard = desktop.task(GUARD, userSelectedFolders=[str(desktop.prompts)])
    desktop.add_registry("cowork", *map(desktop.task, ["kiln", "twice", "twice"]), guard, once)
    desktop.task("orphan")
    before = desktop.tasks()
    desktop.queue_by_hand(request_, change(GUARD, cronExpression="0 9 * * 1"))
    assert "Applied 1 request; 1 rejected" in desktop("apply")
    (kept,) = desktop.rejected
    assert reason in kept["rejectedBecause"]
    assert kept.get("request") == request_ or request_.items() <= kept.items()
    assert desktop.tasks() == before | {GUARD: before[GUARD] | {"cronExpression": "0 9 * * 1"}}
    assert reason in desktop("history")


@pytest.mark.parametrize(("prefix", "status"), [("", 0), ("ki", 2)])
def test_the_protected_prefix_can_be_changed(desktop, monkeypatch, prefix, status):
    monkeypatch.setenv("CDA_SELF_PROTECT_PREFIX", prefix)
    desktop("set", "kiln", "--disabled", status=status)
    assert bool(desktop.pending) == (status == 0)


def test_a_protected_task_can_lose_a_folder_that_is_gone_or_within_another(desktop):
    folders = ["/nowhere", str(desktop.prompts)]
    desktop.add_registry("cowork", desktop.task(GUARD, userSelectedFolders=folders))
    desktop("set", GUARD, "--folder", desktop.home)
    assert "Applied 1" in desktop("apply")


def test_requests_for_other_machines_and_unknown_tasks_stay_queued(desktop):
    theirs = change("kiln", anything=1) | {"host": "LAPTOP"}
    unknown = change("clay", enabled=False)
    desktop.queue_by_hand(theirs, change("kiln", model="a") | {"host": " studio "}, unknown)
    desktop("apply")
    assert (desktop.pending, desktop.tasks()["kiln"]["model"]) == ([theirs, unknown], "a")
    desktop("status", "--has-work", status=1)


def test_requests_are_scoped_without_computername(desktop, monkeypatch):
    monkeypatch.delenv("COMPUTERNAME")
    monkeypatch.setattr("platform.node", lambda: "wheel.local")
    desktop("set", "kiln", "--disabled")
    assert desktop.pending[0]["host"] == "wheel"


def test_bypass_waits_for_consent(desktop):
    bypass = {"permissionMode": "bypassPermissions"}
    desktop("set", "kiln", "--permission-mode", "bypassPermissions")
    desktop.queue_by_hand(CREATE | {"taskId": "clay", "fields": CREATE["fields"] | bypass})
    before = desktop.files()
    assert "--allow-bypass" in desktop("apply")
    assert desktop.files() == before
    desktop("apply", "--allow-bypass")
    assert all(bypass.items() <= desktop.tasks()[name].items() for name in ("kiln", "clay"))


@pytest.mark.parametrize(
    ("enabled", "flags", "waits"),
    [
        (False, ["--enabled"], True),
        (False, ["--folder", "."], True),
        (True, ["--cron", "* * * * *"], True),
        (False, ["--cron", "* * * * *"], False),
        (False, ["--enabled", "--permission-mode", "auto"], False),
        (True, ["--disabled"], False),
        (True, ["--model", "a"], False),
    ],
)
def test_more_reach_for_a_task_at_bypass_waits_for_consent(desktop, enabled, flags, waits):
    desktop.edit_in_app("kiln", permissionMode="bypassPermissions", enabled=enabled)
    before = desktop.tasks()
    assert ("--allow-bypass" in desktop("set", "kiln", *flags)) == waits
    desktop("apply")
    assert (desktop.tasks() == before) == waits
    desktop("apply", "--allow-bypass")
    assert desktop.tasks() != before


def test_a_waiting_request_cannot_undo_a_later_one(desktop):
    for mode in "bypassPermissions", "auto":
        desktop("set", "kiln", "--permission-mode", mode)
    desktop("apply")
    desktop("apply", "--allow-bypass")
    assert desktop.tasks()["kiln"]["permissionMode"] == "auto"
    assert "a later request" in desktop.rejected[0]["rejectedBecause"]


def test_only_a_repeat_of_the_latest_request_is_dropped(desktop):
    for flag in "--disabled", "--disabled", "--enabled", "--disabled":
        desktop("set", "kiln", flag)
    assert [request["fields"]["enabled"] for request in desktop.pending] == [False, True, False]


def test_a_request_that_changes_nothing_leaves_no_backup_or_history(desktop):
    desktop("set", "kiln", "--enabled")
    assert "already so" in desktop("apply")
    assert desktop.pending == desktop.applied == list(desktop.registry.parent.glob("*backup*"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_queue_saved_by_windows_tools_is_read(desktop, encoding):
    text = json.dumps({"pending": [change("kiln", enabled=False)]}, indent=4)
    write(desktop.queue, "").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    desktop("apply")
    assert desktop.tasks()["kiln"]["enabled"] is False


def test_a_new_task_gets_the_defaults_and_a_clean_prompt(desktop):
    body = write(desktop.home / "body.md", "\ufeffCount\r\nthe clay.\r\n")
    words = 'Stock: "all"\n#1'
    desktop("create", "clay", "--cron", "1 2 * * *", "--body-file", body, "--description", words)
    desktop("set", "clay", "--model", "haiku")
    desktop("apply")
    task, path = desktop.tasks()["clay"], desktop.prompts / "clay/SKILL.md"
    assert isinstance(task.pop("createdAt"), int)
    assert task == {
        "id": "clay",
        "enabled": True,
        "filePath": str(path),
        "userSelectedFolders": [],
        "permissionMode": "auto",
        "disableJitter": False,
        "cronExpression": "1 2 * * *",
        "model": "haiku",
    }
    header = b'---\nname: clay\ndescription: "Stock: \\"all\\" #1"\n---\n\n'
    assert path.read_bytes() == header + b"Count\nthe clay.\n"


def test_a_new_task_can_use_a_prompt_that_exists(desktop):
    path = write(desktop.prompts / "clay/SKILL.md", "Mine.")
    desktop("create", "clay", "--cron", "1 2 * * *")
    desktop("apply")
    assert (desktop.tasks()["clay"]["filePath"], path.read_text()) == (str(path), "Mine.")


@given(st.text(max_size=30))
def test_any_description_stays_in_its_line(description):
    header, body = prompt.parse(prompt.render("clay", description, "---\na: b\n---\nGo.").decode())
    assert header == {"name": "clay", "description": one_line(description) or "clay"}
    assert body == "---\na: b\n---\nGo."


@pytest.mark.parametrize(
    "value", ["Stock: it's low", "'Stock: it''s low'", ">\n  Stock:\n  it's low"]
)
def test_a_header_is_read_leniently(value):
    header, _ = prompt.parse(f"\n---\nname: x\nDescription: {value}\n---\nGo.")
    assert header["description"] == "Stock: it's low"


def test_text_from_the_queue_cannot_steer_a_terminal(desktop):
    evil = "\x1b]0;title\x07\x1b[2J\n## forged"
    desktop.queue_by_hand(change(evil, **{evil: 1}) | {"reason": evil, "requestedBy": evil})
    shown = "".join(desktop(command) for command in ("status", "apply", "history"))
    shown += (desktop.care / "CARE-LOG.md").read_text()
    assert "\x1b" not in shown
    assert "\n## forged" not in shown
