"""Runs, one after another, until there is a reason to stop."""

import math
import time

from claude_cron.core.job import Job
from claude_cron.core.outcome import Outcome, Verdict
from claude_cron.core.pace import Tally, Timer, back_off, hold_end
from claude_cron.core.record import Run
from claude_cron.core.text import count, one_line
from claude_cron.core.times import parse_moment
from claude_cron.run.display import Display
from claude_cron.run.driver import Driver
from claude_cron.run.journal import Journal
from claude_cron.run.style import spending
from claude_cron.terminal.command import Shell
from claude_cron.terminal.processes import Offspring
from claude_cron.terminal.reactor import LONGEST_SLEEP, Stop


class Loop:
    """A job without an interval is a loop of one run."""

    def __init__(
        self,
        job: Job,
        driver: Driver,
        shell: Shell,
        offspring: Offspring,
        journal: Journal,
        display: Display,
    ) -> None:
        self._job, self._driver, self._shell = job, driver, shell
        self._offspring, self._journal, self._display = offspring, journal, display
        now = time.time()
        self._timer = Timer(now, job.every, job.from_end) if job.every else None
        self._until = parse_moment(job.until, now) if job.until else math.inf
        self._tally = Tally(job)
        self._so_far: Verdict | None = None
        self._tick: float | None = None  # the next one, if the current run has waited for it
        self._goal_met = False

    def run(self) -> int:
        """Returns the exit status."""
        tally, interrupted = self._tally, False
        try:
            why = self._repeat(self._timer) if self._timer else self._run_once().reason
        except Stop as stop:
            why, interrupted = f"stopped by {stop}", True
        finally:
            self._driver.close()
            self._offspring.end()
        if self._timer:
            outcomes = ", ".join(f"{n} {outcome}" for outcome, n in tally.outcomes.items())
            runs = count(tally.runs, "run") + (f" ({outcomes})" if outcomes else "")
            self._display.note(f"{runs} · {spending(tally.tokens, tally.cost)} · {why}")
            if interrupted:
                return 0
        return tally.last.outcome.exit_status if tally.last else 0

    def _repeat(self, timer: Timer) -> str:
        """Returns why it stopped."""
        due = timer.origin
        while self._wait_until(due):
            self._tick, started = None, time.time()
            verdict = self._run_once()
            if why := self._tally.reason_to_stop():
                return why
            if self._goal_met or self._is_goal_met():
                return "--stop-when succeeded"
            now = time.time()
            earliest = now + back_off(self._tally.setbacks)
            if verdict.outcome is Outcome.LIMITED:
                due = hold_end(verdict.resets_at, now)
            elif self._driver.lost_loop:
                due = earliest
            else:
                due = max(self._tick or timer.next_tick(started, now), earliest)
        return "--until is reached"

    def _wait_until(self, due: float) -> bool:
        """False if the next run would start too late."""
        announced = None
        while True:
            hold, now = self._journal.hold.current(), time.time()
            start = max(due, hold.until if hold else 0)
            if max(start, now) > self._until:
                return False
            if now >= max(start, self._driver.not_before):
                return True
            if hold:
                self._driver.hold()
            what = "usage limit: holding for" if hold else "next run in"
            if now >= start:
                what, start = "Claude Code is to go on by itself within", self._driver.not_before
            if announced != (what, start) or self._display.mirror:
                announced = what, start
                self._display.waiting(what, start)
            if self._driver.idle(min(start - now, LONGEST_SLEEP)):
                return True

    def _run_once(self) -> Verdict:
        job = self._job
        number = self._tally.runs + 1
        run = Run(job=job.name, number=number, workdir=job.workdir, started_at=time.time())
        self._journal.begin(run, job.prompt)
        self._so_far = None
        try:
            verdict = self._driver.start(job.prompt)
            if verdict.finished and self._driver.looping:
                verdict = self._follow_inner_loop(run, verdict)
            if job.mode == "restart" and verdict.finished:
                self._driver.hang_up()
            verdict = self._verified(verdict)
        except Stop as stop:
            between_turns = not (self._driver.mid_turn or job.verify) and self._so_far
            self._driver.hang_up()
            self._end(run, between_turns or Verdict(Outcome.STOPPED, f"stopped by {stop}"))
            raise
        self._end(run, verdict)
        return verdict

    def _end(self, run: Run, verdict: Verdict) -> None:
        self._driver.end_run(run, verdict)
        self._offspring.end(spare=self._driver.pid)
        self._tally.add(verdict, run.tokens, run.cost_usd)
        self._journal.end(run, verdict)

    def _follow_inner_loop(self, run: Run, verdict: Verdict) -> Verdict:
        """A run whose prompt started a /loop lasts until the next tick, and owns its fires."""
        if self._timer is None:
            return verdict._replace(reason="finished; the loop it started ends with this run")
        tick = self._tick = self._timer.next_tick(run.started_at, time.time())
        self._so_far, announce = verdict, True
        while (left := min(tick, self._until) - time.time()) > 0 and self._driver.pid:
            if self._tally.is_spent(self._driver.cost) or self._goal_met:
                break
            if announce:
                self._display.waiting("the loop is running; next reset in", tick)
            fire = self._driver.watch(min(left, LONGEST_SLEEP))
            if announce := fire is not None:
                verdict = self._so_far = self._combine(verdict, fire)
                if fire.outcome in (Outcome.LIMITED, Outcome.AUTH):
                    return fire._replace(answer=verdict.answer)
                self._goal_met = self._is_goal_met()
        return verdict

    def _combine(self, earlier: Verdict, fire: Verdict) -> Verdict:
        """The last answer, with the worst outcome."""
        self._journal.note(f"a turn of the loop ended {fire.outcome}: {fire.reason}")
        if earlier.answer and fire.answer:
            self._journal.answer(earlier.answer)
        worst = max(fire, earlier, key=lambda v: (v.is_failure, not v.finished, v.outcome != "ok"))
        return worst._replace(answer=fire.answer or earlier.answer)

    def _verified(self, verdict: Verdict) -> Verdict:
        if not (self._job.verify and verdict.finished):
            return verdict
        self._journal.activity("verifying")
        ending = self._shell.run(self._job.verify, self._job.timeout or self._job.stall_timeout)
        self._journal.trace(f"--verify: {ending}\n{ending.output[-4000:]}".rstrip())
        if ending.status == 0:
            return verdict._replace(outcome=Outcome.OK, reason="finished, and --verify passed")
        last_words = one_line(ending.output[-200:])
        causes = [f"--verify failed ({ending})" + (f": {last_words}" if last_words else "")]
        causes += [verdict.reason] if verdict.outcome is Outcome.DENIED else []
        return verdict._replace(outcome=Outcome.FAILED, reason="; ".join(causes))

    def _is_goal_met(self) -> bool:
        if not self._job.stop_when:
            return False
        ending = self._shell.run(self._job.stop_when, self._job.stall_timeout)
        self._offspring.end(spare=self._driver.pid)
        if ending.status in (None, 126, 127):
            self._journal.note(f"--stop-when cannot run ({ending}): {one_line(ending.output)}")
        return ending.status == 0
