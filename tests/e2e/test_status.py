"""`status`, once and live."""

import json
import re
import signal
import termios
import time

import psutil

from claude_cron.model.limits import Hold
from claude_cron.store.holds import Holds
from tests.rig.api import call
from tests.rig.user import eventually

WAITS = "printf 'picking \\033[2Jplums\\n'; until [ -e done ]; do sleep 0.05; done"


def test_watch_follows_a_run_and_gives_the_terminal_back(cron, home):
    cron.job("shop", "false")
    cron.execute("shop")
    terminal = cron.terminal("status", "--watch")
    terminal.expect(lambda: re.search("shop +✗ +idle", terminal.text))
    terminal.expect("The daemon is not running")

    cron.job("shop", WAITS)
    cron.start("exec", "shop")
    terminal.expect(lambda: re.search("shop +✗▸ +running .*picking plums", terminal.text))
    (home.project / "done").touch()
    terminal.expect("✗✓")

    terminal.send("q")
    terminal.expect(lambda: terminal.raw.endswith(b"\x1b[?25h\x1b[?1049l"))
    assert termios.tcgetattr(terminal.child.child_fd)[3] & termios.ECHO
    assert terminal.wait() == 0
    assert b"\x1b[2J" not in terminal.raw


def test_watch_fits_the_screen_and_keeps_what_matters(cron):
    for number in range(20):
        cron.job(f"job-{number:02}", "echo " + "long " * 40 + "; false", every="1h")
    cron.execute("job-19")
    terminal = cron.terminal("status", "--watch", rows=12, columns=50)
    terminal.expect("… and 16 more")
    terminal.expect("job-19  ✗")
    terminal.resize(40, 100)
    terminal.expect("job-18")

    terminal.child.kill(signal.SIGTSTP)
    terminal.expect(lambda: terminal.raw.endswith(b"\x1b[?1049l"))
    eventually(lambda: psutil.Process(terminal.child.pid).status() == psutil.STATUS_STOPPED)
    terminal.child.kill(signal.SIGCONT)
    terminal.expect(lambda: terminal.raw.count(b"\x1b[?1049h") == 2)


def test_watch_needs_a_terminal(cron):
    done = cron("status", "--watch")
    assert (done.status, done.out) == (2, "")
    assert "leave out --watch" in done.err


def test_held_run_says_why(cron, home):
    hold = Hold(time.time() + 9000, "no quota", "limited", account="ANTHROPIC_API_KEY")
    Holds(home.config / "cron").set(hold)
    cron.job("shop", "go", type="claude", every="1s")
    cron.daemon()
    cron.terminal("status", "--watch").expect("shop is queued: held: no quota")


def test_failed_delivery_shows(cron):
    cron.job("shop", "echo plums", notify={"run": "exit 3"})
    cron.execute("shop")
    (line,) = eventually(lambda: json.loads(cron("status", "--json").out)["undelivered"])["shop"]
    assert "not delivered" in line
    assert line in cron("status").out
    assert line in cron("report").out


def test_loop_shows_while_its_process_lives(cron, api, home):
    api.replies = [call("Bash", command="until [ -e done ]; do sleep 0.05; done", description="d")]
    loop = cron.loop("restart", "1h", "go", "--name", "sweep", "--allowed-tools", "Bash")
    terminal = cron.terminal("status", "--watch")
    terminal.expect(lambda: re.search(r"sweep +▸ +running .*Bash\(until", terminal.text))
    (home.project / "done").touch()
    loop.expect(lambda: loop.runs)
    (shown,) = json.loads(cron("status", "--json").out)["loops"]
    assert (shown["name"], shown["recent_outcomes"]) == ("sweep", ["ok"])
    assert (shown["workdir"], shown["pid"]) == (str(home.project), loop.process.pid)
    assert re.search(rf"sweep +~/project +{shown['pid']} +every 1h +\d", cron("status").out)
    loop.stop()
    assert json.loads(cron("status", "--json").out)["loops"] == []
    assert re.search("sweep .* ~/project +stopped by SIGTERM", cron("status").out)
