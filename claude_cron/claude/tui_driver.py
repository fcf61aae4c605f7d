"""The driver for the TUI: what `restart`, `clear` and `compact` do from one run to the next.

This module decides what to send and when to end a process. `tui.py` does it.
"""

import time
from collections.abc import Callable

from claude_cron.claude import spending
from claude_cron.claude.driver import Driver, DriverStatus, Release, RunTask
from claude_cron.claude.host import Host
from claude_cron.claude.prompts import COMPACT, Prompt
from claude_cron.claude.session_state import SessionEvent, SessionState
from claude_cron.claude.tui import Tui
from claude_cron.claude.verdict import DROPPED_WAKEUP
from claude_cron.model.conversation import SavedConversation
from claude_cron.model.job import Job
from claude_cron.model.options import Mode
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run

GO_ON = Prompt(
    "The usage limit has reset. Go on with the task from where it stopped; repeat nothing.",
    continues_work=True,
)
OWN_CONTINUE_TIMEOUT = 300  # Claude Code takes a minute or two after the reset


class TuiDriver(Driver):
    def __init__(self, job: Job, host: Host, conversation: SavedConversation | None = None) -> None:
        super().__init__(host)
        self._job, self._log = job, host.log
        self._tui = Tui(job, host)
        self._transcript, self._loop = self._tui.transcript, self._tui.transcript.loop
        self._state = SessionState.FRESH
        self._continues_by = 0.0  # while the state is a waiting one
        self._to_adopt = conversation if job.mode is Mode.COMPACT else None  # at the first run
        self.command = self._tui.launcher.command

    @property
    def status(self) -> DriverStatus:
        pid, state, mode = self._tui.pid, self._state, self._job.mode
        is_mid_work = state in (SessionState.INTERRUPTED, SessionState.WAITING_MID_WORK)
        will_resume = (mode is Mode.COMPACT or is_mid_work) and self._tui.can_resume
        return DriverStatus(
            pid=pid,
            lives_on=pid is not None or will_resume,
            is_interrupted=state.is_waiting or (is_mid_work and will_resume),
            continues_by=self._continues_by if state.is_waiting else 0,
            looping=self._is_looping,
            lost_loop=self._loop.started and pid is None and mode is not Mode.RESTART,
            mid_turn=self._tui.mid_turn,
            cost=self._transcript.cost or 0,
            conversation=self._saved_conversation(),
        )

    def run(self, task: RunTask) -> Verdict:
        if self._to_adopt:
            self._tui.conversations.adopt(self._to_adopt, self._job)
            self._to_adopt = None
        with self._tui.working_on(task):
            return self._take_up_work() or self._start_work(task.prompt)

    def follow_up(self, task: RunTask) -> Verdict | None:
        if not self._tui.can_resume:
            return None
        with self._tui.working_on(task):
            return self._stop_if_overspent() or self._send(task.prompt)

    def await_fire(self, timeout: float, should_wake: Callable[[], bool]) -> bool:
        if self._job.judges_each_turn and self._state is SessionState.USED:
            self._reset_if_too_large()
        return self._tui.wait_for_work(timeout, should_wake)

    def follow_fire(self, context: str = "") -> Verdict | None:
        self._observe(SessionEvent.CONTEXT_GREW)
        verdict = self._tui.follow(context)
        if self._transcript.facts.is_persons:
            return None
        return self._before_next_fire(verdict) if verdict.finished else verdict

    def idle(self, timeout: float, should_wake: Callable[[], bool]) -> bool:
        if self._state.is_waiting and self._tui.pid:
            return self._tui.wait_for_work(timeout, should_wake)
        if self._state is SessionState.USED:
            self._reset_if_too_large()
        if self.await_fire(timeout, should_wake) and not self._tui.end_if_fire_waits():
            self.follow_fire()
        return False

    def finish(self, run: Run, verdict: Verdict) -> None:
        state = self._state
        is_done = self._job.mode is Mode.RESTART and state in (
            SessionState.FRESH,
            SessionState.USED,
        )
        drops_conversation = is_done or state is SessionState.DISCARDED
        # A /loop would fire into the limit again and again.
        is_held = verdict.outcome is Outcome.LIMITED and (self._is_looping or not state.is_waiting)
        if drops_conversation or is_held or (verdict.on_credits and not self._job.use_credits):
            self._tui.end_process()
        if verdict.on_credits:  # the engine's hold remembers the limit, and the user can lift that
            self._transcript.forget_limits()
        self._tui.record_usage(run)
        if drops_conversation:
            self._drop_conversation()

    def release(self, what: Release) -> None:
        if what is Release.INNER_LOOP:
            self._loop.started = False
            self._observe(SessionEvent.LOOP_ENDED)
        elif what is Release.INTERRUPTED_WORK:
            self._observe(SessionEvent.WORK_DROPPED)
        self._tui.end_process()

    def close(self) -> None:
        self._drop_conversation()

    @property
    def _is_looping(self) -> bool:
        return self._loop.alive and self._tui.pid is not None

    def _saved_conversation(self) -> SavedConversation | None:
        if self._job.mode is not Mode.COMPACT or self._state is SessionState.DISCARDED:
            return None
        return self._to_adopt or self._tui.conversations.save(self._job)

    def _observe(self, event: SessionEvent) -> None:
        self._state = self._state.after(event)

    def _take_up_work(self) -> Verdict | None:
        """Go on with what a usage limit has interrupted. None if there is no such work."""
        if self._state.is_waiting:
            self._observe(SessionEvent.WAIT_ENDED)
            if self._tui.pid and self._tui.wait_for_work(0):
                self._log.trace("Claude Code goes on by itself")
                return self._after_own_turn(self._tui.follow())
            self._tui.end_process()  # so that it cannot go on a second time
        if self._state is SessionState.INTERRUPTED and self._tui.can_resume:
            return self._send(GO_ON)
        return None

    def _start_work(self, prompt: Prompt) -> Verdict:
        if self._state is SessionState.DISCARDED:
            self._drop_conversation()
        self._tui.end_if_fire_waits()
        if self._loop.started and self._tui.pid:
            self._check_loop()
        self._tui.restore_surroundings()
        if setback := self._stop_if_overspent() or self._reset() or self._stop_if_overspent():
            return setback
        if self._is_looping:
            return Verdict(Cause.LOOP_ALIVE, "the loop is alive")
        self._clear_what_came_since()
        self._loop.expect_start()
        return self._send(prompt)

    def _send(self, prompt: Prompt) -> Verdict:
        return self._after_own_turn(self._tui.send(prompt, is_last=self._job.mode is Mode.RESTART))

    def _after_own_turn(self, verdict: Verdict) -> Verdict:
        facts = self._transcript.facts
        self._loop.started |= facts.started_loop and self._tui.launcher.may_loop
        if facts.wanted_wakeup and verdict.finished and not self._loop.started:
            self._log.warn(DROPPED_WAKEUP)
            if facts.started_loop:  # the user's settings have overruled our environment
                self._tui.end_process()
        if verdict.outcome is Outcome.LIMITED and not self._loop.alive:
            self._observe(SessionEvent.CUT_OFF if facts.worked else SessionEvent.CONTEXT_GREW)
            # In a worktree, the work must not go on before the next run has taken stock.
            if not self._job.worktree and self._tui.will_continue():
                self._observe(SessionEvent.WILL_CONTINUE)
                self._continues_by = (verdict.resets_at or time.time()) + OWN_CONTINUE_TIMEOUT
            return verdict
        self._observe(SessionEvent.TURN_ENDED)
        return self._before_next_fire(verdict) if verdict.finished and self._is_looping else verdict

    def _before_next_fire(self, verdict: Verdict) -> Verdict:
        if self._is_looping and (overspent := self._stop_if_overspent()):
            return overspent._replace(answer=verdict.answer, folder=verdict.folder)
        if not self._job.judges_each_turn:  # or else a fix may need the context first
            self._reset_if_too_large()
        return verdict

    def _stop_if_overspent(self) -> Verdict | None:
        if overspent := spending.overspent(self._job, self._transcript, time.time()):
            self._tui.end_process()
        return overspent

    def _check_loop(self) -> None:
        if not self._loop.alive or self._loop.is_overdue(time.time()):
            what = "is overdue" if self._loop.alive else "has ended"
            self._log.note(f"the loop {what}; restoring it in a new Claude Code")
            self._tui.end_process()

    def _reset_if_too_large(self) -> None:
        limit, transcript = self._job.max_context, self._transcript
        tokens = transcript.context_tokens
        if limit and self._tui.pid and tokens > limit.tokens(transcript.context_window):
            self._log.note(f"the context has grown to {tokens:,} tokens; resetting")
            self._reset()
            transcript.context_tokens = 0  # if that did not work, try again only after another turn

    def _reset(self) -> Verdict | None:
        """Shrink the context. Returns a verdict if the run cannot go on."""
        if self._tui.pid and self._state is SessionState.FRESH:
            return None
        if self._job.mode is Mode.COMPACT and self._tui.can_resume:
            return self._compact()
        if self._tui.pid:
            self._log.activity("clearing")
            self._observe(SessionEvent.CONTEXT_RESET)
            self._tui.clear()
        else:
            self._drop_conversation()
        return None

    def _clear_what_came_since(self) -> None:
        """A person may have written during our /clear, or just after it."""
        while self._job.mode is Mode.CLEAR and self._tui.pid:
            if not (self._transcript.facts.is_persons or self._tui.await_other_turns()):
                break
            self._observe(SessionEvent.CONTEXT_GREW)
            self._reset()

    def _compact(self) -> Verdict | None:
        self._log.activity("compacting")
        pid_before = self._tui.pid
        verdict = self._tui.send(Prompt(COMPACT))
        self._observe(SessionEvent.CONTEXT_RESET if verdict.finished else SessionEvent.CONTEXT_GREW)
        if not verdict.finished:
            self._log.warn(f"/compact did not work: {verdict.reason}")
        has_resumed = pid_before is None or self._tui.pid != pid_before
        # Only a compaction that works tells us whether a loop came back with its conversation.
        unknown_loop = has_resumed and self._loop.alive and not self._loop.confirmed
        cannot_go_on = verdict.outcome in (Outcome.LIMITED, Outcome.AUTH, Outcome.BLOCKED)
        if cannot_go_on or (unknown_loop and verdict.transient):
            self._tui.end_process()
            return verdict
        if unknown_loop or (pid_before is None and self._tui.pid is None):
            self._log.warn("the conversation could not be resumed, so a new one began")
            self._drop_conversation()
        return None

    def _drop_conversation(self) -> None:
        self._observe(SessionEvent.CONVERSATION_DROPPED)
        self._tui.end_conversation()
