"""A full-screen view that redraws itself, like watch(1)."""

import math
import os
import shutil
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic

from claude_cron.model.errors import UserError
from claude_cron.system.reactor import Reactor, Stop, StopSource

_REFRESH_SECONDS = 1
# The alternate screen, with no cursor, and no wrapping for a line with wide characters in it.
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"


def keep_showing(frame: Callable[[int, int], list[str]]) -> None:
    """Show `frame(rows, columns)` until the user types q, or the process is told to stop."""
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise UserError("a live table needs a terminal; leave out --watch")
    reactor = Reactor()

    def read_keys() -> None:
        if b"q" in (reactor.read(0) or b"q").lower():
            reactor.stop(StopSource.QUIT_KEY)

    def draw() -> None:
        began = monotonic()
        columns, rows = shutil.get_terminal_size()
        lines = [*frame(rows, columns), *[""] * rows][:rows]
        _write("\x1b[H\x1b[K" + "\r\n\x1b[K".join(lines))
        # Slow frames are spaced out, so that drawing takes at most a fifth of a core.
        reactor.after(max(_REFRESH_SECONDS, 4 * (monotonic() - began)), draw)

    def suspend() -> None:
        screen.close()
        os.kill(os.getpid(), signal.SIGSTOP)
        screen.enter_context(_alternate_screen())
        draw()

    reactor.on_readable(0, read_keys)
    reactor.on_signal(signal.SIGWINCH, draw)
    reactor.on_signal(signal.SIGTSTP, suspend)
    with suppress(Stop), ExitStack() as screen:
        screen.enter_context(_alternate_screen())
        draw()
        while True:
            reactor.step(math.inf)


@contextmanager
def _alternate_screen() -> Iterator[None]:
    cooked = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        _write(_ENTER)
        yield
    finally:
        with suppress(OSError, termios.error):  # the terminal may be gone
            termios.tcsetattr(0, termios.TCSAFLUSH, cooked)
            _write(_LEAVE)


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()
