"""One run, from its prompt to its record."""

import errno
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from claude_cron.claude.host import Host
from claude_cron.claude.prompts import Prompt
from claude_cron.core import variables
from claude_cron.core.errors import ProbeError, UserError
from claude_cron.core.job import Job
from claude_cron.core.lineage import without_lineage
from claude_cron.core.outcome import Cause, Outcome, Verdict
from claude_cron.core.record import Run
from claude_cron.core.redaction import Redactor
from claude_cron.core.text import ending, one_line
from claude_cron.run import briefing, circumstances, gates
from claude_cron.run.driver import Driver
from claude_cron.run.journal import Journal
from claude_cron.run.own_files import with_own_files_denied
from claude_cron.run.restraint import has_daily_cap, hold_for_credits
from claude_cron.run.verify import with_check
from claude_cron.store.secrets import read_secrets, sensitive_values
from claude_cron.terminal.command import Shell
from claude_cron.terminal.processes import Offspring
from claude_cron.terminal.reactor import Reactor, Stop

HOLD_CHECK_INTERVAL = 1  # another run may meet a limit at any time, and our /loop must then end


class Pacer(Protocol):
    """What has runs repeat."""

    def time_left(self, run: Run, cost: float) -> float:
        """For a run whose prompt has started a /loop: until the next tick."""

    def is_last_chance(self) -> bool:
        """Whether one more failure is one too many."""


class Runner:
    def __init__(
        self,
        job: Job,
        reactor: Reactor,
        journal: Journal,
        called_away: Callable[[], bool] = bool,
    ) -> None:
        self.job, self._journal = job, journal
        self._offspring = Offspring(reactor, journal.lease.owner, job.keep_processes)
        self._plain_env = {
            **os.environ,
            **job.env,
            **self._offspring.env,
            "CLAUDE_CRON_JOB": job.name,
        }
        self.shell = Shell(reactor, job.workdir, dict(self._plain_env))
        self._summary_file = journal.lease.scratch / briefing.SUMMARY
        self._so_far: Verdict | None = None
        self._probe: gates.Probe | None = None
        self._secrets: dict[str, str] = {}
        self._event: dict[str, str] = {}  # of the last run
        self._hidden: set[str] = set()
        self._circumstances: dict[str, str] = {}
        self._folder = job.workdir  # where Claude last worked
        self.goal_met = False
        self.host = Host(
            reactor,
            self.shell.env,
            journal,
            journal.display.mirror,
            journal.lease.scratch,
            journal.claim,
            journal.release,
            has_daily_cap(journal.base),
            called_away,
        )
        self.driver = self._make_driver()

    def perform(self, run: Run, pacer: Pacer | None = None, gated: bool = True) -> Verdict:
        """Do it, or skip it, and record that. Stop passes through, once the run is recorded."""
        run.workdir, self._so_far, began = self.job.workdir, None, False
        try:
            if skip := self._prepare(run, gated):
                self.driver.hold()
                self._sweep()
                self._journal.skip(run, skip, self.job)
                return skip
            run.started_at, began = time.time(), True
            self._journal.begin(run, self.job)
            verdict = self._work(run, pacer)
        except (UserError, OSError) as error:
            verdict = Verdict(_cause_of(error), str(error))
        except Stop as stop:
            between_turns = not (self.driver.mid_turn or self.job.verify) and self._so_far
            self.driver.hang_up()
            self._end(run, between_turns or Verdict(stop.cause, f"stopped by {stop}"), pacer)
            raise
        if not began:
            run.started_at = time.time()
            self._journal.begin(run, self.job)
        self._end(run, verdict, pacer)
        return verdict

    def rehearse(self, run: Run) -> str:
        """The prompt that the run would have."""
        self._prepare(run, gated=False)
        return self._prompt(run).text

    def is_goal_met(self) -> bool:
        if self.job.stop_when and not self.goal_met and os.path.isdir(self.job.workdir):
            ended = self._where_claude_worked().run(self.job.stop_when, self.job.stall_timeout)
            self._sweep()
            if ended.is_broken:
                problem = f"{self.job.spell('stop_when')} cannot run ({ended})"
                self._journal.note(f"{problem}: {one_line(ended.output)}")
            self.goal_met = ended.status == 0
        return self.goal_met

    def close(self) -> None:
        self.driver.close()
        self._sweep()

    def _make_driver(self) -> Driver:
        job = self.job
        if job.type == "claude" and not job.from_flags:
            job = briefing.with_run_tools(job, self._journal.base, self.host.scratch)
        if job.type == "claude":
            job = with_own_files_denied(job, self._journal.base)
        if job.type == "shell":
            from claude_cron.run.script import ShellDriver

            return ShellDriver(job, self.host, self._journal)
        from claude_cron.run.modes import PrintDriver, TuiDriver

        return (PrintDriver if job.driver == "print" else TuiDriver)(job, self.host)

    def _prepare(self, run: Run, gated: bool) -> Verdict | None:
        """Returns why the run is not needed."""
        job, journal, shell = self.job, self._journal, self.shell
        if not os.path.isdir(job.workdir):
            raise UserError(f"there is no folder {job.workdir}; create it, or change the workdir")
        shell.env.clear()  # the drivers share it
        shell.env |= self._plain_env
        self._hide(sensitive_values(journal.base, self._plain_env))
        self._export(variables.as_environment(run, job))
        self._circumstances = circumstances.gather(run, shell, journal.history)
        self._export(variables.exported(self._circumstances))
        if gated and (closed := gates.closed_gate(job, shell)):
            return closed
        before, self._secrets = self._secrets, read_secrets(journal.base, job.secrets)
        if before != self._secrets:
            self.driver.hang_up()
        self._hide(self._secrets.values())
        shell.env |= self._secrets
        event, self._event = self._event, without_lineage(run.event)
        if self.driver.is_interrupted and event != self._event:
            self.driver.drop_interrupted()
        # Interrupted work goes on with the change that it was given, and knows of no later one.
        if job.when_changed and not self.driver.is_interrupted:
            self._probe = None
            self._probe = gates.Probe(job, job.when_changed, shell, journal)
            if gated and not self._probe.changed:
                return Verdict(Cause.UNCHANGED, f"{job.spell('when_changed')}: nothing has changed")
        return None

    def _hide(self, values: Iterable[str]) -> None:
        """Earlier values stay hidden too: a conversation can outlast a change of secret."""
        if new := set(values) - self._hidden:
            self._hidden |= new
            self._journal.redact = Redactor(self._hidden)

    def _export(self, ours: dict[str, str]) -> None:
        """Where the job has a variable of that name, it keeps it."""
        own = {*self.job.env, *self.job.secrets}
        self.shell.env |= {name: value for name, value in ours.items() if name not in own}

    def _prompt(self, run: Run) -> Prompt:
        known = variables.for_prompt(run, self.job) | self._circumstances
        known |= self._probe.variables if self._probe else {}
        return briefing.compose(self.job, self._journal.base, known, self.shell, self._journal)

    def _sweep(self) -> None:
        if ended := self._offspring.end(spare={self.driver.pid, *self._journal.courier.pids}):
            remedy = f"{self.job.spell('keep_processes')} lets such processes live on"
            self._journal.warn(f"ended what it left running ({', '.join(ended)}); {remedy}")

    def _work(self, run: Run, pacer: Pacer | None) -> Verdict:
        job = self.job
        if refusal := hold_for_credits(job, self._journal.holds.in_force(), self.shell.env):
            return refusal
        self.host.scratch.mkdir(mode=0o700, exist_ok=True)
        self._export(variables.as_environment(run, job))  # now that it has an id and a start
        if "file_paths" in run.event:
            (listing := self.host.scratch / "files").write_bytes(variables.file_list(run))
            self.shell.env["FILE_LIST"] = str(listing)
        prompt = self._prompt(run)
        if job.type == "claude":
            self._journal.prompt(prompt.text)
        time_left = (job.timeout or float("inf")) - (time.time() - run.started_at)
        verdict = self.driver.start(prompt, time_left)
        self._folder = verdict.folder or self._folder
        if verdict.finished and self.driver.looping:
            if pacer and (job.from_flags or job.timetable):
                verdict = self._follow_inner_loop(run, verdict, pacer)
            else:
                self._journal.warn("its /loop ends with this run")
                self.driver.end_loop()
        if job.mode == "restart" and verdict.finished:
            self.driver.hang_up()
        return self._verified(verdict)

    def _end(self, run: Run, verdict: Verdict, pacer: Pacer | None) -> None:
        self.driver.end_run(run, verdict)
        self._sweep()
        with suppress(OSError):
            run.summary = self._summary_file.read_text("utf-8")
            self._summary_file.unlink()
        if self._probe and verdict.outcome is Outcome.OK:
            self._probe.dealt_with()
        if pacer and verdict.is_failure(self.job) and pacer.is_last_chance():
            run.last_straw = (
                f"After this failure, {self.job.name} runs no more until you see to it."
            )
        self._journal.end(run, verdict, self.job)

    def _follow_inner_loop(self, run: Run, verdict: Verdict, pacer: Pacer) -> Verdict:
        """The loop's fires are part of the run."""
        self._so_far = verdict
        while self.driver.looping and not self.goal_met:
            self._journal.spent_so_far(self.driver.cost)
            if (left := pacer.time_left(run, self.driver.cost)) <= 0:
                break
            if fire := self.driver.watch(min(left, HOLD_CHECK_INTERVAL)):
                verdict = self._so_far = self._combine(verdict, fire)
                self._folder = verdict.folder or self._folder
                if fire.outcome in (Outcome.LIMITED, Outcome.AUTH):
                    return fire._replace(answer=verdict.answer)
                self.is_goal_met()
        return verdict

    def _combine(self, earlier: Verdict, fire: Verdict) -> Verdict:
        """The last answer, with the worst outcome."""
        self._journal.note(f"a turn of the loop ended {fire.outcome}: {fire.reason}")
        if earlier.answer and fire.answer:
            self._journal.answer(earlier.answer)

        def severity(each: Verdict) -> tuple[bool, ...]:
            failed = each.is_failure(self.job) and not each.finished
            return failed, not each.finished, each.outcome is not Outcome.OK

        for warning in earlier.warnings:
            self._journal.warn(warning)
        return max(earlier, fire, key=severity)._replace(
            answer=fire.answer or earlier.answer,
            warnings=fire.warnings,
            acted=fire.acted or earlier.acted,
            folder=fire.folder,
            on_credits=fire.on_credits,
            resets_at=fire.resets_at,
        )

    def _verified(self, verdict: Verdict) -> Verdict:
        if not (self.job.verify and verdict.finished):
            return verdict
        self._journal.activity("verifying")
        timeout = self.job.timeout or self.job.stall_timeout
        ended = self._where_claude_worked().run(self.job.verify, timeout)
        self._journal.trace(f"verify: {ended}\n{ending(ended.output, 4000)}".rstrip())
        return with_check(verdict, ended, self.job)

    def _where_claude_worked(self) -> Shell:
        folder = self._folder if os.path.isdir(self._folder) else self.job.workdir
        return Shell(self.host.reactor, folder, self.shell.env | {"PWD": folder})


def _cause_of(error: UserError | OSError) -> Cause:
    if isinstance(error, ProbeError):
        return Cause.PROBE
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Cause.DISK_FULL
    return Cause.SETUP
