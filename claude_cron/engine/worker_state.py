"""What a worker tells the daemon, a byte at a time. The daemon sends it run ids, one a line."""

from enum import IntEnum


class WorkerState(IntEnum):
    FREE = 1  # between runs
    RUNNING = 2
    WAITING = 3  # in a run whose /loop is between two fires
    FIRING = 4

    @property
    def takes_a_slot(self) -> bool:
        return self in (WorkerState.RUNNING, WorkerState.FIRING)
