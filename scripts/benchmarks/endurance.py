"""Whether anything grows over 500 cycles."""

import time

import psutil

from benchmarks import sandbox, show

CYCLES = 500


def main(repeat):
    for mode in "restart", "clear", "compact":
        with sandbox() as (api, user):
            # The check between two runs is a steady moment at which to look.
            gate = "while [ -e pause ]; do touch paused; sleep 0.05; done; false"
            loop = user.start(mode, "0.01", "hi", "--json", "--stop-when", gate)
            early, late = (sample(api, user, loop, cycle) for cycle in (25, CYCLES))
            loop.process.terminate()
            loop.process.wait()
            outcomes = loop.outcomes[:CYCLES]
        figures = ", ".join(f"{early[key]:,} → {late[key]:,} {key}" for key in early)
        show(f"{mode}: {outcomes.count('ok')} ok of {CYCLES}", figures)


def sample(api, user, loop, cycle):
    while len(api.requests) < cycle:
        assert loop.process.poll() is None, loop.err[-2000:]
        time.sleep(0.05)
    pause, paused = user.home.project / "pause", user.home.project / "paused"
    pause.touch()
    loop.expect(paused.exists)
    process = psutil.Process(loop.process.pid)
    figures = {
        "MB": round(process.memory_info().rss / 1e6, 1),
        "descriptors": process.num_fds(),
        "children": len(process.children()),
        "request bytes": api.requests[-1].size,
    }
    pause.unlink()
    time.sleep(0.1)
    paused.unlink()
    return figures
