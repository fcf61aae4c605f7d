"""One run, from its prompt to its record."""

import errno
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from claude_cron.claude.driver import Driver
from claude_cron.claude.host import Host
from claude_cron.claude.prompts import Prompt
from claude_cron.engine.limits import has_daily_cap, hold_for_credits
from claude_cron.engine.recorder import Recorder
from claude_cron.engine.steps import gates, prompt, run_variables
from claude_cron.engine.steps.own_files import with_own_files_denied
from claude_cron.engine.steps.verify import with_check
from claude_cron.model import variables
from claude_cron.model.errors import ProbeError, UserError
from claude_cron.model.job import Job
from claude_cron.model.lineage import without_lineage
from claude_cron.model.options import DriverName, JobType, Mode
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.redaction import Redactor
from claude_cron.model.run import Run
from claude_cron.model.text import ending, one_line
from claude_cron.store.secrets import read_secrets, sensitive_values
from claude_cron.system.command import Shell
from claude_cron.system.processes import ProcessTree
from claude_cron.system.reactor import Reactor, Stop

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
        recorder: Recorder,
        should_wake: Callable[[], bool] = bool,
    ) -> None:
        self.job, self._recorder = job, recorder
        self._offspring = ProcessTree(reactor, recorder.lease.owner, job.keep_processes)
        self._plain_env = {
            **os.environ,
            **job.env,
            **self._offspring.env,
            "CLAUDE_CRON_JOB": job.name,
        }
        self.shell = Shell(reactor, job.workdir, dict(self._plain_env))
        self._summary_file = recorder.lease.scratch / prompt.SUMMARY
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
            recorder,
            recorder.display.mirror,
            recorder.lease.scratch,
            recorder.claim,
            recorder.release,
            has_daily_cap(recorder.base),
            should_wake,
        )
        self.driver = self._make_driver()

    def perform(self, run: Run, pacer: Pacer | None = None, gated: bool = True) -> Verdict:
        """Do it, or skip it, and record that. Stop passes through, once the run is recorded."""
        run.workdir, self._so_far, began = self.job.workdir, None, False
        try:
            if skip := self._prepare(run, gated):
                self.driver.hold()
                self._sweep()
                self._recorder.skip(run, skip, self.job)
                return skip
            run.started_at, began = time.time(), True
            self._recorder.begin(run, self.job)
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
            self._recorder.begin(run, self.job)
        self._end(run, verdict, pacer)
        return verdict

    def dry_run(self, run: Run) -> str:
        """The prompt that the run would have."""
        self._prepare(run, gated=False)
        return self._prompt(run).text

    def is_goal_met(self) -> bool:
        if self.job.stop_when and not self.goal_met and os.path.isdir(self.job.workdir):
            ended = self._where_claude_worked().run(self.job.stop_when, self.job.stall_timeout)
            self._sweep()
            if ended.is_broken:
                problem = f"{self.job.spell('stop_when')} cannot run ({ended})"
                self._recorder.note(f"{problem}: {one_line(ended.output)}")
            self.goal_met = ended.status == 0
        return self.goal_met

    def close(self) -> None:
        self.driver.close()
        self._sweep()

    def _make_driver(self) -> Driver:
        job = self.job
        if job.type is JobType.CLAUDE and not job.is_loop:
            job = prompt.with_run_tools(job, self._recorder.base, self.host.scratch)
        if job.type is JobType.CLAUDE:
            job = with_own_files_denied(job, self._recorder.base)
        if job.type is JobType.SHELL:
            from claude_cron.engine.steps.shell_driver import ShellDriver

            return ShellDriver(job, self.host, self._recorder)
        from claude_cron.claude.tui_driver import PrintDriver, TuiDriver

        return (PrintDriver if job.driver is DriverName.PRINT else TuiDriver)(job, self.host)

    def _prepare(self, run: Run, gated: bool) -> Verdict | None:
        """Returns why the run is not needed."""
        job, recorder, shell = self.job, self._recorder, self.shell
        if not os.path.isdir(job.workdir):
            raise UserError(f"there is no folder {job.workdir}; create it, or change the workdir")
        shell.env.clear()  # the drivers share it
        shell.env |= self._plain_env
        self._hide(sensitive_values(recorder.base, self._plain_env))
        self._export(variables.as_environment(run, job))
        self._circumstances = run_variables.gather(run, shell, recorder.history)
        self._export(variables.exported(self._circumstances))
        if gated and (closed := gates.closed_gate(job, shell)):
            return closed
        before, self._secrets = self._secrets, read_secrets(recorder.base, job.secrets)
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
            self._probe = gates.Probe(job, job.when_changed, shell, recorder)
            if gated and not self._probe.changed:
                return Verdict(Cause.UNCHANGED, f"{job.spell('when_changed')}: nothing has changed")
        return None

    def _hide(self, values: Iterable[str]) -> None:
        """Earlier values stay hidden too: a conversation can outlast a change of secret."""
        if new := set(values) - self._hidden:
            self._hidden |= new
            self._recorder.redact = Redactor(self._hidden)

    def _export(self, ours: dict[str, str]) -> None:
        """Where the job has a variable of that name, it keeps it."""
        own = {*self.job.env, *self.job.secrets}
        self.shell.env |= {name: value for name, value in ours.items() if name not in own}

    def _prompt(self, run: Run) -> Prompt:
        known = variables.for_prompt(run, self.job) | self._circumstances
        known |= self._probe.variables if self._probe else {}
        return prompt.compose(self.job, self._recorder.base, known, self.shell, self._recorder)

    def _sweep(self) -> None:
        if ended := self._offspring.end(spare={self.driver.pid, *self._recorder.courier.pids}):
            remedy = f"{self.job.spell('keep_processes')} lets such processes live on"
            self._recorder.warn(f"ended what it left running ({', '.join(ended)}); {remedy}")

    def _work(self, run: Run, pacer: Pacer | None) -> Verdict:
        job = self.job
        if refusal := hold_for_credits(job, self._recorder.holds.in_force(), self.shell.env):
            return refusal
        self.host.scratch.mkdir(mode=0o700, exist_ok=True)
        self._export(variables.as_environment(run, job))  # now that it has an id and a start
        if "file_paths" in run.event:
            (listing := self.host.scratch / "files").write_bytes(variables.file_list(run))
            self.shell.env["FILE_LIST"] = str(listing)
        prompt = self._prompt(run)
        if job.type is JobType.CLAUDE:
            self._recorder.prompt(prompt.text)
        time_left = (job.timeout or float("inf")) - (time.time() - run.started_at)
        verdict = self.driver.start(prompt, time_left)
        self._folder = verdict.folder or self._folder
        if verdict.finished and self.driver.looping:
            if pacer and (job.is_loop or job.timetable):
                verdict = self._follow_inner_loop(run, verdict, pacer)
            else:
                self._recorder.warn("its /loop ends with this run")
                self.driver.end_loop()
        if job.mode is Mode.RESTART and verdict.finished:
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
            run.halt_message = (
                f"After this failure, {self.job.name} runs no more until you see to it."
            )
        self._recorder.end(run, verdict, self.job)

    def _follow_inner_loop(self, run: Run, verdict: Verdict, pacer: Pacer) -> Verdict:
        """The loop's fires are part of the run."""
        self._so_far = verdict
        while self.driver.looping and not self.goal_met:
            self._recorder.spent_so_far(self.driver.cost)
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
        self._recorder.note(f"a turn of the loop ended {fire.outcome}: {fire.reason}")
        if earlier.answer and fire.answer:
            self._recorder.answer(earlier.answer)

        def severity(each: Verdict) -> tuple[bool, ...]:
            failed = each.is_failure(self.job) and not each.finished
            return failed, not each.finished, each.outcome is not Outcome.OK

        for warning in earlier.warnings:
            self._recorder.warn(warning)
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
        self._recorder.activity("verifying")
        timeout = self.job.timeout or self.job.stall_timeout
        ended = self._where_claude_worked().run(self.job.verify, timeout)
        self._recorder.trace(f"verify: {ended}\n{ending(ended.output, 4000)}".rstrip())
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
