"""`service`, against stand-ins for systemctl and launchctl."""

import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.home import CLAUDE_CRON

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about systemd")

SYSTEMCTL = '#!/bin/sh\necho "$@" >> ~/calls\n'
# After `bootout`, it needs three more calls to unload the service, and then one to let go of it.
LAUNCHCTL = """#!/bin/sh
cd; echo "$@" >> calls
state=$(cat state 2>/dev/null)
case $state in
  SIGTERMed...) echo leaving > state ;;
  SIGTERMed*) echo "$state." > state ;;
esac
case $1,$state in
  enable,*) rm -f disabled ;;
  bootout,running) echo SIGTERMed > state ;;
  print,running | print,SIGTERMed*) printf 'x = {\\n\\tstate = %s\\n}\\n' "$state" ;;
  print,*) exit 113 ;;
  bootstrap,leaving) rm state; exit 5 ;;
  bootstrap,) [ -e disabled ] && exit 119; echo running > state ;;
  bootstrap,*) echo 'Bootstrap failed: 5: Input/output error' >&2; exit 5 ;;
esac
"""


@pytest.fixture(autouse=True)
def managers(home):
    home.write("bin/systemctl", SYSTEMCTL, 0o755)
    home.write("bin/launchctl", LAUNCHCTL, 0o755)


@pytest.mark.usefixtures("each_system")
def test_service_carries_the_path_to_claude(cron, home):
    (home.path / ".local").mkdir()
    home.bin.rename(home.path / ".local/bin")
    text = cron("service", "install", "--print").out
    assert f"{home.path}/.local/bin" in text
    assert "ANTHROPIC" not in text


@pytest.mark.usefixtures("each_system")
def test_install_and_uninstall(cron, home):
    assert cron("service", "status").status == 1
    path = cron("service", "install").out.split()[-1]
    assert path.startswith(str(home.path))
    assert cron("service", "status").status == 0
    assert path in cron("service", "uninstall").out
    assert cron("service", "status").status == 1
    assert "enable" in (home.path / "calls").read_text().split()


@on_linux
def test_systemd_restarts_a_daemon_that_fails_or_is_stuck(cron, home):
    unit = cron("service", "install", "--print", "-b", home.path / 'odd "50%" {$dir}').out
    before, after = (set(part.splitlines()) for part in unit.split("[Service]"))
    assert "StartLimitIntervalSec=0" in before
    assert after >= {"Restart=on-failure", "WatchdogSec=300", "NotifyAccess=main"}
    assert 'Environment="CLAUDE_CRON_SERVICE=1"' in after
    if shutil.which("systemd-analyze"):
        command = ["systemd-analyze", "verify", home.write("claude-cron.service", unit)]
        check = subprocess.run(command, env=home.env, capture_output=True)
        assert (check.returncode, check.stderr) == (0, b"")


def test_launchd_restarts_the_daemon_and_does_not_throttle_it(cron, macos):
    agent = plistlib.loads(Path(cron("service", "install").out.split()[-1]).read_bytes())
    assert (agent["ProcessType"], agent["KeepAlive"]) == ("Interactive", {"SuccessfulExit": False})
    assert agent["ExitTimeOut"] > 10
    assert agent["EnvironmentVariables"]["CLAUDE_CRON_SERVICE"] == "1"


def test_launchd_takes_a_second_install_and_a_disabled_service(cron, home, macos):
    home.write("disabled", "")
    assert [cron("service", "install").status for _ in range(2)] == [0, 0]
    assert cron("service", "status").status == 0
    cron("service", "uninstall")
    assert (home.path / "state").read_text() == "leaving\n"


def test_a_refusal_by_launchd_is_an_error(cron, home, macos):
    home.write("bin/launchctl", "#!/bin/sh\necho no such domain >&2; exit 125\n", 0o755)
    done = cron("service", "install")
    assert done.status and "no such domain" in done.err


@on_linux
def test_under_wsl_it_says_what_stops_the_service(cron, home):
    home.env["WSL_DISTRO_NAME"] = "Debian"
    assert "last terminal closes" in cron("service", "install").err
    assert "last terminal closes" in cron("service", "status").out
    assert "last terminal closes" in cron("doctor").out


@on_linux
def test_install_tells_what_the_service_lacks(cron, home):
    start = "env -u ANTHROPIC_API_KEY setsid -f claude-cron start </dev/null >/dev/null 2>&1"
    (home.bin / "claude-cron").symlink_to(CLAUDE_CRON)
    home.write("bin/systemctl", f'#!/bin/sh\n[ "$2" != restart ] || {start}\n', 0o755)
    cron.job("digest", "go", type="claude", every="1h")
    problem = "digest: for the daemon, Claude Code is not signed in"
    assert problem in cron("service", "install").err
