"""What can go wrong around the daemon. It goes on, or it says why not."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import claude_cron
from claude_cron.store.pulse import read_pulse
from tests.rig.user import eventually

WAIT_FOR_GO = "until [ -e go ]; do sleep 0.1; done"


def lines(path):
    return path.read_text().split() if path.exists() else []


def copy_history(source, target):
    with closing(sqlite3.connect(source)) as db, closing(sqlite3.connect(target)) as copy:
        db.backup(copy)


def damage(history, _):
    with closing(sqlite3.connect(history)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with history.open("r+b") as file:
        file.write(b"damage" * 50_000)


LOSSES = {
    "deleted": lambda history, _: history.unlink(),
    "log deleted": lambda history, _: history.with_name("history.db-shm").unlink(),
    "replaced": lambda history, backup: backup.replace(history),
    "damaged": damage,
}


@pytest.mark.parametrize(
    ("loss", "is_running"),
    [(loss, True) for loss in LOSSES] + [(loss, False) for loss in LOSSES if "log" not in loss],
)
def test_daemon_goes_on_without_its_history_and_says_so(cron, home, web, loss, is_running):
    history, backup = home.config / "cron/history.db", home.path / "backup.db"
    target = {"webhook": f"{web.url}/", "on": ["missed"]}
    for name, limits in ("free", {}), ("capped", {"max_runs": 999}):
        cron.job(name, f"echo x >> {name}", every="1s", notify=target, **limits)
    daemon = cron.daemon()
    copy_history(history, backup)
    daemon.expect(lambda: len(lines(home.project / "capped")) >= 2)
    if not is_running:
        daemon.stop()
        eventually(lambda: not cron.processes())
    LOSSES[loss](history, backup)
    daemon = daemon if is_running else cron.daemon()

    daemon.expect(lambda: "was deleted, replaced or damaged" in daemon.err)
    before = len(lines(home.project / "free"))
    daemon.expect(lambda: len(lines(home.project / "free")) >= before + 3)
    assert "capped is paused: the history was lost" in cron("status").out
    daemon.expect(lambda: [post for post in web.posts if post.json["cause"] == "history_lost"])
    assert sum(post.json["cause"] == "history_lost" for post in web.posts) == 1
    assert len(list(history.parent.glob("damaged/*/history.db"))) == (loss == "damaged")

    before = len(lines(home.project / "capped"))
    cron("unpause", "capped")
    daemon.expect(lambda: len(lines(home.project / "capped")) > before)


def test_sender_that_retries_from_the_old_history_holds_up_no_news(cron, home, web):
    web.statuses = [500] * 99
    cron.job("a", "true", at="1s", notify={"webhook": f"{web.url}/"})
    daemon = cron.daemon()
    daemon.expect(lambda: web.posts)
    (home.config / "cron/history.db").unlink()
    daemon.expect(lambda: "missed" in web.events())


def test_run_under_way_ends_on_record_in_the_new_history(cron, home):
    cron.job("slow", f"touch began; {WAIT_FOR_GO}; echo done", every="1s")
    daemon = cron.daemon()
    daemon.expect((home.project / "began").exists)
    (home.config / "cron/history.db").unlink()
    daemon.expect(lambda: "was deleted, replaced or damaged" in daemon.err)
    daemon.expect(lambda: "`claude-cron stop slow` ends it" in cron("status").out)
    began = time.time()
    (home.project / "go").touch()
    first, *_ = daemon.expect(lambda: [run for run in cron.records() if run.outcome == "ok"])
    assert (first.answer, first.started_at < began) == ("done", True)


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda base: base.rename(f"{base}-moved")])
def test_daemon_takes_its_lock_anew_when_the_base_directory_has_gone(cron, home, remove):
    daemon = cron.daemon()
    daemon.process.send_signal(signal.SIGSTOP)  # or it could make new files in mid-deletion
    remove(home.config / "cron")
    cron.job("a", "true", every="1s")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.expect(lambda: "ok" in cron.outcomes())
    assert f"process {daemon.process.pid}" in cron("start").err


def test_loop_goes_on_in_a_new_history_where_it_can_be_found(cron, home):
    loop = cron.loop("restart", "1s", "go", "--name=mine")
    loop.expect(lambda: loop.runs)
    (home.config / "cron/history.db").unlink()
    loop.expect(lambda: "ok" in cron.outcomes("mine"))
    assert cron("stop", "mine").status == 0
    assert loop.wait().status == 0


def test_damaged_history_is_named_and_left_by_a_command_that_only_reads(cron, home):
    history = home.write(".claude/cron/history.db", "damage" * 1000)
    assert "move it away, or start the daemon or a run" in cron("history").err
    assert history.exists()
    assert cron.run("go")["outcome"] == "ok"
    assert cron.outcomes() == ["ok"]


def test_status_and_doctor_see_a_daemon_that_is_stuck(cron, home):
    cron.job("a", "true", every="1h")
    daemon, base = cron.daemon(), home.config / "cron"
    assert cron("doctor").status == 0
    daemon.process.send_signal(signal.SIGSTOP)
    read_pulse(base)._replace(uptime=time.monotonic() - 150).write(base)
    assert "has been stuck for 2m" in cron("status").out
    assert "has been stuck" in json.loads(cron("status", "--json").out)["daemon"]["problem"]
    assert (doctor := cron("doctor")).status == 1
    assert "has been stuck" in doctor.out


@pytest.fixture
def installation(home):
    """A copy of the package, which the commands of this HOME run."""
    package = home.path / "site/claude_cron"
    shutil.copytree(Path(claude_cron.__file__).parent, package)
    home.env["PYTHONPATH"] = str(package.parent)
    return package


def upgrade(package):
    os.utime(package / "__init__.py")


@pytest.mark.parametrize(("change", "word"), [(upgrade, "upgraded"), (shutil.rmtree, "removed")])
def test_daemon_whose_installation_has_changed_is_seen(cron, home, installation, change, word):
    daemon = cron.daemon()
    del home.env["PYTHONPATH"]
    change(installation)
    assert f"an installation that has been {word}" in cron("status").out
    assert cron("doctor").status == 1
    daemon.process.send_signal(signal.SIGHUP)
    daemon.expect(lambda: f"claude-cron was {word} since this daemon started" in daemon.err)


def test_service_ends_after_an_upgrade_and_its_run_goes_on(cron, home, installation):
    address = f"claude-cron-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        home.env |= {"CLAUDE_CRON_SERVICE": "1", "NOTIFY_SOCKET": f"@{address}"}
        script = f'touch began; {WAIT_FOR_GO}; echo "[$NOTIFY_SOCKET$CLAUDE_CRON_SERVICE]"'
        cron.job("a", script, at="1s")
        daemon = cron.daemon()
        assert systemd.recv(99, socket.MSG_DONTWAIT) == b"WATCHDOG=1"
    daemon.expect((home.project / "began").exists)
    upgrade(installation)
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.wait().status == 75
    (home.project / "go").touch()
    eventually(lambda: [run.answer for run in cron.records()] == ["[]"])


@pytest.mark.processes
def test_service_that_hangs_ends_itself_and_shows_where():
    code = """from claude_cron.system.service_watchdog import ServiceWatchdog
ServiceWatchdog(timeout=0.2).feed()
import re; re.match("(a+)+$", "a" * 99 + "!")"""
    env = {"CLAUDE_CRON_SERVICE": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, timeout=90)
    assert (done.returncode, b"line 3" in done.stderr) == (1, True)


def test_script_that_hangs_is_told_of_once(cron, home, web):
    cron.job("a", WAIT_FOR_GO, every="1s", notify={"webhook": f"{web.url}/"})
    daemon = cron.daemon()
    daemon.expect(
        lambda: (
            any(run.cause == "stuck" and run.repeats > 4 for run in cron.records()) and web.posts
        )
    )
    assert "`claude-cron stop a` ends it" in web.posts[0].json["reason"]
    assert "`claude-cron stop a` ends it" in cron("status").out
    assert "`claude-cron stop a` ends it" in cron("doctor").out
    assert web.events() == ["failure"]
    (home.project / "go").touch()
    daemon.expect(lambda: "recovery" in web.events())


def test_script_is_ended_for_silence_only_if_its_job_says_so(cron):
    cron.job("quiet", "echo begun; sleep 999", stall_timeout="3s", timeout="10m")
    run = cron.execute("quiet")
    assert (run["cause"], run["answer"]) == ("stalled", "begun")
    cron.job("talking", "while :; do echo .; sleep 0.1; done", stall_timeout="9m", timeout="1s")
    assert cron.execute("talking")["cause"] == "timeout"


def test_watcher_outlasts_a_probe_that_keeps_failing(cron, home, web):
    probe = (
        'cat page || { echo "no route, try $(ls tries | tr 0-9 a-j)" >&2; touch tries/$$; false; }'
    )
    (home.project / "tries").mkdir()
    cron.job("a", "true", every="1s", when_changed=probe, notify={"webhook": f"{web.url}/"})
    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes().count("failed") > 3)
    (home.project / "page").write_text("back")
    daemon.expect(lambda: web.events()[-1:] == ["recovery"])
    assert web.events() == ["failure", "recovery"]


HANGS_IN_DOCUMENTS = """import os, time
scandir = os.scandir
os.scandir = lambda path=".": time.sleep(999) if "Documents" in str(path) else scandir(path)
"""


def test_doctor_shows_what_only_the_daemon_meets(cron, home):
    (documents := home.path / "Documents").mkdir()
    cron.job("private", "true", workdir=str(documents), every="1h")
    cron.job("claude", "go", type="claude", every="1h")
    cron.job("fine", "true", every="1h")
    usual = dict(home.env)
    home.env["PYTHONPATH"] = str(home.write("site/sitecustomize.py", HANGS_IN_DOCUMENTS).parent)
    del home.env["ANTHROPIC_API_KEY"]
    daemon = cron.daemon()
    home.env = usual
    daemon.expect(lambda: "claude: for the daemon, Claude Code is not signed in" in daemon.err)
    checks = json.loads(cron("doctor", "--json").out)["checks"]
    failed = {tuple(each["jobs"]): each["text"] for each in checks if each["level"] == "failed"}
    assert failed.keys() == {("private",), ("claude",)}
    assert f"the daemon gets no answer from {documents}" in failed["private",]
    assert daemon.stop().status == 0
    eventually(lambda: not cron.processes())
