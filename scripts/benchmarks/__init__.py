"""Each module is a suite of scripts/bench, with a `main(repeat)`."""

import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import psutil

from tests.rig.api import StandInApi
from tests.rig.home import Home
from tests.rig.user import User


@contextmanager
def sandbox():
    with StandInApi() as api, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        user = User(Home(folder, api))
        try:
            yield api, user
        finally:
            for process in user.processes():
                with suppress(psutil.Error):
                    process.kill()


def show(measure, figures, target="", met=True):
    verdict = f"  [{target}: {'met' if met else 'MISSED'}]" if target else ""
    print(f"  {measure:<44}{figures}{verdict}", flush=True)


def seconds(home, *command, check=True):
    started = time.perf_counter()
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    done = subprocess.run(command, env=home.env, cwd=home.project, **streams)
    assert not (check and done.returncode), done
    return time.perf_counter() - started


def cpu_seconds(process):
    """Finer than psutil's ticks, where the kernel tells."""
    with suppress(OSError), open(f"/proc/{process.pid}/schedstat") as file:
        return int(file.read().split()[0]) / 1e9
    return sum(process.cpu_times()[:2])


def at_rest(pid, seconds):
    """Megabytes, percent of a core, and wake-ups a minute."""
    process = psutil.Process(pid)
    cpu, switches = cpu_seconds(process), process.num_ctx_switches().voluntary
    time.sleep(seconds)
    return (
        process.memory_info().rss / 1e6,
        (cpu_seconds(process) - cpu) / seconds * 100,
        (process.num_ctx_switches().voluntary - switches) * 60 / seconds,
    )
