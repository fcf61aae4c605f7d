"""`run` and the loops, against an API that answers at once."""

import json
import os
import select
import subprocess
import sys
import time
from datetime import datetime
from statistics import median

import pexpect
from _setup import install_apart

from benchmarks import at_rest, sandbox, seconds, show
from tests.rig.home import CLAUDE_CRON
from tests.rig.user import eventually


class BareTui:
    """The floor: the same TUI, with the least that can tell when it has stopped."""

    def __init__(self, home):
        fifo = home.path / "floor.fifo"
        fifo.unlink(missing_ok=True)
        os.mkfifo(fifo)
        self.events = os.open(fifo, os.O_RDWR)
        hook = [{"hooks": [{"type": "command", "command": f"echo > {fifo}"}]}]
        hooks = {"Stop": hook, "SessionStart": [hook[0] | {"matcher": "clear"}]}
        arguments = ["--settings", json.dumps({"hooks": hooks}), "hi"]
        self.child = pexpect.spawn(
            str(home.bin / "claude"), arguments, env=home.env, cwd=home.project
        )
        self.child.delaybeforesend = self.child.ptyproc.delayafterclose = 0

    def pump(self, patience=60, until=None):
        """Until a hook fires, the text shows, the process ends or the time is up."""
        deadline = time.time() + patience
        while (left := deadline - time.time()) > 0:
            ready = select.select([self.child.child_fd, self.events], [], [], left)[0]
            if self.events in ready:
                os.read(self.events, 1)
                return
            try:
                output = self.child.read_nonblocking(1 << 16) if ready else b""
            except pexpect.EOF:
                return
            if b"\x1b[c" in output:
                self.child.send("\x1b[?62;22c")
            if until and until in output:
                return

    def submit(self, text):
        self.child.send(f"\x1b[200~{text}\x1b[201~")
        self.pump(1, until=text.encode())
        self.pump(0.05)
        self.child.send("\r")
        self.pump()

    def end(self):
        self.child.kill(15)
        self.pump()
        self.child.wait()
        self.child.close()
        os.close(self.events)


def one_run(repeat):
    peer = install_apart("claude-p==0.1.4")
    with sandbox() as (api, user):
        home = user.home

        def floor():
            tui = BareTui(home)
            tui.pump()
            tui.end()

        def command(*words, stdin="", **env):
            options = {"env": home.env | env, "cwd": home.project, "capture_output": True}
            done = subprocess.run(words, input=stdin, text=True, **options)
            assert done.stdout.strip() == "done", done

        peer_command = sys.executable, peer / "bin" / "claude-p", "hi", "--preserve-provider-env"
        ways = {
            "floor": floor,
            "claude-p": lambda: command(*peer_command, PYTHONPATH=str(peer)),
            "ours": lambda: command(CLAUDE_CRON, "run", "hi"),
            "large": lambda: command(CLAUDE_CRON, "run", "--prompt-file=-", stdin="word " * 40_000),
        }
        whole, tail = ({name: [] for name in ways} for _ in range(2))
        for _ in range(repeat + 1):
            for name, way in ways.items():
                started = time.time()
                way()
                whole[name].append(time.time() - started)
                tail[name].append(time.time() - api.requests[-1].answered_at)

    for measure, samples in ("run, whole process", whole), ("answer complete → exit", tail):
        floor, theirs, ours, large = (median(times[1:]) for times in samples.values())
        figures = f"floor {floor:.3f} s, claude-p {theirs:.3f} s, ours {ours:.3f} s"
        share = (ours - floor) / (theirs - floor) if samples is whole else ours / theirs
        what = "time above the floor" if samples is whole else "time"
        show(measure, figures, f"{what} {share:.2f} × claude-p's, at most 0.5", share <= 0.5)
        show("  with a 200 KB prompt", f"ours {large:.3f} s")


def job_run(repeat):
    """A job's Claude also gets the tools for its summary and memory."""
    with sandbox() as (_, user):
        for driver in "tui", "print":
            user.job(driver, "hi", type="claude", driver=driver)
        ways = {
            "claude -p": (user.home.bin / "claude", "-p", "hi"),
            "run --driver print": (CLAUDE_CRON, "run", "--driver=print", "hi"),
            "exec, driver: print": (CLAUDE_CRON, "exec", "print"),
            "exec, driver: tui": (CLAUDE_CRON, "exec", "tui"),
        }
        rounds = [[seconds(user.home, *way) for way in ways.values()] for _ in range(repeat)]
    for name, times in zip(ways, zip(*rounds, strict=True), strict=True):
        show(name, f"{median(times):.3f} s")


def clear_tick(repeat):
    with sandbox() as (api, user):
        tui, floors = BareTui(user.home), []
        tui.pump()
        for _ in range(repeat):
            tui.pump(1)
            tick = time.time()
            tui.submit("/clear")
            tui.submit("again")
            floors.append(api.requests[-1].received_at - tick)
        tui.end()
        api.requests.clear()
        runs = user("clear", "1.5s", "again", "--json", "--max-runs", repeat + 1).runs
    ticks = [datetime.fromisoformat(run["started_at"]).timestamp() for run in runs]
    delays = [request.received_at - tick for request, tick in zip(api.requests, ticks, strict=True)]
    floor, ours = median(floors), median(delays[1:])
    figures, ratio = f"floor {floor:.3f} s, ours {ours:.3f} s", ours / floor
    show("clear: tick → next request", figures, f"{ratio:.2f} ×, at most 1.5", ratio <= 1.5)


def between_runs():
    for mode in "restart", "clear":
        for where in "a pipe", "a terminal":
            with sandbox() as (_, user):
                if where == "a pipe":
                    loop = user.start(mode, "1h", "hi")
                    loop.expect(lambda: "next run in" in loop.err)  # noqa: B023
                    pid = loop.process.pid
                else:
                    terminal = user.terminal(mode, "1h", "hi")
                    terminal.expect("next run in")
                    pid = terminal.child.pid
                time.sleep(2)
                megabytes, cpu, _ = at_rest(pid, 10)
                figures = f"{megabytes:.1f} MB, {cpu:.3f}% CPU, {len(user.claudes())} Claude"
            met = megabytes < 35 and cpu < 0.1
            show(f"between runs: {mode}, on {where}", figures, "under 35 MB and 0.1%", met)


def control(repeat):
    times = {command: [] for command in ("--detach", "pause", "exec", "unpause", "stop")}
    with sandbox() as (_, user):
        for _ in range(repeat):
            start = "restart", "1h", "hi", "--name", "it", "--detach"
            runs = len(user.outcomes())
            times["--detach"].append(seconds(user.home, CLAUDE_CRON, *start))
            eventually(lambda: len(user.outcomes()) > runs)  # noqa: B023
            for command in list(times)[1:]:
                times[command].append(seconds(user.home, CLAUDE_CRON, command, "it"))
    for command, samples in times.items():
        show(f"{command}, for a live loop", f"{median(samples):.3f} s")


def main(repeat):
    one_run(repeat)
    job_run(repeat)
    clear_tick(repeat)
    control(repeat)
    between_runs()
