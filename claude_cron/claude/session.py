"""One Claude Code process in a pseudo-terminal, followed turn by turn."""

import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from time import monotonic

from claude_cron.claude import events
from claude_cron.claude.event_source import EventSource
from claude_cron.claude.hook_channel import NOBODY_IS_THERE
from claude_cron.claude.host import Host
from claude_cron.claude.keyboard import Keyboard
from claude_cron.claude.prompts import CLEAR, COMPACT, RESETS, Prompt, slash_command
from claude_cron.claude.screen_parser import UNKNOWN_COMMAND
from claude_cron.claude.session_hooks import SessionHooks
from claude_cron.claude.turn import End, Phase, State, Turn
from claude_cron.system.child import Viewer
from claude_cron.system.clock import awake_time

TYPING_PAUSE = 1.5
BUSY_POLL_INTERVAL = 0.5
WORTH_A_REDRAW = 1 << 18  # bytes of output that nobody has had to look at


class Typing(Enum):
    """What came of typing a prompt."""

    TAKEN = auto()
    OVERTAKEN = auto()  # another turn came first
    IGNORED = auto()  # the process does not respond


def never() -> bool:
    return False


class Session:
    def __init__(
        self,
        host: Host,
        source: EventSource,
        hooks: SessionHooks,
        viewer: Viewer,
        keyboard: Keyboard,
        prompt: str,
    ) -> None:
        """Take over a process that has just been started with that prompt."""
        self.source, self.hooks, self.pid = source, hooks, source.child.pid
        self.is_at_rest = False  # its last turn has come to its end
        self._reactor, self._log, self._viewer = host.reactor, host.log, viewer
        self._child, self._transcript, self._guard = source.child, source.transcript, hooks.guard
        self._keyboard = keyboard
        self._opened_at = self._redraw_asked_at = monotonic()
        source.resetting = prompt == COMPACT
        if source.resetting:  # the conversation may bring a /loop back
            source.gate.close()

    @property
    def alive(self) -> bool:
        return self._child.exit_status is None

    @property
    def is_working(self) -> bool:
        """Whether a turn is under way that has not been followed yet."""
        source = self.source
        source.poll()
        if self._has_prompt:
            return True
        was_busy = any(isinstance(e, events.Status) and e.state == "busy" for e in source.queue)
        if (was_busy and not source.has_hooks) or source.is_busy:
            return True
        source.queue.clear()
        return False

    @property
    def has_waiting_fire(self) -> bool:
        """Whether a turn has come to the closed gate, and no person has typed it."""
        gate = self.source.gate
        is_untyped = self._viewer.typed_at < gate.closed_at
        return gate.is_closed and is_untyped and self.alive and self.is_working

    def wait_for_work(self, timeout: float, should_wake: Callable[[], bool] = never) -> bool:
        """True as soon as Claude starts a turn by itself, or dies."""
        deadline = monotonic() + timeout
        while self.alive and not self.is_working:
            if (left := deadline - monotonic()) <= 0 or should_wake():
                return False
            self._reactor.step(min(left, self.source.poll_interval))
        return True

    def wait_for_turn(self, timeout: float, should_wake: Callable[[], bool]) -> bool:
        """As `wait_for_work`, but at a closed gate only a prompt counts, and not a busy status."""

        def has_prompt() -> bool:
            return self.is_working and self._has_prompt

        if not self.source.gate.is_closed:
            return self.wait_for_work(timeout, should_wake)
        self._reactor.wait(lambda: has_prompt() or should_wake() or not self.alive, timeout)
        return has_prompt() or not self.alive

    def wait_for_keyboard(self, timeout: float) -> None:
        """Let a person finish their word, or close the dialog that they opened."""

        def free() -> bool:
            pause = monotonic() - self._viewer.typed_at
            return pause > (TYPING_PAUSE if self._keyboard.has_box else max(timeout, TYPING_PAUSE))

        while not free() and not self.wait_for_work(0.1):
            pass

    def will_continue(self) -> bool:
        """Whether Claude Code means to go on by itself when the usage limit resets."""
        source = self.source

        def has_decided() -> bool:
            source.poll()
            return self._transcript.facts.will_continue or source.state == "waiting"

        has_said = self.alive and self._reactor.wait(has_decided, 1, poll=0.05)
        return has_said and source.state != "waiting"  # which is the usage-limit menu

    def why_no_typing(self) -> str | None:
        return self._keyboard.why_unusable()

    def can_take(self, prompt: Prompt) -> bool:
        has_room = self.hooks.context.has_room_for(prompt.context)
        return self.alive and has_room and not self.source.has_strayed

    def send(self, prompt: Prompt) -> Typing:
        """Type a prompt and submit it."""
        self.source.resetting, result = prompt.text in RESETS, Typing.IGNORED
        with suppress(OSError):
            self.hooks.context.offer(prompt.context)
            result = self._type(prompt.text)
        if result is not Typing.TAKEN:
            self.source.resetting = False
            self.hooks.context.withdraw()
        return result

    def follow(self, turn: Turn, prompt: str | None) -> End:
        self.is_at_rest = False
        while (end := self._follow(turn, prompt)) is End.UNANSWERED:
            # No hook has refused it for us. Esc does, but ends the turn without a word of why.
            self._transcript.facts.refusing = True
            if not self._keyboard.refuse():
                return End.BLOCKED
            self.source.queue.clear()
            if self._type(NOBODY_IS_THERE) is not Typing.TAKEN:
                return End.BLOCKED
        self.hooks.context.withdraw()
        self.is_at_rest = end is End.FINISHED
        self._guard.read_notice(self.source)
        return end

    def is_persons_turn(self, prompt: str | None) -> bool:
        """Whether the person at the terminal has started this turn, with words of their own."""
        # Words that they send during our /clear start a turn that we take for part of it.
        if prompt not in (None, CLEAR) or self._viewer.typed_at < self._opened_at:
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
            return not 0 < source.status_line.read_at < ended

        if expect_message:
            if source.conversation and (source.conversation.path or source.status):
                self._reactor.wait(written, 2, poll=0.02)
            if expect_cost:
                self._reactor.wait(metered, 0.6)
        self._keyboard.restore_draft()
        source.resetting = False

    def close(self, exit_timeout: float) -> str:
        """End the process. Returns what the user had typed and not sent."""
        if self.alive and self._viewer.typed_at > self._opened_at:
            with suppress(OSError):
                self._keyboard.rescue_draft()
        self._child.close(exit_timeout)
        self.source.poll()
        self.source.read_transcript()
        self.hooks.close()
        return self._keyboard.draft

    @property
    def _has_prompt(self) -> bool:
        is_queued = any(isinstance(event, events.Submitted) for event in self.source.queue)
        return is_queued or self.source.gate.held is not None

    def _type(self, text: str) -> Typing:
        self._viewer.hold_keys(True)
        try:
            is_in_box = self._keyboard.put(text)
            if self.alive and self.is_working:
                return Typing.OVERTAKEN
            if text not in RESETS:
                self.source.let_prompt_pass()
            if not (is_in_box and self._keyboard.submit(text)):
                return Typing.IGNORED
            self._keyboard.restore_draft()
            return Typing.TAKEN
        finally:
            self._viewer.hold_keys(False)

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
                self._ask_for_redraw()
            elif source.view != turn.view:
                source.queue.append(events.Seen(source.view))
                self._notice_unknown_command(prompt)
            if self._child.exit_status is not None:
                source.queue.append(events.Exited(self._child.exit_status))
            now = awake_time()
            while source.queue:
                turn.observe(source.queue.popleft(), now)
            if self._guard.is_step_waiting and self.is_persons_turn(prompt):
                self._guard.release_step(source)
            elif self._guard.must_end(source, turn) and not self.is_persons_turn(prompt):
                return End.OVERSPENT
            state = turn.state
            if (state.phase, state.cause) != reported:
                reported = state.phase, state.cause
                self._report(state)
            if now >= state.deadline:
                turn.view = source.view
                return state.then
            is_urgent = state.phase in (Phase.SENT, Phase.SETTLING) or self._guard.is_step_waiting
            longest = 0.05 if is_urgent else 2
            self._reactor.step(min(state.deadline - now, source.poll_interval, longest))
            if source.has_hooks and source.state == "busy" and not turn.stop:
                # A hook will tell of the end, so each piece of output is no reason to look.
                self._reactor.wait(
                    self._has_news, min(state.deadline - awake_time(), BUSY_POLL_INTERVAL)
                )

    def _report(self, state: State) -> None:
        self._log.trace(f"{state.phase}: {state.cause}")
        if state.phase is Phase.ASKING:
            self._log.activity("waiting for you", state.deadline - awake_time())
        else:
            self._log.activity(state.cause if state.phase is Phase.BACKGROUND else "working")

    def _has_news(self) -> bool:
        return self.source.channel.has_news or self._guard.is_step_waiting or not self.alive

    def _ask_for_redraw(self) -> None:
        """Have the screen redrawn, as after Ctrl+Z, which is far less to parse than a backlog."""
        if self._child.screen.backlog > WORTH_A_REDRAW and monotonic() > self._redraw_asked_at + 2:
            self._redraw_asked_at = monotonic()
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGCONT)

    def _notice_unknown_command(self, prompt: str | None) -> None:
        """Look for an unknown command on the screen, where alone some releases report it."""
        facts, command = self._transcript.facts, slash_command(prompt or "")
        if command and not facts.rows:
            pattern = rf"(?m)^\W*{UNKNOWN_COMMAND}{re.escape(command[1:])}(?![\w-])"
            if said := re.search(pattern, self.source.view.above):
                facts.unknown_command, facts.complete = said[0], True
                self.source.queue.append(events.Recorded(complete=True))
