import json

import pytest

from tests.desktop.rig import change, write


def set_and_apply(desktop, *flags):
    desktop("set", "kiln", *flags)
    desktop("apply")


def test_each_rollback_goes_one_change_further_back(desktop):
    original = desktop.tasks()
    set_and_apply(desktop, "--model", "a", "--disabled")
    set_and_apply(desktop, "--model", "b")
    desktop("rollback", "kiln")
    assert desktop.tasks()["kiln"]["model"] == "a"
    desktop("rollback", "kiln")
    assert desktop.tasks() == original  # with no null for the model
    assert "no change to undo" in desktop("rollback", "kiln", status=2)
    assert desktop("history", "kiln").count("rollback of") == 2


@pytest.mark.processes
def test_a_rollback_waits_for_the_app(desktop):
    set_and_apply(desktop, "--disabled")
    running = desktop.start_app()
    assert "is running" in desktop("rollback", "kiln")
    assert "no change to undo" in desktop("rollback", "kiln", status=2)
    assert (desktop.tasks()["kiln"]["enabled"], len(desktop.pending)) == (False, 1)
    running.quit()
    desktop("apply")
    assert desktop.tasks()["kiln"]["enabled"] is True


def test_a_rollback_applies_nothing_else(desktop):
    set_and_apply(desktop, "--disabled")
    desktop("set", "glaze", "--disabled")
    desktop("rollback", "kiln")
    assert [task["enabled"] for task in desktop.tasks().values()] == [True, True]


def test_a_later_edit_is_not_overwritten(desktop):
    set_and_apply(desktop, "--model", "a")
    desktop.edit_in_app("kiln", model="mine")
    assert "edited since" in desktop("rollback", "kiln", status=2)
    assert desktop.tasks()["kiln"]["model"] == "mine"


def test_a_change_undone_in_the_app_does_not_block_the_one_before(desktop):
    set_and_apply(desktop, "--model", "a")
    set_and_apply(desktop, "--disabled")
    desktop.edit_in_app("kiln", enabled=True)
    assert "already so" in desktop("rollback", "kiln")
    desktop("rollback", "kiln")
    assert "model" not in desktop.tasks()["kiln"]


def test_going_back_to_bypass_needs_consent_and_to_a_mode_of_the_apps_does_not(desktop):
    for mode, flags in ("plan", []), ("bypassPermissions", ["--allow-bypass"]):
        desktop.edit_in_app("kiln", permissionMode=mode)
        set_and_apply(desktop, "--permission-mode", "auto")
        assert ("--allow-bypass" in desktop("rollback", "kiln")) == bool(flags)
        desktop("apply", *flags)
        assert desktop.tasks()["kiln"]["permissionMode"] == mode


def test_automizers_history_can_be_rolled_back(desktop):
    ours = change("kiln", cronExpression="40 6 * * 1-5") | {
        "appliedAt": "2026-10-05T09:12:00",
        "previousValues": {"cronExpression": "0 5 * * *"},
    }
    theirs = ours | {"host": "LAPTOP", "previousValues": {"cronExpression": "9 9 * * *"}}
    created = change("glaze", cronExpression="5 6 * * 1-5") | {"previousValues": None}
    write(desktop.history, json.dumps({"applied": [ours, theirs, created]}))
    desktop("rollback", "kiln")
    assert desktop.tasks()["kiln"]["cronExpression"] == "0 5 * * *"
    assert "--disabled" in desktop("rollback", "glaze", status=2)
    desktop.add_registry("code", desktop.task("glaze"))
    assert "no change to undo" in desktop("rollback", "glaze", "--store", "code", status=2)


@pytest.mark.processes
def test_queued_rollbacks_each_go_further_back(desktop):
    for model in "abab":
        desktop("set", "kiln", "--model", model)
    desktop("apply")
    running = desktop.start_app()
    for _ in range(3):
        assert desktop("rollback", "kiln").startswith("Queued")
    assert [request["fields"]["model"] for request in desktop.pending] == ["a", "b", "a"]
    running.quit()
    assert "Applied 4 requests" in desktop("rollback", "kiln")
    assert "model" not in desktop.tasks()["kiln"]


def test_repeating_a_rollback_with_consent_goes_no_further(desktop):
    desktop.edit_in_app("kiln", permissionMode="bypassPermissions")
    set_and_apply(desktop, "--model", "a")
    set_and_apply(desktop, "--permission-mode", "auto")
    desktop("rollback", "kiln")
    assert "Already queued" in desktop("rollback", "kiln", "--allow-bypass")
    assert desktop.tasks()["kiln"] == desktop.task(
        "kiln", model="a", permissionMode="bypassPermissions"
    )


@pytest.mark.parametrize(
    "forgery",
    [
        {"undoes": {"fields": {}}},
        {"undoes": {"fields": {"model": "a"}}},
        {"fields": {"model": "a b\n"}},
        {"fields": {"model": None, "enabled": None}},
        {"fields": {"userSelectedFolders": ["relative"]}},
        {"taskId": "glaze"},
    ],
)
def test_a_rollback_must_match_the_history(desktop, forgery):
    set_and_apply(desktop, "--model", "a")
    undoes = {key: desktop.applied[0][key] for key in ("appliedAt", "fields")}
    genuine = change("kiln", model=None) | {"undoes": undoes}
    desktop.queue_by_hand(genuine | forgery, genuine, genuine)
    assert "Applied 1 request; 2 rejected" in desktop("apply")
    assert all("matches no change" in entry["rejectedBecause"] for entry in desktop.rejected)
    assert desktop.tasks()["kiln"] == desktop.task("kiln")


@pytest.mark.parametrize("where", ["store", "account", "copy", "machine"])
def test_a_change_made_elsewhere_is_not_rolled_back_here(desktop, monkeypatch, where):
    other = {
        "store": desktop.add_registry("code", desktop.task("lint")),
        "account": desktop.add_registry("cowork", desktop.task("mail"), account="work"),
        "copy": write(desktop.home / "copy.json", desktop.registry.read_text()),
        "machine": desktop.registry,
    }[where]
    task = {"store": "lint", "account": "mail"}.get(where, "kiln")
    desktop.queue_by_hand(change(task, enabled=False))
    assert "Applied 1" in desktop("apply", "--registry", other)
    desktop.add_registry("cowork", desktop.task(task, enabled=False))
    if where == "machine":
        monkeypatch.setenv("COMPUTERNAME", "LAPTOP")
    assert "no change" in desktop("rollback", task, "--registry", desktop.registry, status=2)


def test_a_queued_request_is_withdrawn_before_any_change_is_undone(desktop):
    set_and_apply(desktop, "--model", "a")
    desktop("set", "kiln", "--model", "b")
    desktop("set", "kiln", "--disabled")
    desktop("set", "glaze", "--disabled")
    desktop.queue_by_hand(change("kiln", model="theirs") | {"host": "LAPTOP"})
    for withdrawn in "enabled", '"b"':
        assert withdrawn in desktop("rollback", "kiln")
        assert desktop.tasks()["kiln"] == desktop.task("kiln", model="a")
    assert [each["fields"] for each in desktop.pending] == [{"enabled": False}, {"model": "theirs"}]
    assert desktop("history", "kiln").count("withdrawn") == 2
    desktop("rollback", "kiln")
    assert desktop.tasks()["kiln"] == desktop.task("kiln")


def test_a_request_for_a_task_that_is_not_there_can_be_withdrawn(desktop):
    desktop.queue_by_hand(change("clay", enabled=False))
    assert "Withdrew" in desktop("rollback", "clay")
    assert desktop.pending == []


def test_a_rollback_that_enables_a_task_at_bypass_needs_consent(desktop):
    desktop.edit_in_app("kiln", permissionMode="bypassPermissions")
    set_and_apply(desktop, "--disabled")
    assert "--allow-bypass" in desktop("rollback", "kiln")
    assert desktop.tasks()["kiln"]["enabled"] is False
    desktop("rollback", "kiln", "--allow-bypass")
    assert desktop.tasks()["kiln"]["enabled"] is True
