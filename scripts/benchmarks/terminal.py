"""The mirror, beside the same TUI on the same terminal without it."""

import json
import keyword
import random
import select
import signal
import time
from statistics import median

import psutil

from benchmarks import cpu_seconds, sandbox, show
from tests.rig.api import say
from tests.rig.user import OnTerminal


def drain(terminal, seconds):
    deadline = time.perf_counter() + seconds
    while (left := deadline - time.perf_counter()) > 0:
        if select.select([terminal.child], [], [], left)[0]:
            terminal.child.read_nonblocking(1 << 16)


def echo_time(terminal):
    drain(terminal, 0.1)
    terminal.child.delaybeforesend, started = None, time.perf_counter()
    terminal.send("q")
    while b"q" not in terminal.child.read_nonblocking(1 << 16, timeout=5):
        pass
    return time.perf_counter() - started


def keystrokes(repeat):
    with sandbox() as (_, user):
        bare = OnTerminal([str(user.home.bin / "claude"), "hi"], user.home)
        bare.expect("● done")
        ours = user.terminal("clear", "1h", "hi")
        ours.expect("run 1 ok")
        pairs = [(echo_time(bare), echo_time(ours)) for _ in range(5 * repeat)]
    floor, mirrored = (median(times) * 1000 for times in zip(*pairs, strict=True))
    figures, added = f"bare {floor:.1f} ms, mirrored {mirrored:.1f} ms", mirrored - floor
    show("a keystroke's echo", figures, f"{added:+.1f} ms, under 5", added < 5)


def streaming():
    with sandbox() as (api, user):
        chance, words = random.Random(0), keyword.kwlist
        lines = (" ".join(chance.choices(words, k=chance.randint(5, 40))) for _ in range(700))
        text = "".join(f"- item {n}: {line}\n" for n, line in enumerate(lines))
        api.replies = [say(text, pace=0.1)]
        terminal = user.terminal("clear", "1h", "hi", rows=80, columns=300)
        terminal.expect("item 5:")
        ours, (claude,) = psutil.Process(terminal.child.pid), user.claudes()
        before = cpu_seconds(ours), sum(claude.cpu_times()[:2])
        drain(terminal, 60)
        used = cpu_seconds(ours) - before[0], sum(claude.cpu_times()[:2]) - before[1]
    figures, share = f"Claude Code {used[1]:.1f} s of CPU, ours {used[0]:.1f} s", used[0] / used[1]
    show("300×80, streaming for a minute", figures, f"{share:.0%}, under 10%", share < 0.1)


def stopping(repeat):
    for state in "working", "frozen":
        times = []
        for _ in range(min(repeat, 5)):
            with sandbox() as (api, user):
                api.replies = [say("never", delay=60)]
                loop = user.start("clear", "1h", "hi")
                loop.expect(lambda: api.requests)
                if state == "frozen":
                    user.claudes()[0].send_signal(signal.SIGSTOP)
                started = time.perf_counter()
                loop.process.terminate()
                loop.process.wait()
                times.append(time.perf_counter() - started)
        show(
            f"SIGTERM → exit, Claude {state}", f"{median(times):.3f} s", "under 1 s", max(times) < 1
        )


def large_transcript():
    result = {"type": "tool_result", "tool_use_id": "other", "content": "a line of output\n" * 120}
    row = json.dumps({"type": "user", "message": {"content": [result]}}) + "\n"
    with sandbox() as (api, user):

        def swell(request):
            folder = user.home.config / "projects"
            while not (paths := list(folder.glob("*/*.jsonl"))):
                time.sleep(0.01)
            with paths[0].open("a") as file:
                file.write(row * (100_000_000 // len(row)))
            return say("done")

        api.default = swell
        assert user.run("hi")["outcome"] == "ok"
        took = time.time() - api.requests[-1].answered_at
    show("answer → exit, 100 MB of unread transcript", f"{took:.3f} s")


def main(repeat):
    keystrokes(repeat)
    streaming()
    stopping(repeat)
    large_transcript()
