"""How a background worker is started and spoken to.

It gets run ids on standard input, one a line, and answers with its state, a byte at a time.
"""

import sys
from enum import IntEnum
from pathlib import Path


def worker_command(base: Path, job: str) -> list[str]:
    return [sys.executable, "-P", "-m", "claude_cron.background", str(base), job]


class WorkerState(IntEnum):
    FREE = 1  # between runs
    RUNNING = 2
    WAITING = 3  # in a run whose /loop is between two fires
    FIRING = 4

    @property
    def takes_a_slot(self) -> bool:
        return self in (WorkerState.RUNNING, WorkerState.FIRING)
