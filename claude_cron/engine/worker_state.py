"""How a background worker is started and spoken to.

It gets run ids on standard input, one a line, and answers with its state, a byte at a time.
"""

from enum import IntEnum
from pathlib import Path

from claude_cron.system.interpreter import module_command


def worker_command(base: Path, job: str) -> list[str]:
    return module_command("claude_cron.background", base, job)


class WorkerState(IntEnum):
    FREE = 1  # between runs
    RUNNING = 2
    WAITING = 3  # in a run whose /loop is between two fires
    FIRING = 4

    @property
    def takes_a_slot(self) -> bool:
        return self in (WorkerState.RUNNING, WorkerState.FIRING)
