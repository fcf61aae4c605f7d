"""A hook that holds Claude Code between one step's tools and the next request, until released.

We hear of a reply's cost, and of who has paid for it, a moment after the reply. Without this, the
next request would be on its way by then.
"""

from collections.abc import Callable
from pathlib import Path
from time import monotonic

from claude_cron.claude.hook_commands import HookFolder, Hooks, command_hook
from claude_cron.system.reactor import Reactor

_HOOK_TIMEOUT = 60


class StepGate:
    def __init__(
        self, reactor: Reactor, folder: Path, on_arrival: Callable[[], object] = lambda: None
    ) -> None:
        self._folder, self._on_arrival = folder, on_arrival
        self._files = HookFolder(reactor, folder, self._read)
        self._waiting: list[bytes] = []  # each hook waits for as long as its file is there
        self.waiting_since: float | None = None

    def hooks(self) -> Hooks:
        own = f"{self._files.quoted()}/$$"
        wait = f"while [ -e {own} ]; do sleep 0.01; done"
        command = f"cat >/dev/null; : >{own} && {self._files.announce('$$')} && {wait}"
        return {"PostToolBatch": [command_hook(command, timeout=_HOOK_TIMEOUT)]}

    def release(self) -> None:
        while self._waiting:
            (self._folder / self._waiting.pop().decode()).unlink(missing_ok=True)
        self.waiting_since = None

    def close(self) -> None:
        self._waiting.clear()
        self._files.close()

    def _read(self) -> None:
        if names := self._files.read().split():
            self._waiting += names
            self.waiting_since = self.waiting_since or monotonic()
            self._on_arrival()
