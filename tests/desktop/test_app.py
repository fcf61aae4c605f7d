from types import SimpleNamespace

import psutil
import pytest

from claude_cron.desktop import mounts
from claude_cron.desktop.app import is_app
from tests.desktop.rig import write


@pytest.mark.parametrize(
    "path",
    [
        r"C:\Program Files\WindowsApps\Claude_1.2.3.0_x64__abc\app\claude.exe",
        r"C:\Users\ada\AppData\Local\AnthropicClaude\app-1.2.3\claude.exe",
        r"D:\Apps\Claude.exe",
        "/Applications/Claude.app/Contents/MacOS/Claude",
        "/usr/lib/claude-desktop/claude",
        "/home/ada/.local/bin/claude-desktop",
    ],
)
def test_the_app_is_known_by_its_path(path):
    assert is_app(path)


@pytest.mark.parametrize(
    "path",
    [
        r"C:\Users\ada\.local\bin\Claude.exe",
        r"C:\Users\ada\AppData\Roaming\Claude\claude-code\2.1.0\claude.exe",
        "/Users/ada/Library/Application Support/Claude/claude-code/2/claude.app/MacOS/claude",
        "/Applications/Claude.app/Contents/Helpers/chrome-native-host",
        "/home/ada/.local/share/claude/versions/2.1.0",
        "/usr/local/bin/claude",
    ],
)
def test_the_cli_and_helpers_are_not_the_app(path):
    assert not is_app(path)


@pytest.mark.processes
def test_real_processes_of_one_name_are_told_apart(desktop, tmp_path):
    desktop.start_app("bin/claude")
    assert desktop.json("status")["app"] == "closed"
    write(tmp_path / "elsewhere/resources/app.asar", "")
    app = desktop.start_app("elsewhere/claude")
    assert f"is running (process {app.process.pid})" in desktop("status")
    app.quit()
    assert desktop.json("status")["app"] == "closed"


@pytest.mark.parametrize(("owner", "name"), [(psutil.Process, "exe"), (psutil, "pids")])
@pytest.mark.processes
def test_nothing_changes_when_we_cannot_tell(desktop, monkeypatch, owner, name):
    def denied(*_):
        raise psutil.AccessDenied

    desktop("set", "kiln", "--disabled")
    desktop.start_app("bin/claude")
    monkeypatch.setattr(owner, name, denied)
    before = desktop.files()
    assert "Cannot tell" in desktop("apply")
    assert desktop.files() == before


def mount(monkeypatch, *table, in_container=False):
    rows = [SimpleNamespace(mountpoint=str(point), fstype=kind) for point, kind in table]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: rows)
    monkeypatch.setattr(mounts, "_in_container", lambda: in_container)


@pytest.mark.parametrize("kind", ["9p", "drvfs", "virtiofs", "fuse.vmhgfs-fuse", "cifs", "ext4"])
def test_nothing_changes_in_another_systems_registry(desktop, monkeypatch, kind):
    mount(monkeypatch, ("/", "ext4"), (desktop.root, kind), in_container=kind == "ext4")
    link = desktop.home / "link.json"
    link.symlink_to(desktop.registry)
    desktop("set", "kiln", "--disabled")
    before = desktop.files()
    for flags in [], ["--wait"], ["--registry", link]:
        assert "on the system where the app runs" in desktop("apply", *flags)
    assert desktop.json("status")["app"] == "unknown"
    assert "Cannot tell" in desktop("install", status=2)
    assert desktop.files() == before
    assert "Applied 1" in desktop("apply", "--ignore-app-state", "--registry", link)


def test_only_the_registrys_own_mount_counts(desktop, monkeypatch):
    mount(monkeypatch, (desktop.home, "9p"), (desktop.root, "nfs"), (desktop.root, "ext4"))
    assert desktop.json("status")["app"] == "closed"
    mount(monkeypatch, ("/", "overlay"), (desktop.care, "9p"), in_container=True)
    assert desktop.json("status")["app"] == "closed"


@pytest.mark.processes
def test_the_app_is_found_though_psutil_fails_on_names(desktop, monkeypatch):
    def fail(process):
        raise SystemError("returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "name", fail)
    assert desktop.json("status")["app"] == "closed"
    desktop.start_app()
    assert desktop.json("status")["app"] == "running"
