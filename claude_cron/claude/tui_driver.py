"""`restart`, `clear` and `compact`: what happens to Claude between one run and the next."""

import time

from claude_cron.claude.driver import Driver
from claude_cron.claude.host import Host
from claude_cron.claude.print_driver import Printer
from claude_cron.claude.prompts import Prompt
from claude_cron.claude.tui import Tui
from claude_cron.model.job import Job
from claude_cron.model.options import Mode
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run

GO_ON = Prompt(
    "The usage limit has reset. Go on with the task from where it stopped; repeat nothing.",
    continues_work=True,
)
DROPPED_WAKEUP = "Claude meant to check back later, but that is dropped with this run"
OWN_CONTINUE_WITHIN = 300  # Claude Code takes a minute or two after the reset


class TuiDriver(Driver):
    def __init__(self, job: Job, host: Host) -> None:
        super().__init__(host)
        self._job, self._log = job, host.log
        self._tui = Tui(job, host)
        self._loop = self._tui.transcript.loop
        self.command = self._tui.command
        self._used = False  # the context has grown since it was last reset
        self._interrupted = False  # by a usage limit, with work half done
        self._drops_conversation = False  # at the end of this run

    @property
    def pid(self) -> int | None:
        return self._tui.pid

    @property
    def lives_on(self) -> bool:
        kept = self._job.mode is Mode.COMPACT or self._interrupted
        return self.pid is not None or (kept and self._tui.can_resume)

    @property
    def is_interrupted(self) -> bool:
        return bool(self.not_before) or (self._interrupted and self._tui.can_resume)

    @property
    def looping(self) -> bool:
        return self._loop.alive and self.pid is not None

    @property
    def lost_loop(self) -> bool:
        return self._loop.started and self.pid is None and self._job.mode is not Mode.RESTART

    @property
    def mid_turn(self) -> bool:
        return self._tui.mid_turn

    @property
    def cost(self) -> float:
        return self._tui.transcript.cost or 0

    def start(self, prompt: Prompt, timeout: float) -> Verdict:
        self._tui.deadline = time.monotonic() + timeout
        try:
            return self._start(prompt)
        finally:
            self._tui.deadline = None

    def _start(self, prompt: Prompt) -> Verdict:
        tui, last = self._tui, self._job.mode is Mode.RESTART
        continues, self.not_before = self.not_before, 0
        if continues and self.pid and tui.wait_for_work(0):
            self._log.trace("Claude Code goes on by itself")
            return self._after_own_turn(tui.follow())
        if continues:
            tui.hang_up()  # so that it cannot go on a second time
        if self._interrupted and tui.can_resume:
            return self._after_own_turn(tui.say(GO_ON, last=last))

        if self._loop.started and self.pid:
            self._check_loop()
        tui.restore_surroundings()
        if setback := self._stop_if_overspent() or self._reset() or self._stop_if_overspent():
            return setback
        if self.looping:
            return Verdict(Cause.LOOP_ALIVE, "the loop is alive")
        self._loop.expect_start()
        return self._after_own_turn(tui.say(prompt, last=last))

    def watch(self, timeout: float) -> Verdict | None:
        if not self._tui.wait_for_work(timeout):
            return None
        self._used = True
        verdict = self._tui.follow()
        if self._tui.transcript.facts.is_persons:
            return None
        return self._before_next_fire(verdict) if verdict.finished else verdict

    def idle(self, timeout: float) -> bool:
        if self.not_before and self.pid:
            return self._tui.wait_for_work(timeout)
        if self._used:
            self._reset_if_too_large()
        self.watch(timeout)
        return False

    def drop_interrupted(self) -> None:
        self._interrupted, self.not_before = False, 0
        self._tui.hang_up()

    def end_loop(self) -> None:
        self._loop.started = False
        self._drops_conversation = True  # since resuming it would bring the loop back
        self._tui.hang_up()

    def hold(self) -> None:
        if self.looping:  # it would fire into the limit again and again
            self._tui.hang_up()

    def end_run(self, run: Run, verdict: Verdict) -> None:
        if verdict.outcome is Outcome.LIMITED:
            self.hold()
        if verdict.on_credits:
            if not self._job.use_credits:
                self._tui.hang_up()
            self._tui.transcript.forget_limits()  # the hold remembers them, and the user can lift it
        kept = self._job.mode is not Mode.RESTART or self._interrupted or self.not_before
        kept, self._drops_conversation = kept and not self._drops_conversation, False
        if not kept or (verdict.outcome is Outcome.LIMITED and not self.not_before):
            self._tui.hang_up()
        self._tui.record_usage(run)
        if not kept:
            self._tui.forget()

    def hang_up(self) -> None:
        self._tui.hang_up()

    def close(self) -> None:
        self._tui.forget()

    def _after_own_turn(self, verdict: Verdict) -> Verdict:
        facts = self._tui.transcript.facts
        self._used = True
        self._loop.started |= facts.started_loop and self._tui.may_loop
        if facts.wanted_wakeup and verdict.finished and not self._loop.started:
            self._log.warn(DROPPED_WAKEUP)
            if facts.started_loop:  # the user's settings have overruled our environment
                self._tui.hang_up()
        limited = verdict.outcome is Outcome.LIMITED and not self._loop.alive
        self._interrupted = limited and (facts.worked or self._interrupted)
        if limited and self.pid and self._tui.will_continue:
            self.not_before = (verdict.resets_at or time.time()) + OWN_CONTINUE_WITHIN
        return self._before_next_fire(verdict) if verdict.finished and self.looping else verdict

    def _before_next_fire(self, verdict: Verdict) -> Verdict:
        if self.looping and (overspent := self._stop_if_overspent()):
            return overspent._replace(answer=verdict.answer, folder=verdict.folder)
        self._reset_if_too_large()
        return verdict

    def _stop_if_overspent(self) -> Verdict | None:
        if overspent := self._tui.overspent():
            self._tui.hang_up()
        return overspent

    def _check_loop(self) -> None:
        if not self._loop.alive or self._loop.is_overdue(time.time()):
            what = "is overdue" if self._loop.alive else "has ended"
            self._log.note(f"the loop {what}; restoring it in a new Claude Code")
            self._tui.hang_up()

    def _reset_if_too_large(self) -> None:
        limit, transcript = self._job.max_context, self._tui.transcript
        if (
            limit
            and self.pid
            and transcript.context_tokens > limit.tokens(transcript.context_window)
        ):
            self._log.note(
                f"the context has grown to {transcript.context_tokens:,} tokens; resetting"
            )
            self._reset()
            transcript.context_tokens = 0  # if that did not work, try again only after another turn

    def _reset(self) -> Verdict | None:
        """Shrink the context. Returns a verdict if the run cannot go on."""
        tui, resuming = self._tui, self.pid is None
        if self._job.mode is Mode.COMPACT and tui.can_resume and (self._used or resuming):
            return self._compact()
        if resuming:
            tui.forget()
        elif self._used:
            self._log.activity("clearing")
            self._used = False
            tui.clear()
        return None

    def _compact(self) -> Verdict | None:
        self._log.activity("compacting")
        before = self.pid
        verdict = self._tui.compact()
        resuming = before is None or self.pid != before
        self._used = not verdict.finished
        if not verdict.finished:
            self._log.warn(f"/compact did not work: {verdict.reason}")
        if verdict.outcome in (Outcome.LIMITED, Outcome.AUTH, Outcome.BLOCKED):
            self._tui.hang_up()
            return verdict
        # Only a compaction that works tells us whether a loop came back with its conversation.
        unknown_loop = resuming and self._loop.alive and not self._loop.confirmed
        if unknown_loop and verdict.transient:
            self._tui.hang_up()
            return verdict
        if unknown_loop or (before is None and self.pid is None):
            self._log.warn("the conversation could not be resumed, so a new one began")
            self._tui.forget()
        return None


class PrintDriver(Driver):
    def __init__(self, job: Job, host: Host) -> None:
        super().__init__(host)
        self._printer = Printer(job, host)
        self.command = self._printer.command

    def start(self, prompt: Prompt, timeout: float) -> Verdict:
        verdict = self._printer.say(prompt, timeout)
        if verdict.finished and self._printer.facts.wanted_wakeup:
            self._host.log.warn(DROPPED_WAKEUP)
        return verdict

    def end_run(self, run: Run, verdict: Verdict) -> None:
        self._printer.record_usage(run)
