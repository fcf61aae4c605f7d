import json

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


def test_a_rollback_waits_for_the_app(desktop):
    set_and_apply(desktop, "--disabled")
    running = desktop.start_app()
    assert "is running" in desktop("rollback", "kiln")
    desktop("rollback", "kiln")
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
