"""A machine that would like to sleep, does sleep, or has the wrong time."""

import json
import signal
import threading
import time
from contextlib import closing
from datetime import datetime
from importlib.resources import files
from zoneinfo import ZoneInfo

import psutil
import pytest

from claude_cron.model.run import Run
from claude_cron.store.pulse import read_pulse
from claude_cron.store.store import Store
from tests.rig.api import say, usage_limit
from tests.rig.clock import WallClock
from tests.rig.user import eventually

HOUR, DAY = 3600, 86400


@pytest.fixture
def inhibitors(home):
    """A function that tells which stand-ins keep the machine awake just now."""
    for program in "caffeinate", "systemd-inhibit":
        home.write(f"bin/{program}", '#!/bin/sh\necho $$ >> "$HOME/awake"\nexec cat\n', 0o755)
    pids = home.write("awake", "")

    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return lambda: list(filter(is_alive, map(int, pids.read_text().split())))


def test_loop_keeps_the_machine_awake_for_its_whole_life(cron, inhibitors):
    loop = cron.loop("restart", "1h", "go")
    (first,) = loop.expect(lambda: loop.runs)
    assert "keeps the machine awake, but a closed lid still sleeps" in loop.err
    assert (first["warnings"], len(loop.expect(inhibitors))) == ([], 1)
    loop.process.kill()
    eventually(lambda: not inhibitors())


@pytest.mark.parametrize(
    ("flags", "config"), [(["--no-keep-awake"], ""), ([], "keep_awake: never")]
)
def test_loop_can_let_the_machine_sleep(cron, home, inhibitors, flags, config):
    home.write(".claude/cron/config.yaml", config)
    loop = cron.loop("restart", "1h", "go", "--max-runs=1", *flags).wait()
    assert (loop.outcomes, (home.path / "awake").read_text()) == (["ok"], "")
    assert "keeps the machine awake" not in loop.err


def test_program_that_refuses_fails_no_run(cron, home):
    for program in "caffeinate", "systemd-inhibit":
        home.write(f"bin/{program}", "#!/bin/sh\necho Access denied >&2; exit 1\n", 0o755)
    loop = cron.loop("restart", "0", "go", "--max-runs=2").wait()
    assert loop.outcomes == ["ok", "ok"]
    assert loop.err.count("cannot keep the machine awake (Access denied)") == 1


def test_daemon_keeps_the_machine_awake_during_runs_or_always(cron, home, inhibitors):
    daemon = cron.daemon()
    assert "keeps the machine awake during runs" in daemon.err
    assert not inhibitors()
    cron.job("a", "until [ -e go ]; do sleep 0.1; done", every="1h", run_at_once=True)
    daemon.expect(inhibitors)
    (home.project / "go").touch()
    daemon.expect(lambda: not inhibitors())
    assert cron.outcomes() == ["ok"]
    home.write(".claude/cron/config.yaml", "keep_awake: always")
    daemon.expect(inhibitors)
    home.write(".claude/cron/config.yaml", "keep_awake: runs")
    daemon.expect(lambda: not inhibitors())


def sleep_through(loop, clock, hours):
    clock.set_ahead(hours * HOUR)
    loop.process.send_signal(signal.SIGUSR2)  # which spares the wait for its next look at the clock


def test_ticks_that_a_loop_sleeps_through_are_missed_and_told(cron, home, web):
    clock, target = WallClock(home), json.dumps({"webhook": f"{web.url}/"})
    loop = cron.loop("restart", "1h", "go", "--max-runs=2", "--notify", target)
    loop.expect(lambda: "next run in" in loop.err)
    sleep_through(loop, clock, hours=8)
    assert loop.wait().outcomes == ["ok", "ok"]
    assert "2 runs (2 ok), 7 missed" in loop.err
    assert cron.outcomes() == ["ok", *["missed"] * 7, "ok"]
    eventually(lambda: web.events() == ["result", "missed", "result"], context=web.events)


def test_ticks_during_a_hold_are_not_missed(cron, home, api):
    clock = WallClock(home)
    home.use_subscription()
    api.replies = [usage_limit(time.time() + 5 * DAY + HOUR)]
    loop = cron.loop("restart", "1d", "go", "--max-runs=1")
    loop.expect(lambda: "holding for" in loop.err)
    sleep_through(loop, clock, hours=7 * 24)
    loop.wait()
    assert cron.outcomes() == ["limited", "missed", "ok"]  # only the sixth day's


def test_sleep_in_mid_turn_is_on_record_and_no_timeout(cron, home, api):
    clock, gate = WallClock(home), threading.Event()
    api.replies = [say("awake again", gate=gate)]
    loop = cron.loop("restart", "1h", "go", "--max-runs=2", "--timeout=30m", "--stall-timeout=30m")
    loop.expect(lambda: api.requests)
    clock.set_ahead(8 * HOUR)
    gate.set()
    assert loop.wait().runs[0]["warnings"] == ["the machine was asleep for 8h of this run"]
    assert cron.outcomes() == ["ok", *["missed"] * 7, "ok"]


@pytest.mark.parametrize("driver", ["tui", "print"])
def test_time_for_which_everything_was_frozen_is_no_stall(cron, api, driver):
    api.replies = [say("thawed", gate=(gate := threading.Event()))]
    run = cron.start("run", "go", "--json", "--stall-timeout=25s", f"--driver={driver}")
    run.expect(lambda: api.requests)
    for process in (frozen := cron.processes()):
        process.suspend()
    time.sleep(37)
    psutil.Process(run.process.pid).resume()
    time.sleep(1)  # in which it would give up
    for process in filter(psutil.Process.is_running, frozen):
        process.resume()
    gate.set()
    assert run.wait().outcomes == ["ok"]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_daemon_recovers_from_a_clock_that_was_ahead(cron, home, is_restarted):
    def runs(job):
        return [run for run in cron.records(job) if run.outcome == "ok"]

    clock = WallClock(home)
    with closing((store := Store(home.config / "cron")).db):
        store.history.save(Run(job="old", started_at=time.time() - 20 * DAY, outcome="ok"))
    cron.job("a", "true", every="1s")
    cron.job("b", "true", after=["a"])
    daemon = cron.daemon()
    clock.set_ahead(40 * DAY)
    daemon.expect(lambda: any(run.started_at > time.time() + DAY for run in runs("b")))
    if is_restarted:
        daemon.stop()
    clock.set_ahead(0)
    since = time.time()
    daemon = cron.daemon() if is_restarted else daemon
    daemon.process.send_signal(signal.SIGHUP)
    daemon.expect(lambda: sum(0 < run.started_at - since < DAY for run in runs("b")) >= 2)
    assert "the clock has been set back by" in daemon.err
    assert runs("old")


def test_clock_that_is_behind_just_after_a_boot_changes_no_job(cron, home):
    clock, base = WallClock(home), home.config / "cron"
    cron.job("a", "true", every="1h", until="8h")
    cron.daemon().stop()
    clock.set_uptime(30)
    read_pulse(base)._replace(uptime=DAY).write(base)
    clock.set_ahead(-3 * DAY)
    daemon = cron.daemon()
    clock.set_ahead(HOUR)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.expect(lambda: cron.outcomes())
    assert cron.outcomes() == ["ok"]


def test_daemon_follows_the_systems_time_zone(cron, home):
    def move_to(zone):
        draft = home.path / "draft"
        draft.write_bytes((files("tzdata.zoneinfo") / zone).read_bytes())
        draft.replace(home.path / "localtime")

    move_to("UTC")
    (home.path / "etc").mkdir()
    (home.path / "etc/localtime").symlink_to(home.path / "localtime")
    home.manage()  # for an /etc of its own
    clock, tokyo = WallClock(home), datetime.now(ZoneInfo("Asia/Tokyo"))
    cron.job("a", "true", schedule=f"0 {(tokyo.hour + 2) % 24} * * *")
    daemon = cron.daemon()
    move_to("Asia/Tokyo")
    clock.set_ahead(3 * HOUR)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.expect(lambda: cron.outcomes("a") == ["ok"])
    assert "the time zone is now JST" in daemon.err
