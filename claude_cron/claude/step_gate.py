"""A hook that holds Claude Code between one step's tools and the next request, until we let it on.

We hear of a reply's cost, and of who has paid for it, a moment after the reply. Without this, the
next request would be on its way by then.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from shlex import quote
from time import monotonic

from claude_cron.claude.settings import Hooks
from claude_cron.system.reactor import Reactor

_HOOK_TIMEOUT = 60


class StepGate:
    def __init__(
        self, reactor: Reactor, folder: Path, on_arrival: Callable[[], object] = lambda: None
    ) -> None:
        folder.mkdir(mode=0o700)
        self._reactor, self._folder, self._on_arrival = reactor, folder, on_arrival
        os.mkfifo(folder / "fifo", 0o600)
        self._fifo = os.open(folder / "fifo", os.O_RDWR | os.O_NONBLOCK)
        reactor.on_readable(self._fifo, self._read)
        self._waiting: list[bytes] = []  # each hook waits for as long as its file is there
        self.waiting_since: float | None = None

    def hooks(self) -> Hooks:
        own, fifo = f"{quote(str(self._folder))}/$$", quote(str(self._folder / "fifo"))
        wait = f"while [ -e {own} ]; do sleep 0.01; done"
        command = f"cat >/dev/null; : >{own} && echo $$ 1<>{fifo} && {wait}"
        hook = {"type": "command", "command": command, "timeout": _HOOK_TIMEOUT}
        return {"PostToolBatch": [{"hooks": [hook]}]}

    def release(self) -> None:
        while self._waiting:
            (self._folder / self._waiting.pop().decode()).unlink(missing_ok=True)
        self.waiting_since = None

    def close(self) -> None:
        self._waiting.clear()
        self._reactor.on_readable(self._fifo, None)
        os.close(self._fifo)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read(self) -> None:
        if names := (self._reactor.read(self._fifo) or b"").split():
            self._waiting += names
            self.waiting_since = self.waiting_since or monotonic()
            self._on_arrival()
