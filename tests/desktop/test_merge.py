import itertools
import json
import os
import signal
import sys

import pytest

from claude_cron.desktop import app, merge
from claude_cron.desktop.journal import MergeJournal
from tests.desktop.rig import change, in_background, write

NEW = {"op": "create", "skillBody": "Count the clay."} | change("clay", cronExpression="1 2 * * *")


def around_registry_write(monkeypatch, before=lambda: None, after=lambda: None):
    """Do these once, just before and after the registry is replaced."""
    replace = MergeJournal.replace_registry

    def spy(journal):
        monkeypatch.setattr(MergeJournal, "replace_registry", replace)
        before()
        replace(journal)
        after()

    monkeypatch.setattr(MergeJournal, "replace_registry", spy)


def after_backup(monkeypatch, action):
    back_up = merge._back_up

    def spy(*args):
        monkeypatch.setattr(merge, "_back_up", back_up)
        action()
        return back_up(*args)

    monkeypatch.setattr(merge, "_back_up", spy)


@pytest.mark.processes
def test_the_stand_in_overwrites_a_direct_edit(desktop):
    running = desktop.start_app()
    desktop.edit_in_app("kiln", enabled=False)
    running.quit()
    assert desktop.tasks()["kiln"]["enabled"] is True


@pytest.mark.processes
def test_a_change_waits_for_the_app_and_then_outlives_it(desktop):
    running = desktop.start_app()
    desktop("set", "kiln", "--disabled", "--reason", "no firings")
    before = desktop.files()
    assert "is running" in desktop("apply")
    assert "change kiln: enabled true -> false" in desktop("apply", "--dry-run")
    assert desktop.files() == before
    running.quit()

    original = desktop.registry.read_bytes()
    assert "Applied 1 request" in desktop("apply")
    desktop.start_app().quit()
    assert desktop.tasks()["kiln"]["enabled"] is False
    assert [entry["previousValues"] for entry in desktop.applied] == [{"enabled": True}]
    assert desktop.pending == []
    assert [path.read_bytes() for path in desktop.registry.parent.glob("*.backup-*")] == [original]
    assert "true -> false (no firings)" in (desktop.care / "CARE-LOG.md").read_text()


def test_a_dry_run_writes_only_its_report(desktop, tmp_path):
    desktop.queue_by_hand(NEW, change("kiln", colour="red"))
    before = desktop.files()
    desktop("apply", "--dry-run", "--report", tmp_path / "report.md")
    assert desktop.files() == before
    assert "\n- create clay" in (tmp_path / "report.md").read_text()


@pytest.mark.processes
def test_wait_applies_when_the_app_quits(desktop, monkeypatch):
    running, wait = desktop.start_app(), app.wait_for_change

    def quit_meanwhile(state):
        desktop("set", "glaze", "--disabled")  # so waiting holds no lock
        running.process.stdin.write(b"\n")
        running.process.stdin.flush()
        wait(state)
        running.process.wait()

    monkeypatch.setattr(app, "wait_for_change", quit_meanwhile)
    desktop("set", "kiln", "--disabled")
    assert "Applied 2 requests" in desktop("apply", "--wait")
    assert [task["enabled"] for task in desktop.tasks().values()] == [False, False]


@pytest.mark.parametrize("when", ["backup", "before", "after"])
@pytest.mark.processes
def test_the_app_starts_in_the_middle_of_a_merge(desktop, monkeypatch, when):
    desktop.queue_by_hand(change("kiln", enabled=False), NEW)
    original = desktop.registry.read_bytes()
    if when == "backup":
        after_backup(monkeypatch, desktop.start_app)
    else:
        around_registry_write(monkeypatch, **{when: desktop.start_app})
    assert ("nothing was changed" if when == "backup" else "unconfirmed") in desktop("apply")
    assert (desktop.registry.read_bytes() == original) == (when == "backup")
    assert (len(desktop.pending), desktop.applied) == (2, [])

    desktop.apps[0].quit()
    desktop("apply")
    assert desktop.tasks()["kiln"]["enabled"] is False
    assert list(desktop.tasks()) == ["kiln", "glaze", "clay"]
    assert [entry["previousValues"] for entry in desktop.applied] == [{"enabled": True}, None]
    assert desktop.pending == desktop.rejected == []


def test_another_programs_write_is_not_overwritten(desktop, monkeypatch):
    desktop("set", "kiln", "--disabled")
    after_backup(monkeypatch, lambda: desktop.edit_in_app("glaze", model="opus"))
    assert "apply again" in desktop("apply", status=2)
    desktop("apply")
    assert (desktop.tasks()["glaze"]["model"], desktop.tasks()["kiln"]["enabled"]) == (
        "opus",
        False,
    )


def test_a_failed_read_back_restores_the_registry_and_keeps_the_request(desktop, monkeypatch):
    desktop("set", "kiln", "--disabled")
    original = desktop.registry.read_bytes()
    around_registry_write(monkeypatch, after=lambda: desktop.registry.write_text("{"))
    assert "restored" in desktop("apply", status=2)
    assert desktop.registry.read_bytes() == original
    assert (len(desktop.pending), desktop.applied) == (1, [])


def test_a_request_added_by_hand_during_a_merge_is_kept(desktop, monkeypatch):
    late = change("glaze", enabled=False)
    desktop("set", "kiln", "--disabled")
    around_registry_write(monkeypatch, after=lambda: desktop.queue_by_hand(late))
    desktop("apply")
    assert desktop.pending == [late]


@pytest.mark.processes
def test_twenty_writers_and_their_merges_lose_nothing(desktop):
    def writer(number):
        desktop("set", "kiln", "--model", f"model-{number}")
        if number % 4 == 0:
            desktop("apply")

    for process in [in_background(writer, number) for number in range(20)]:
        process.join()
        assert process.exitcode == 0
    desktop("apply")
    models = [entry["fields"]["model"] for entry in desktop.applied]
    assert sorted(models) == sorted(f"model-{number}" for number in range(20))
    assert [entry["previousValues"]["model"] for entry in desktop.applied] == [None, *models[:-1]]
    assert desktop.tasks()["kiln"]["model"] == models[-1]


def apply_until_killed(desktop, survived):
    """Die just before a call that changes a file, having survived so many."""
    calls = itertools.count()

    def hook(event, args):
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.remove")) and next(calls) == survived:
            os.kill(os.getpid(), signal.SIGKILL)

    def apply():
        sys.addaudithook(hook)
        desktop("apply")

    process = in_background(apply)
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@pytest.mark.processes
def test_sigkill_at_each_step_loses_nothing_and_repeats_nothing(desktop):
    models = [change("kiln", model=model) for model in ("a", "b", "a")]
    desktop.queue_by_hand(*models, change("glaze", enabled=0), NEW)
    start = desktop.files()
    for step in itertools.count():
        for path in desktop.files():
            path.unlink()
        for path, content in start.items():
            path.write_bytes(content)
        was_killed = apply_until_killed(desktop, step)
        desktop("apply")

        before = [entry["previousValues"] for entry in desktop.applied]
        assert before == [{"model": None}, {"model": "a"}, {"model": "b"}, None], step
        assert [task["id"] for task in desktop.json("list")] == ["kiln", "glaze", "clay"]
        assert desktop.tasks()["kiln"]["model"] == "a"
        assert (desktop.pending, len(desktop.rejected)) == ([], 1)
        assert "Count the clay." in (desktop.prompts / "clay/SKILL.md").read_text()
        assert (desktop.care / "CARE-LOG.md").read_text().count("create clay") == 1
        if not was_killed:
            break
    assert step > 20


def test_a_recorded_change_is_not_repeated_over_a_later_edit(desktop, monkeypatch):
    desktop("set", "kiln", "--model", "haiku")
    (desktop.care / "CARE-LOG.md").mkdir()  # stops the merge between recording and dequeuing
    assert "CARE-LOG.md" in desktop("apply", status=1)
    assert "cut short" in desktop("status")
    (desktop.care / "CARE-LOG.md").rmdir()
    desktop.edit_in_app("kiln", model="opus")
    desktop("apply")
    assert (desktop.tasks()["kiln"]["model"], len(desktop.applied), desktop.pending) == (
        "opus",
        1,
        [],
    )


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_edit_after_a_crash_stands_if_the_request_had_been_applied(desktop, monkeypatch, when):
    def die():
        raise KeyboardInterrupt

    desktop("set", "kiln", "--disabled")
    around_registry_write(monkeypatch, **{when: die})
    desktop("apply", status=130)
    desktop.edit_in_app("kiln", enabled=True, lastRunAt="2027-01-01T00:00:00Z")
    desktop("apply")
    assert desktop.tasks()["kiln"]["enabled"] is (when == "after")
    assert (len(desktop.applied), desktop.pending) == (1, [])
    assert not list(desktop.home.rglob(".merge-*"))


@pytest.mark.parametrize("file", ["registry", "queue", "history", "rejections"])
@pytest.mark.parametrize("content", [b'{"a": [', b"[]", b'{"x": 1}', b"\xe9", b'{"a":1,"a":2}'])
def test_a_damaged_file_is_never_overwritten(desktop, file, content):
    desktop("set", "kiln", "--disabled")
    path = getattr(desktop, file)
    path.write_bytes(content)
    before = desktop.files()
    assert str(path) in desktop("apply", status=2)
    assert desktop.files() == before
    desktop.run("desktop", "set", "glaze", "--disabled")
    assert path.read_bytes() == content


def test_all_that_we_do_not_know_is_preserved(desktop):
    task = desktop.task("kiln", spaceId="é\ud83d", approvedPermissions=[{"toolName": "Read"}])
    document = {"runRetries": {"kiln": 2}, "scheduledTasks": [7, task], "stamped": True}
    write(desktop.registry, json.dumps(document)).chmod(0o640)
    queue = {"note": "mine", "pending": [change("kiln", enabled=False) | {"ticket": 4}]}
    write(desktop.queue, json.dumps(queue))
    write(desktop.history, json.dumps({"applied": ["a remark"], "version": 1}))
    desktop("apply")
    task["enabled"] = False
    assert json.dumps(json.loads(desktop.registry.read_text())) == json.dumps(document)
    assert desktop.registry.stat().st_mode & 0o777 == 0o640
    assert json.loads(desktop.queue.read_text()) == {"note": "mine", "pending": []}
    assert (desktop.applied[0], desktop.applied[1]["ticket"]) == ("a remark", 4)


def test_only_our_oldest_backups_are_pruned(desktop, monkeypatch):
    monkeypatch.setattr(merge, "BACKUPS_KEPT", 2)
    theirs = write(desktop.registry.with_suffix(".json.backup-20200101-000000"), "Automizer's")
    for model in "abcd":
        desktop("set", "kiln", "--model", model)
        desktop("apply")
    first, *ours = sorted(desktop.registry.parent.glob("*.backup-*"))
    assert first == theirs
    assert [desktop.tasks(path)["kiln"]["model"] for path in ours] == ["b", "c"]


@pytest.mark.processes
def test_only_a_named_registry_can_be_changed_under_a_running_app(desktop):
    copy = write(desktop.home / "copy.json", desktop.registry.read_text())
    desktop("set", "kiln", "--disabled")
    desktop.start_app()
    assert "--registry" in desktop("apply", "--ignore-app-state", status=2)
    desktop("apply", "--ignore-app-state", "--registry", copy)
    assert desktop.tasks(copy)["kiln"]["enabled"] is False
