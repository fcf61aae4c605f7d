"""One Claude Code process in a pseudo-terminal, followed turn by turn."""

import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from time import monotonic, time

from claude_cron.claude import events
from claude_cron.claude.budget import Budget
from claude_cron.claude.event_source import EventSource
from claude_cron.claude.hook_channel import NOBODY_IS_THERE, HookChannel
from claude_cron.claude.keyboard import Keyboard
from claude_cron.claude.prompts import slash_command
from claude_cron.claude.screen_parser import UNKNOWN_COMMAND
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.claude.turn import End, Phase, State, Turn
from claude_cron.system.child import Child, Viewer
from claude_cron.system.reactor import Reactor

TYPING_PAUSE = 1.5
LOOK_AGAIN = 0.5
WORTH_A_REDRAW = 1 << 18  # bytes of output that nobody has had to look at


class Session:
    def __init__(
        self,
        reactor: Reactor,
        child: Child,
        channel: HookChannel,
        source: EventSource,
        transcript: TranscriptState,
        budget: Budget,
        viewer: Viewer,
        report: Callable[[State], None],
        first_prompt: str,
    ) -> None:
        self._reactor, self._channel, self._transcript = reactor, channel, transcript
        self._budget, self._viewer, self._report = budget, viewer, report
        self._keyboard = Keyboard(reactor, child, channel, source, first_prompt)
        self._opened_at = self._redraw_asked_at = monotonic()
        self.launched_at = time()
        self.is_at_rest = False  # its last turn has come to its end
        self.child, self.source = child, source

    @property
    def alive(self) -> bool:
        return self.child.exit_status is None

    @property
    def is_working(self) -> bool:
        """Whether a turn is under way that has not been followed yet."""
        source = self.source
        source.poll()
        if any(isinstance(event, events.Submitted) for event in source.queue):
            return True
        was_busy = any(isinstance(e, events.Status) and e.state == "busy" for e in source.queue)
        if (was_busy and not source.has_hooks) or source.is_busy:
            return True
        source.queue.clear()
        return False

    def wait_for_work(self, timeout: float, should_wake: Callable[[], bool] = bool) -> bool:
        """True as soon as Claude starts a turn by itself, or dies."""
        deadline = monotonic() + timeout
        while self.alive and not self.is_working:
            if (left := deadline - monotonic()) <= 0 or should_wake():
                return False
            self._reactor.step(min(left, self.source.patience))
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
            self._transcript.facts.refusing = True
            if not self._keyboard.refuse():
                return End.BLOCKED
            self.source.queue.clear()
            if not self.type(NOBODY_IS_THERE):
                return End.BLOCKED
        self.is_at_rest = end is End.FINISHED
        self._budget.read_notice(self.source)
        return end

    def is_persons_turn(self, prompt: str | None) -> bool:
        """Whether the person at the terminal has started this turn, with words of their own."""
        if prompt is not None or self._viewer.typed_at < self._opened_at:
            return False
        self.source.read_transcript()
        return self._transcript.facts.was_typed

    def catch_up(self, turn: Turn, expect_message: bool, expect_cost: bool) -> None:
        """Wait for the transcript and the cost, which trail the end of a turn."""
        ended, source, facts = monotonic(), self.source, self._transcript.facts

        def written() -> bool:
            source.read_transcript()
            # What the Stop hooks and a goal's judge made of the last message comes after it.
            awaits_hooks = turn.stop and facts.model_ended and not facts.stop_hooks_recorded
            return facts.complete and not awaits_hooks

        def metered() -> bool:
            source.poll()
            return not 0 < source.meter.read_at < ended

        if expect_message:
            if source.conversation and (source.conversation.path or source.status):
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
        self.source.poll()
        self.source.read_transcript()
        self._channel.close()
        self._budget.close()
        return self._keyboard.draft

    def _follow(self, turn: Turn, prompt: str | None) -> End:
        source, typed_at, reported = self.source, self._viewer.typed_at, None
        source.queue.append(source.team)
        if source.status:
            source.queue.append(source.status)
        while True:
            source.poll()
            source.queue.append(events.Attended(self._viewer.attended))
            if self._viewer.typed_at != typed_at:
                typed_at = self._viewer.typed_at
                source.queue.append(events.Typed())
            if source.state == "busy":
                self._skip_ahead()
            elif source.view != turn.view:
                source.queue.append(events.Seen(source.view))
                self._notice_unknown_command(prompt)
            if self.child.exit_status is not None:
                source.queue.append(events.Exited(self.child.exit_status))
            now = monotonic()
            while source.queue:
                turn.observe(source.queue.popleft(), now)
            if self._budget.is_step_waiting and self.is_persons_turn(prompt):
                self._budget.let_on(source)
            elif self._budget.must_end(source, turn) and not self.is_persons_turn(prompt):
                return End.OVERSPENT
            state = turn.state
            if (state.phase, state.cause) != reported:
                reported = state.phase, state.cause
                self._report(state)
            if now >= state.deadline:
                turn.view = source.view
                return state.then
            is_urgent = state.phase in (Phase.SENT, Phase.SETTLING) or self._budget.is_step_waiting
            longest = 0.05 if is_urgent else 2
            self._reactor.step(min(state.deadline - now, source.patience, longest))
            if source.has_hooks and source.state == "busy" and not turn.stop:
                # A hook will tell of the end, so each piece of output is no reason to look.
                self._reactor.wait(self._has_news, min(state.deadline - monotonic(), LOOK_AGAIN))

    def _has_news(self) -> bool:
        return self._channel.has_news or self._budget.is_step_waiting or not self.alive

    def _skip_ahead(self) -> None:
        """Have the screen drawn anew, as after Ctrl+Z: that is far less to parse than its past."""
        if self.child.screen.backlog > WORTH_A_REDRAW and monotonic() > self._redraw_asked_at + 2:
            self._redraw_asked_at = monotonic()
            with suppress(OSError):
                os.killpg(self.child.pid, signal.SIGCONT)

    def _notice_unknown_command(self, prompt: str | None) -> None:
        """Some releases say so only on the screen."""
        facts, command = self._transcript.facts, slash_command(prompt or "")
        if command and not facts.rows:
            pattern = rf"(?m)^\W*{UNKNOWN_COMMAND}{re.escape(command[1:])}(?![\w-])"
            if said := re.search(pattern, self.source.view.above):
                facts.unknown_command, facts.complete = said[0], True
                self.source.queue.append(events.Recorded(complete=True))
