"""One Claude Code process in a pseudo-terminal, followed turn by turn."""

import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from time import monotonic, time

from claude_cron.claude import events
from claude_cron.claude.account import Account
from claude_cron.claude.budget import Budget
from claude_cron.claude.keyboard import Keyboard
from claude_cron.claude.prompts import slash_command
from claude_cron.claude.signals import Signals
from claude_cron.claude.spool import NOBODY_IS_THERE, Spool
from claude_cron.claude.turn import End, Phase, State, Turn
from claude_cron.claude.wording import UNKNOWN_COMMAND
from claude_cron.terminal.child import Child, Viewer
from claude_cron.terminal.reactor import Reactor

TYPING_PAUSE = 1.5
LOOK_AGAIN = 0.5
WORTH_A_REDRAW = 1 << 18  # bytes of output that nobody has had to look at


class Session:
    def __init__(
        self,
        reactor: Reactor,
        child: Child,
        spool: Spool,
        signals: Signals,
        account: Account,
        budget: Budget,
        viewer: Viewer,
        report: Callable[[State], None],
        first_prompt: str,
    ) -> None:
        self._reactor, self._spool, self._account = reactor, spool, account
        self._budget, self._viewer, self._report = budget, viewer, report
        self._keyboard = Keyboard(reactor, child, spool, signals, first_prompt)
        self._opened_at = self._redraw_asked_at = monotonic()
        self.launched_at = time()
        self.is_at_rest = False  # its last turn has come to its end
        self.child, self.signals = child, signals

    @property
    def alive(self) -> bool:
        return self.child.exit_status is None

    @property
    def is_working(self) -> bool:
        """Whether a turn is under way that has not been followed yet."""
        signals = self.signals
        signals.poll()
        if any(isinstance(event, events.Submitted) for event in signals.queue):
            return True
        was_busy = any(isinstance(e, events.Status) and e.state == "busy" for e in signals.queue)
        if (was_busy and not signals.has_hooks) or signals.is_busy:
            return True
        signals.queue.clear()
        return False

    def wait_for_work(self, timeout: float, called_away: Callable[[], bool] = bool) -> bool:
        """True as soon as Claude starts a turn by itself, or dies."""
        deadline = monotonic() + timeout
        while self.alive and not self.is_working:
            if (left := deadline - monotonic()) <= 0 or called_away():
                return False
            self._reactor.step(min(left, self.signals.patience))
        return True

    def wait_for_keyboard(self, patience: float) -> None:
        """Let a person finish their word, or close the dialog that they opened."""

        def free() -> bool:
            pause = monotonic() - self._viewer.typed_at
            return pause > (TYPING_PAUSE if self._keyboard.has_box else max(patience, TYPING_PAUSE))

        while not free() and not self.wait_for_work(0.1):
            pass

    def type(self, text: str) -> bool | None:
        """Submit the text. False if that cannot be done; None if another turn came first."""
        keyboard = self._keyboard
        self._viewer.hold_keys(True)
        try:
            if not keyboard.put(text):
                return None if self.alive and self.is_working else False
            if self.is_working:
                return None
            if taken := keyboard.submit(text):
                keyboard.restore_draft()
            return taken
        finally:
            self._viewer.hold_keys(False)

    def follow(self, turn: Turn, prompt: str | None) -> End:
        self.is_at_rest = False
        while (end := self._follow(turn, prompt)) is End.UNANSWERED:
            # No hook has refused it for us. Esc does, but ends the turn without a word of why.
            self._account.notes.refusing = True
            if not self._keyboard.refuse():
                return End.BLOCKED
            self.signals.queue.clear()
            if not self.type(NOBODY_IS_THERE):
                return End.BLOCKED
        self.is_at_rest = end is End.FINISHED
        self._budget.read_notice(self.signals)
        return end

    def is_persons_turn(self, prompt: str | None) -> bool:
        """Whether the person at the terminal has started this turn, with words of their own."""
        if prompt is not None or self._viewer.typed_at < self._opened_at:
            return False
        self.signals.read_transcript()
        return self._account.notes.was_typed

    def catch_up(self, turn: Turn, expect_message: bool, expect_cost: bool) -> None:
        """Wait for the transcript and the cost, which trail the end of a turn."""
        ended, signals, notes = monotonic(), self.signals, self._account.notes

        def written() -> bool:
            signals.read_transcript()
            # What the Stop hooks and a goal's judge made of the last message comes after it.
            awaits_hooks = turn.stop and notes.model_ended and not notes.stop_hooks_recorded
            return notes.complete and not awaits_hooks

        def metered() -> bool:
            signals.poll()
            return not 0 < signals.meter.read_at < ended

        if expect_message:
            if signals.conversation and (signals.conversation.path or signals.status):
                self._reactor.wait(written, 2, poll=0.02)
            if expect_cost:
                self._reactor.wait(metered, 0.6)
        self._keyboard.restore_draft()

    def close(self, exit_timeout: float) -> str:
        """End the process. Returns what the user had typed and not sent."""
        if self.alive and self._viewer.typed_at > self._opened_at:
            with suppress(OSError):
                self._keyboard.rescue_draft()
        self.child.close(exit_timeout)
        self.signals.poll()
        self.signals.read_transcript()
        self._spool.close()
        self._budget.close()
        return self._keyboard.draft

    def _follow(self, turn: Turn, prompt: str | None) -> End:
        signals, typed_at, reported = self.signals, self._viewer.typed_at, None
        signals.queue.append(signals.team)
        if signals.status:
            signals.queue.append(signals.status)
        while True:
            signals.poll()
            signals.queue.append(events.Attended(self._viewer.attended))
            if self._viewer.typed_at != typed_at:
                typed_at = self._viewer.typed_at
                signals.queue.append(events.Typed())
            if signals.state == "busy":
                self._skip_ahead()
            elif signals.view != turn.view:
                signals.queue.append(events.Seen(signals.view))
                self._notice_unknown_command(prompt)
            if self.child.exit_status is not None:
                signals.queue.append(events.Exited(self.child.exit_status))
            now = monotonic()
            while signals.queue:
                turn.observe(signals.queue.popleft(), now)
            if self._budget.is_step_waiting and self.is_persons_turn(prompt):
                self._budget.let_on(signals)
            elif self._budget.must_end(signals, turn) and not self.is_persons_turn(prompt):
                return End.OVERSPENT
            state = turn.state
            if (state.phase, state.cause) != reported:
                reported = state.phase, state.cause
                self._report(state)
            if now >= state.deadline:
                turn.view = signals.view
                return state.then
            is_urgent = state.phase in (Phase.SENT, Phase.SETTLING) or self._budget.is_step_waiting
            longest = 0.05 if is_urgent else 2
            self._reactor.step(min(state.deadline - now, signals.patience, longest))
            if signals.has_hooks and signals.state == "busy" and not turn.stop:
                # A hook will tell of the end, so each piece of output is no reason to look.
                self._reactor.wait(self._has_news, min(state.deadline - monotonic(), LOOK_AGAIN))

    def _has_news(self) -> bool:
        return self._spool.has_news or self._budget.is_step_waiting or not self.alive

    def _skip_ahead(self) -> None:
        """Have the screen drawn anew, as after Ctrl+Z: that is far less to parse than its past."""
        if self.child.screen.backlog > WORTH_A_REDRAW and monotonic() > self._redraw_asked_at + 2:
            self._redraw_asked_at = monotonic()
            with suppress(OSError):
                os.killpg(self.child.pid, signal.SIGCONT)

    def _notice_unknown_command(self, prompt: str | None) -> None:
        """Some releases say so only on the screen."""
        notes, command = self._account.notes, slash_command(prompt or "")
        if command and not notes.rows:
            pattern = rf"(?m)^\W*{UNKNOWN_COMMAND}{re.escape(command[1:])}(?![\w-])"
            if said := re.search(pattern, self.signals.view.above):
                notes.unknown_command, notes.complete = said[0], True
                self.signals.queue.append(events.Recorded(complete=True))
