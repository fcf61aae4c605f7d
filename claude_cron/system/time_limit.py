"""A limit on computing that cannot be done in steps, as a regular expression's search cannot."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread
from time import thread_time


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the block once it has computed that long. Only the main thread can.

    A thread would be no help: `re` keeps all others waiting, but it does let signals in.
    """
    if current_thread() is not main_thread():
        yield
        return
    deadline = thread_time() + seconds

    def check(*_: object) -> None:
        if thread_time() > deadline:  # a busy machine is not the block's fault
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeoutError

    signal.signal(signal.SIGALRM, check)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds / 4)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, lambda *_: None)  # by default, a late one would be fatal
