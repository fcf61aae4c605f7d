import psutil
import pytest

from claude_cron.desktop import locations
from tests.desktop.rig import Machine

SETTINGS = (
    "XDG_CONFIG_HOME XDG_CACHE_HOME CLAUDE_CONFIG_DIR CLAUDE_CRON_DIR CDA_SELF_PROTECT_PREFIX"
)


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "home"
    for name in SETTINGS.split():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("COMPUTERNAME", "STUDIO")
    machine = Machine(home, locations.data_roots()[0])

    # Neither a real app nor another test's stand-in is on this machine.
    def own_pids():
        return [1, *(app.process.pid for app in machine.apps)]

    monkeypatch.setattr(psutil, "pids", own_pids)
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [])  # whatever /tmp is on
    yield machine
    for app in machine.apps:
        app.quit()
