"""When a loop, a single run or the daemon keeps the machine from idle sleep."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.store.config import AwakeWhen, read_config
from claude_cron.system.power import KeepAwake
from claude_cron.system.reactor import Reactor

LINGER = 10  # for a run's notifications to go out, and for the run that follows it to start
SHORT_RUN = 20  # whoever has just typed a command has kept the machine awake this long
_LID = "a closed lid still sleeps"


class StayingAwake:
    def __init__(
        self, base: Path, reactor: Reactor, note: Callable[[str], None], is_wanted: bool
    ) -> None:
        """`is_wanted` is false with --no-keep-awake."""
        self._base, self._reactor, self._is_wanted = base, reactor, is_wanted
        self._power = KeepAwake(reactor, note)
        self._when, self._is_busy = AwakeWhen.RUNS, False
        self.read_config()

    @property
    def pid(self) -> int | None:
        return self._power.pid

    def read_config(self) -> None:
        before = self._when
        with suppress(UserError):  # each run tells of a mistake in the file
            is_possible = self._is_wanted and self._power.program
            self._when = read_config(self._base).keep_awake if is_possible else AwakeWhen.NEVER
        if before is AwakeWhen.ALWAYS:
            self._apply()

    def describe(self, only_for_runs: bool = False) -> str:
        """For a start-up line."""
        if self._when is AwakeWhen.NEVER:
            return ""
        when = " during runs" if only_for_runs and self._when is AwakeWhen.RUNS else ""
        return f"keeps the machine awake{when}, but {_LID}"

    def set_busy(self, is_busy: bool = True) -> None:
        was_busy, self._is_busy = self._is_busy, is_busy
        if was_busy and not is_busy:
            self._reactor.after(LINGER, self._apply)
        elif is_busy or self._when is not AwakeWhen.RUNS:
            self._apply()

    def set_busy_soon(self) -> None:
        """A run that is over by then is spared the extra process."""
        self._reactor.after(SHORT_RUN, self.set_busy)

    def close(self) -> None:
        self._power.release()

    def _apply(self) -> None:
        if self._when is AwakeWhen.ALWAYS or (self._when is AwakeWhen.RUNS and self._is_busy):
            self._power.hold()
        else:
            self._power.release()
