"""Keeping the machine awake, with stand-ins for the system's programs."""

import os
import signal
import sys

import psutil
import pytest

from tests.rig.user import Piped, eventually

# Takes orders by signal, as the reactor's users do, and prints what it has done.
HOLDER = """
import signal, sys
from claude_cron.system import operating_system
operating_system.SYSTEM = getattr(operating_system, sys.argv[1])()
from claude_cron.system.power import KeepAwake
from claude_cron.system.reactor import Reactor

reactor = Reactor()
awake = KeepAwake(reactor, lambda text: print(text, flush=True))

def twice(action):
    action(), action()
    print(action.__name__, awake.program, awake.pid, flush=True)

reactor.on_signal(signal.SIGUSR1, lambda: twice(awake.hold))
reactor.on_signal(signal.SIGUSR2, lambda: twice(awake.release))
reactor.on_signal(signal.SIGINT, lambda: print("interrupted", flush=True))
twice(awake.hold)
reactor.sleep(999)
"""
HOLDS = "exec /bin/cat"
REFUSES = "echo Access denied >&2; exit 1"


@pytest.fixture
def holder(cron, home):
    def start(programs, system="Linux"):
        for name, script in programs.items():
            home.write(f"only/{name}", f'#!/bin/sh\necho {name} "$@" >> ~/calls\n{script}\n', 0o755)
        home.env["PATH"] = str(home.path / "only")
        home.write("calls", "")
        running = Piped([sys.executable, "-c", HOLDER, system], home, home.path / "holder")
        running.expect(lambda: running.out.endswith("\n"))
        return running

    return start


def order(running, number):
    """Send the signal, and return the line that answers it."""
    before = running.out.count("\n")
    os.killpg(running.process.pid, number)
    running.expect(lambda: running.out.count("\n") > before)
    return running.out.splitlines()[before]


def calls(home, at_least=1):
    path = home.path / "calls"
    eventually(lambda: path.read_text().count("\n") >= at_least)
    return path.read_text().splitlines()


def test_it_holds_idle_sleep_only_and_lets_go(holder, cron, home):
    running = holder({"systemd-inhibit": HOLDS})
    _, program, pid = running.out.split()
    (call,) = calls(home)
    assert program == "systemd-inhibit"
    assert "--what=idle" in call.split()
    assert order(running, signal.SIGINT) == "interrupted"
    assert order(running, signal.SIGUSR1) == f"hold systemd-inhibit {pid}"
    assert order(running, signal.SIGUSR2) == "release systemd-inhibit None"
    eventually(lambda: not psutil.pid_exists(int(pid)))
    assert order(running, signal.SIGUSR1).split()[-1].isdigit()
    assert len(calls(home, 2)) == 2
    assert "cannot" not in running.out

    running.process.kill()
    eventually(lambda: not cron.processes())


def test_caffeinate_waits_for_our_process(holder, home):
    running = holder({"caffeinate": HOLDS}, "MacOS")
    assert calls(home) == [f"caffeinate -i -w {running.process.pid}"]


@pytest.mark.parametrize(("gnome", "tried"), [(HOLDS, 1), (REFUSES, 2)])
def test_gnome_is_asked_first(holder, home, gnome, tried):
    programs = {"gnome-session-inhibit": gnome, "systemd-inhibit": HOLDS}
    running = holder(programs)
    assert [call.split()[0] for call in calls(home, tried)] == list(programs)[:tried]
    assert order(running, signal.SIGUSR1).split()[1] == list(programs)[tried - 1]
    assert "cannot" not in running.out


@pytest.mark.parametrize(("desktop", "program"), [("KDE", "kde"), ("XFCE", "systemd")])
def test_kde_is_asked_only_on_its_own_desktop(holder, home, desktop, program):
    home.env["XDG_CURRENT_DESKTOP"] = desktop
    holder({"kde-inhibit": HOLDS, "systemd-inhibit": HOLDS})
    assert [call.split()[0] for call in calls(home)] == [f"{program}-inhibit"]


def test_a_refusal_is_told_once_and_not_tried_again_at_once(holder, home):
    running = holder({"systemd-inhibit": REFUSES})
    refusal = "systemd-inhibit cannot keep the machine awake (Access denied)"
    running.expect(lambda: refusal in running.out)
    assert order(running, signal.SIGUSR1) == "hold systemd-inhibit None"
    assert (len(calls(home)), running.out.count(refusal)) == (1, 1)


def test_a_machine_without_a_program(holder):
    assert holder({}).out == "hold None None\n"
