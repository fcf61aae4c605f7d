import pytest

from claude_cron.store.job_files import JobFiles
from tests.desktop.rig import write


@pytest.fixture
def jobs(desktop):
    return JobFiles(desktop.home / ".claude/cron")


def test_a_task_becomes_a_paused_job(desktop, jobs):
    approvals = [{"toolName": "Read"}, {"toolName": "Bash", "ruleContent": "ls"}]
    settings = {"model": "opus", "permissionMode": "plan", "approvedPermissions": approvals}
    task = desktop.task("kiln", userSelectedFolders=["/kiln", "/my glazes"], **settings)
    text = "\ufeff---\nname: other\ndescription: Digest: #1\n---\n\n---\na: b\n---\nGo."
    write(desktop.prompts / "kiln/SKILL.md", text.replace("\n", "\r\n"))
    desktop.add_registry("cowork", task)
    assert desktop.run("import", "desktop").status == 0
    job = jobs.get("kiln").valid()
    assert (job.enabled, job.schedule, job.workdir) == (False, "40 6 * * 1-5", "/kiln")
    assert (job.description, job.prompt) == ("Digest: #1", "---\na: b\n---\nGo.")
    assert (job.model, job.permission_mode, job.allowed_tools) == ("opus", "plan", ("Read",))
    assert job.claude_args == ("--add-dir=/my glazes",)


def test_manual_and_one_shot_tasks_of_one_name_both_arrive(desktop, jobs):
    desktop.add_registry("cowork", desktop.task("kiln", cronExpression=None))
    desktop.add_registry("code", desktop.task("kiln", cronExpression=None, fireAt=4e12, cwd="/src"))
    assert desktop.run("import", "desktop", "kiln").status == 0
    manual, once = (jobs.get(name).valid() for name in ("kiln", "kiln-code"))
    assert (manual.timetable, manual.workdir) == (None, str(desktop.prompts / "kiln"))
    assert (once.timetable.after(0, 0), once.workdir) == (4e9, "/src")


def test_a_job_gains_no_power_from_being_imported(desktop, jobs):
    desktop.edit_in_app("kiln", permissionMode="bypassPermissions")
    write(desktop.prompts / "kiln/SKILL.md", "Never run !`rm -r x`")
    assert desktop.run("import", "desktop").text.count("Note:") == 2
    job = jobs.get("kiln").valid()
    assert (job.permission_mode, job.prompt) == (None, "Never run ! `rm -r x`")


def test_only_the_originals_of_imported_tasks_are_disabled(desktop, jobs):
    more = [desktop.task("broken", filePath="/nowhere"), desktop.task("../escape")]
    desktop.add_registry("cowork", *desktop.tasks().values(), *more)
    mine = jobs.create("glaze", {"type": "shell"}, "true").path
    before = mine.read_text()
    first = desktop.run("import", "desktop")
    assert (first.status, first.text.count("Could not import")) == (1, 3)
    assert ("--disable-originals" in first.text, desktop.pending) == (True, [])
    desktop.run("import", "desktop", "--disable-originals")
    desktop("apply")
    assert [name for name, task in desktop.tasks().items() if not task["enabled"]] == ["kiln"]
    assert (jobs.names(), mine.read_text()) == (["glaze", "kiln"], before)


@pytest.mark.parametrize(("answer", "queued"), [("y", 2), ("", 0)])
def test_a_terminal_is_asked_about_the_originals(desktop, monkeypatch, answer, queued):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda prompt: answer)
    desktop.run("import", "desktop")
    assert len(desktop.pending) == queued
