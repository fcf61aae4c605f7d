"""Work on the user's folders, kept off the event loop: any access to one may never return.

A task is a generator, which yields often so that a long one takes turns with the others. One thread
does them all, and none is left once they are done. Another is started only while the turns have
stopped. Tasks begin with system/approach.py, so a thousand that need a dead mount hold one thread
between them.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from time import monotonic
from typing import Any

from claude_cron.system.doorbell import Doorbell
from claude_cron.system.reactor import Reactor

TURN = 0.01
STALL = 0.03  # with no new turn for this long, every thread is taken to be stuck
# Each step yields nothing, or the folder that the next one has to have to itself.
type Steps[T] = Generator[str | None, None, T]


class Task[T]:
    _result: T

    def __init__(self, steps: Steps[T]) -> None:
        self._steps, self._moved_at = steps, monotonic()
        self._error: Exception | None = None
        self.folder: str | None = None  # that it is opening, or waits to
        self.is_done = False

    @property
    def stuck_for(self) -> float:
        return 0 if self.is_done else monotonic() - self._moved_at

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._result

    def step(self) -> None:
        try:
            self.folder = next(self._steps)
        except StopIteration as end:
            self._result, self.is_done = end.value, True
        except Exception as error:
            self._error, self.is_done = error, True
        self._moved_at = monotonic()


class FolderTasks:
    def __init__(self, reactor: Reactor, on_done: Callable[[], None]) -> None:
        self._reactor, self._on_done = reactor, on_done
        self._bell = Doorbell(reactor, self._take_news)
        self._changed = threading.Condition()  # it guards all that follows
        self._ready: deque[Task[Any]] = deque()
        self._waiting: dict[str, list[Task[Any]]] = {}  # for each folder that is being opened
        self._threads, self._turn_at = 0, 0.0

    def start[T](self, steps: Steps[T]) -> Task[T]:
        self._ready.append(task := Task(steps))
        self._keep_going()
        return task

    def abandon(self, task: Task[Any]) -> None:
        """Nobody needs its result any more, so it need not wait for a folder that hangs."""
        with self._changed, suppress(KeyError, ValueError):
            self._waiting[task.folder or ""].remove(task)

    def is_idle(self) -> bool:
        return not (self._threads or self._ready)

    def wait(self, done: Callable[[], object], timeout: float) -> None:
        """Hold up the event loop until `done()`, or for that long at most."""
        deadline = monotonic() + timeout
        with self._changed:
            while not done() and monotonic() < deadline:
                self._keep_going()
                self._changed.wait(STALL)

    def _take_news(self) -> None:
        self._keep_going()
        self._on_done()

    def _keep_going(self) -> None:
        with self._changed:
            if not self._ready:
                return
            if not self._threads or monotonic() - self._turn_at > STALL:
                self._threads, self._turn_at = self._threads + 1, monotonic()
                threading.Thread(target=self._work, daemon=True).start()
        self._reactor.after(STALL, self._keep_going)

    def _work(self) -> None:
        while task := self._next_task():
            self._take_turn(task)

    def _next_task(self) -> Task[Any] | None:
        with self._changed:
            if self._ready:
                self._turn_at = monotonic()
                return self._ready.popleft()
            self._threads -= 1
            self._changed.notify()
            return None

    def _take_turn(self, task: Task[Any]) -> None:
        ends_at = monotonic() + TURN
        while not task.is_done:
            if monotonic() > ends_at:
                self._ready.append(task)
                return
            if not task.folder:
                task.step()
            elif not self._step_alone(task, task.folder):
                return
        self._bell.ring()

    def _step_alone(self, task: Task[Any], folder: str) -> bool:
        """False if another task is in the folder, for which this one now waits."""
        with self._changed:
            if folder in self._waiting:
                self._waiting[folder].append(task)
                return False
            self._waiting[folder] = []
        task.step()
        with self._changed:
            if waited := self._waiting.pop(folder):
                self._ready += waited
                self._bell.ring()  # this thread may get stuck before it comes to them
        return True
