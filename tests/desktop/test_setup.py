import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from claude_cron.cli.desktop import setup
from claude_cron.store.job_files import JobFiles
from tests.desktop.rig import write


def test_the_skills_example_request_applies(desktop):
    desktop.add_registry("cowork", desktop.task("kiln-report"))
    example = re.search(r'\{"pending.*?\}\]\}', desktop("skill", "--print"), re.DOTALL)[0]
    desktop.queue_by_hand(*json.loads(example)["pending"])
    desktop("apply")
    assert (desktop.applied[0]["host"], desktop.tasks()["kiln-report"]["enabled"]) == (
        "STUDIO",
        False,
    )


def test_an_edited_skill_is_replaced_only_by_force(desktop):
    desktop("skill")
    desktop("skill")
    path = desktop.home / ".claude/skills/desktop-task-care/SKILL.md"
    path.write_text("mine")
    assert "--force" in desktop("skill", status=2)
    assert path.read_text() == "mine"
    desktop("skill", "--force")
    assert path.read_text() == (desktop.care / "GUIDE-STUDIO.md").read_text()


@pytest.mark.processes
def test_the_installed_job_runs_only_when_there_is_work(desktop, monkeypatch):
    monkeypatch.setenv("CDA_SELF_PROTECT_PREFIX", "")
    care = ["--care-dir", desktop.home / "it's $HOME/_care"]
    desktop("install", *care)
    jobs = JobFiles(desktop.home / ".claude/cron")
    job = jobs.get("desktop-apply").valid()
    assert (job.type, job.every, job.from_end) == ("shell", 60, True)
    assert job.env == {"CDA_SELF_PROTECT_PREFIX": "", "COMPUTERNAME": "STUDIO"}

    def status_of(script):
        return subprocess.run(["bash", "-c", script]).returncode

    assert (status_of(*job.enabled_if), status_of(job.prompt)) == (1, 0)
    desktop("set", "kiln", "--disabled", *care)
    assert status_of(*job.enabled_if) == 0
    assert "uninstall" in desktop("install", status=2)
    desktop("uninstall")
    assert jobs.names() == []


def test_another_job_is_not_uninstalled(desktop):
    job = write(desktop.home / ".claude/cron/backup.md", "---\ntype: shell\n---\ntrue\n")
    for command in "install", "uninstall":
        assert "was left" in desktop(command, "--name", "backup", status=2)
    assert job.exists()


@pytest.mark.parametrize("group", ["desktop", "hooks"])
def test_each_summary_fits_a_narrow_terminal(desktop, monkeypatch, group):
    monkeypatch.setenv("COLUMNS", "62")
    assert "..." not in desktop.run(group, "--help").text.partition("Commands:")[2]


@pytest.mark.processes
def test_windows_gets_a_windowless_scheduled_task(desktop, monkeypatch):
    script = """#!/bin/sh
    [ "$1" != /Query ] || exec /bin/cat ~/"$3.xml"
    echo "$1 $3" >> ~/calls; [ -z "$5" ] || /bin/cp "$5" ~/"$3.xml"
    """
    schtasks = write(desktop.home / "bin/schtasks", script)
    schtasks.chmod(0o755)
    monkeypatch.setenv("PATH", str(schtasks.parent))
    monkeypatch.setattr(setup, "ON_WINDOWS", True)
    desktop("install", "--every", "1h", "--care-dir", desktop.home / "R & D")
    desktop("uninstall")
    write(desktop.home / "backup.xml", "<Task/>")
    for command in "install", "uninstall":
        assert "was left" in desktop(command, "--name", "backup", status=2)
    assert (desktop.home / "calls").read_text() == "/Create desktop-apply\n/Delete desktop-apply\n"
    task = ElementTree.parse(desktop.home / "desktop-apply.xml")
    assert task.findtext(".//{*}Command").endswith("pythonw.exe")
    assert task.findtext(".//{*}Arguments").endswith(f'--wait --care-dir "{desktop.home}/R & D"')
    assert task.findtext(".//{*}Interval") == "PT60M"

    schtasks.write_text("#!/bin/sh\necho Access is denied. >&2; exit 1\n")
    assert "Access is denied" in desktop("install", status=2)
