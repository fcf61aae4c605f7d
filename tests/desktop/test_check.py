from tests.desktop.rig import change


def test_manual_and_one_shot_tasks_are_sound(desktop):
    manual = desktop.task("kiln", cronExpression=None, createdAt=0)
    once = desktop.task("glaze", cronExpression=None, fireAt="2999-01-01T12:00:00Z")
    desktop.add_registry("cowork", manual, once)
    assert desktop("check") == "No problems found.\n"
    _, first, second = desktop("list").splitlines()
    assert ("by hand" in first, "once" in second, "2999-01-0" in second) == (True, True, True)


def test_each_kind_of_problem_is_found(desktop):
    desktop.add_registry(
        "cowork",
        desktop.task("kiln", minute=1, filePath="/nowhere/SKILL.md"),
        desktop.task("bad-cron", minute=61),
        desktop.task("bad-type", minute=2, enabled="yes"),
        desktop.task("late", minute=3, lastRunAt="2020-01-01T00:00:00.000Z"),
        desktop.task("missed", cronExpression=None, createdAt=1e12, fireAt=1.1e12),
        desktop.task("moved", minute=4, userSelectedFolders=["/nowhere"]),
        desktop.task("crowd-a", minute=30),
        desktop.task("crowd-b", cronExpression="*/30 * * * 2"),
        desktop.task("off", minute=30, enabled=False, lastRunAt="2020-01-01T00:00:00Z"),
        desktop.task("weekend", cronExpression="30 6 * * 0"),
        desktop.task("claude-desktop-care", enabled=False),
        *[desktop.task("twice", minute=6)] * 2,
    )
    old = {"requestedAt": "2020-01-01T00:00:00"}
    desktop.queue_by_hand(change("typo", enabled=True), change("off", model="a") | old)
    assert sorted((f["task"], f["kind"]) for f in desktop.json("check", status=1)) == [
        ("bad-cron", "invalid"),
        ("bad-type", "invalid"),
        ("claude-desktop-care", "disabled"),
        ("crowd-a", "crowded"),
        ("crowd-b", "crowded"),
        ("glaze", "orphan-prompt"),
        ("kiln", "orphan-entry"),
        ("kiln", "orphan-prompt"),
        ("late", "overdue"),
        ("missed", "overdue"),
        ("moved", "missing-folder"),
        ("off", "stuck-request"),
        ("twice", "invalid"),
        ("typo", "stuck-request"),
    ]
