"""What the user sees of a loop: the live TUI on a terminal, plain lines anywhere else."""

import json
import math
import os
import textwrap
import time
from typing import TYPE_CHECKING, NamedTuple

from claude_cron.engine.display import Display
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.model.text import one_line, printable
from claude_cron.model.times import format_duration, format_moment
from claude_cron.system.reactor import Outbox, Reactor, StopSource
from claude_cron.views.style import headline, paint, remark, warning_lines

if TYPE_CHECKING:  # the daemon has no terminal
    from claude_cron.system.mirror import Mirror

_MAX_PENDING_BYTES = 1 << 20


class Output(NamedTuple):
    """How the user has asked to be shown a run."""

    as_json: bool
    verbose: bool


def open_display(reactor: Reactor, output: Output, has_screen: bool) -> Display:
    from claude_cron.system.mirror import Mirror

    mirror = Mirror.open(reactor) if has_screen and not output.as_json else None
    display = Live(reactor, mirror) if mirror else Plain(reactor, output.as_json)
    display.verbose = output.verbose
    return display


class Plain(Display):
    """Answers on stdout, and progress on stderr."""

    def __init__(self, reactor: Reactor, as_json: bool) -> None:
        self._reactor, self._as_json = reactor, as_json
        self._out = Outbox(reactor, 1)
        # After `2>&1`, only one queue keeps the lines whole and in order for a slow reader.
        self._errors = self._out if os.path.sameopenfile(1, 2) else Outbox(reactor, 2)
        self._streamed = False
        self._announced: tuple[str, float] | None = None

    def began(self, run: Run) -> None:
        self._streamed = False
        late = f", {format_duration(run.started_at - (run.due_at or 0))} late" if run.late else ""
        self.note(f"run {run.number} started{late}")

    def output(self, text: str, is_error: bool) -> None:
        if is_error or not self._as_json:
            self._streamed |= not is_error
            _write_at_readers_pace(self._errors if is_error else self._out, printable(text))

    def answer(self, text: str) -> None:
        if text and not self._as_json and not self._streamed:
            self._print(printable(text))

    def ended(self, run: Run) -> None:
        if self._as_json:
            self._print(json.dumps(run.as_json()))
        self.answer(run.answer)
        self.note(" · ".join(filter(None, [headline(run), remark(run)])))
        for warning in warning_lines(run):
            self.note(warning)
        if run.screen:
            self.note(f"Claude Code's screen:\n{textwrap.indent(run.screen, '    ')}")

    def note(self, text: str) -> None:
        self._errors.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(text)}\n".encode())

    def waiting(self, text: str, until: float) -> None:
        if self._announced != (text, until):
            self._announced, now = (text, until), time.time()
            self.note(f"{text} {format_duration(until - now)}, at {format_moment(until, now)}")

    def close(self) -> None:
        self._out.drain()
        self._errors.drain()

    def _print(self, text: str) -> None:
        _write_at_readers_pace(self._out, f"{text}\n")
        if self._out.broken:
            self._reactor.stop(StopSource.CLOSED_PIPE)


def _write_at_readers_pace(outbox: Outbox, text: str) -> None:
    outbox.write(text.encode())
    if len(outbox.pending) > _MAX_PENDING_BYTES:
        outbox.drain()


class Logged(Plain):
    """The daemon's log: progress only, each line under its job's name."""

    def __init__(self, reactor: Reactor, job: str = "") -> None:
        super().__init__(reactor, as_json=False)
        self._prefix = f"{job}: " if job else ""

    def answer(self, text: str) -> None: ...
    def output(self, text: str, is_error: bool) -> None: ...

    def note(self, text: str) -> None:
        super().note(self._prefix + text)


class Live(Display):
    """The TUI itself, with the last outcome and a countdown on the row below."""

    mirror: Mirror

    def __init__(self, reactor: Reactor, mirror: Mirror) -> None:
        self._reactor, self.mirror = reactor, mirror
        self._last = self._doing = self._run = self._aside = ""
        self._until: float | None = None

    def began(self, run: Run) -> None:
        self._run = f"run {run.number} "
        self.activity("starting")

    def answer(self, text: str) -> None:
        if text and not self.mirror.is_attached:  # or else the TUI shows it
            self.mirror.print(printable(text))

    def ended(self, run: Run) -> None:
        self._run, self._doing, self._until = "", "", None
        self.answer(run.answer)
        if run.screen:
            self.mirror.print(paint(printable(run.screen)))
        self._last, self._aside = paint(headline(run), run.outcome), remark(run)
        self.mirror.print(" · ".join(filter(None, [self._last, remark(run)])))
        for warning in warning_lines(run):
            self.mirror.print(warning)
            if run.outcome is Outcome.OK:  # then it says more than the reason does
                self._aside = warning
        self._redraw()

    def note(self, text: str) -> None:
        self.mirror.print(paint(printable(text)))
        self._aside = one_line(text)

    def activity(self, text: str, deadline: float | None = None) -> None:
        self._doing = self._run + one_line(text)
        self._until = None if deadline is None else time.time() + deadline
        self._redraw()

    def waiting(self, text: str, until: float) -> None:
        self._doing, self._until = one_line(text), until
        self._redraw()

    def close(self) -> None:
        self._last = self._doing = ""
        self._until = None
        self.mirror.close()

    def _redraw(self) -> None:
        doing = self._doing
        if self._until is not None:
            left = max(self._until - time.time(), 0)
            doing += f" {format_duration(math.ceil(left))}"
            if left:
                self._reactor.after(left % 1 or 1, self._redraw)
        if self.mirror.is_attached:
            parts = [self._last, paint(doing), paint(self._aside or "Ctrl+C stops")]
        else:  # the rest is in the lines above
            parts = [doing and paint(f"{doing} · Ctrl+C stops")]
        self.mirror.set_status(" · ".join(filter(None, parts)))
