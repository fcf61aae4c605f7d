"""How another thread gets the attention of the event loop."""

import os
from collections.abc import Callable
from contextlib import suppress

from claude_cron.system.reactor import Reactor


class Doorbell:
    def __init__(self, reactor: Reactor, handler: Callable[[], None]) -> None:
        self._reactor, self._handler = reactor, handler
        self._is_ringing = False
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        reactor.on_readable(self._reader, self._answer)

    def ring(self) -> None:
        """Have the loop call the handler, once for all the rings until then."""
        if not self._is_ringing:
            self._is_ringing = True
            with suppress(BlockingIOError):
                os.write(self._writer, b".")

    def _answer(self) -> None:
        self._reactor.read(self._reader)
        self._is_ringing = False
        self._handler()
