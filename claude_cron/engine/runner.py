"""The steps of a run: prepare, enter, drive, verify and wind up. worker.py takes them in order."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace

from claude_cron.claude.driver import Release, RunTask
from claude_cron.claude.prompts import Prompt
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.steps import gates, parent_files, prompt, run_variables
from claude_cron.engine.steps.drivers import DriverSlot
from claude_cron.engine.steps.later_turns import with_fix
from claude_cron.engine.work.supervisor import Judgement, Supervisor, supervisor_for
from claude_cron.model import variables
from claude_cron.model.decisions import Progress
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.lineage import without_lineage
from claude_cron.model.options import JobType, Mode
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run
from claude_cron.store.probes import ProbeOutput
from claude_cron.store.secrets import read_secrets, sensitive_values
from claude_cron.system.child_env import without_location
from claude_cron.system.clock import awake_time
from claude_cron.system.command import Shell
from claude_cron.system.processes import ProcessTree


@dataclass
class RunContext:
    """What one run is given, and how far it has come. Each step adds to it."""

    run: Run
    folder: str  # where it works; Claude may move on from the job's own
    env: Mapping[str, str] = field(default_factory=dict)  # empty until it is prepared
    variables: Mapping[str, str] = field(default_factory=dict)
    deadline: float = math.inf  # for Claude's turns, in awake time
    verdict: Verdict | None = None  # on its turns so far
    is_goal_met: bool = False

    def move_to(self, folder: str, job: Job) -> None:
        """Follow Claude into a worktree of its own making. A job's own is never left."""
        if folder and not job.worktree:
            self.folder = folder


class Runner:
    """Holds what one job's runs share: the driver, and the processes that they start."""

    def __init__(self, job: Job, process: WorkerProcess) -> None:
        self.job, self._process = job, process
        self._store, self._recorder = process.store, process.recorder
        self._scratch = process.lease.scratch
        self._descendants = ProcessTree(
            process.reactor,
            process.lease.owner,
            job.keep_processes,
            self._scratch,
            self._recorder.warn,
        )
        self.env = {**os.environ, **job.env, **self._descendants.env, "CLAUDE_CRON_JOB": job.name}
        if job.worktree:
            self.env = without_location(self.env)
        self.driver = DriverSlot(job, process, self.env)
        self._work: Supervisor | None = None
        # These are the last run's. Work that a usage limit has interrupted depends on them.
        self._secrets: dict[str, str] = {}
        self._event: dict[str, str] = {}
        self._change: gates.ProbeChange | None = None

    def open_work(self) -> Supervisor:
        """Raises UserError if the job cannot have its worktree, or has no task list."""
        self._work = self._work or supervisor_for(self.job, self._process, self.env)
        return self._work

    @property
    def progress(self) -> Progress:
        return self._work.progress if self._work else Progress()

    @property
    def has_unjudged_work(self) -> bool:
        return bool(self._work and self._work.work)

    def prepare(self, context: RunContext, is_gated: bool) -> Verdict | None:
        """Give the run its environment and variables. Returns why it is not needed, if so."""
        job, run, base = self.job, context.run, self._store.base
        if not os.path.isdir(context.folder):
            raise UserError(
                f"there is no folder {context.folder}; create it, or change the workdir"
            )
        self._recorder.hide(sensitive_values(base, self.env))
        env = self._with_variables(self.env, variables.as_environment(run, job))
        context.variables = run_variables.gather(
            run, self._shell(context, env), self._store.history
        ) | parent_files.write(run, self._store, self._scratch)
        env = self._with_variables(env, variables.exported(context.variables))
        if is_gated and (closed := gates.closed_gate(job, self._shell(context, env))):
            return closed

        secrets, event = read_secrets(base, job.secrets), without_lineage(run.event)
        self._recorder.hide(secrets.values())
        context.env = env | secrets
        if secrets != self._secrets:
            self.driver.release(Release.PROCESS)
        if event != self._event and self.driver.status.is_interrupted:
            self.driver.release(Release.INTERRUPTED_WORK)
        self._secrets, self._event = secrets, event
        # Interrupted work goes on with the change that it was given, and knows of no later one.
        if job.when_changed and not self.driver.status.is_interrupted:
            self._change = None
            self._change = self._probe(job.when_changed, context)
            if is_gated and self._change.is_empty:
                return Verdict(Cause.UNCHANGED, f"{job.spell('when_changed')}: nothing has changed")
        return None

    def enter(self, context: RunContext) -> Verdict | None:
        """Go where the run is to work, and take its task. Returns why it is not needed, if so."""
        work = self.open_work()
        self._enter_folder(context)
        task, skip = work.task, work.choose_task()
        if task != work.task and self.driver.status.is_interrupted:
            self.driver.release(Release.INTERRUPTED_WORK)
        return skip

    def compose(self, context: RunContext, sections: Sequence[str] = ()) -> Prompt:
        known = {**variables.for_prompt(context.run, self.job), **context.variables}
        if self._change:
            known |= self._change.variables
        base, shell = self._store.base, self._shell(context)
        return prompt.compose(self.job, base, known, shell, self._recorder, sections)

    def begin_part(self, context: RunContext) -> list[str]:
        """Begin the run's work, or that of a fire. Returns what Claude is to be told of it."""
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        sections = self.open_work().begin(context.run, self._shell(context))
        context.deadline = awake_time() + (self.job.timeout or math.inf)
        return sections

    def drive(self, context: RunContext) -> Verdict:
        """Have Claude's first turn, or run the script."""
        job, run, driver = self.job, context.run, self.driver.open()
        if refusal := gates.credits_refusal(job, context.env, self._store):
            return refusal
        # Only now has the run an id and a start.
        context.env = self._with_variables(context.env, variables.as_environment(run, job))
        sections = self.begin_part(context)
        if "file_paths" in run.event:
            (listing := self._scratch / "files").write_bytes(variables.file_list(run))
            context.env |= {"FILE_LIST": str(listing)}
        composed = self.compose(context, sections)
        if job.type is JobType.CLAUDE:
            self._recorder.prompt(composed.in_full)
        verdict = driver.run(self._task(context, composed))
        context.move_to(verdict.folder, job)
        return verdict

    def verify(self, context: RunContext, verdict: Verdict) -> Verdict:
        """Judge the work of a finished turn, and have Claude mend it as often as the job allows."""
        fixes_left = self.job.most_fixes
        while verdict.finished:
            judged, feedback = self._judge(context, verdict)
            would_buy = verdict.on_credits and not self.job.use_credits
            if not (feedback and fixes_left) or would_buy:
                return judged
            fixes_left -= 1
            self._recorder.note(f"{judged.reason}; asking Claude to mend that")
            request = prompt.fix_request(self._recorder.redact(feedback))
            self._recorder.answer(verdict.answer)
            self._recorder.prompt(request.text)
            if not (fix := self.driver.open().follow_up(self._task(context, request))):
                return judged
            verdict = with_fix(verdict, fix)
        return verdict

    def settle_part(self, verdict: Verdict, is_attempt: bool = True) -> Verdict:
        """Keep the work of a fire, or set it aside."""
        self.sweep()
        return self.open_work().settle(verdict, self.driver.status.cost, is_attempt)

    def wind_up(self, run: Run, verdict: Verdict) -> Verdict:
        """End what the run has left running, settle its work, and keep what the next run needs."""
        self.driver.finish(run, verdict)
        self.sweep()
        self._take_summary(run)
        if self._work:
            verdict = self._work.settle(verdict, run.cost_usd)
            self._work.conclude(run)
        with self._recorder.storing():
            if self._change and verdict.outcome is Outcome.OK:
                self._store.probes.save(self.job, self._change.current)
        run.conclude(verdict, time.time(), self._recorder.redact)
        return verdict

    def leave(self) -> None:
        """The run is over, and so is all that follows from it."""
        parent_files.remove(self._scratch)
        if self._work:
            self._work.end_run()

    def check_goal(self, context: RunContext) -> bool:
        """Whether `stop_when` succeeds, or has done so in this run."""
        job = self.job
        if job.stop_when and context.env and not context.is_goal_met and os.path.isdir(job.workdir):
            self._enter_folder(context)
            with self.open_work().place.between_runs() as is_all_judged:
                if is_all_judged:
                    shell = self._shell(context)
                    context.is_goal_met = gates.is_goal_met(job, shell, self._recorder)
                    self.sweep()
        return context.is_goal_met

    def change_prompt(self, text: str) -> None:
        if text != self.job.prompt:
            self.driver.change_prompt(text)
            self.sweep()
            self.job = replace(self.job, prompt=text)

    def following_processes(self) -> AbstractContextManager[None]:
        return self._descendants.following(helpers=self._process.sender.pids)

    def sweep(self) -> None:
        if ended := self._descendants.end(spare=self._own_processes()):
            remedy = f"{self.job.spell('keep_processes')} lets such processes live on"
            self._recorder.warn(f"ended what it left running ({', '.join(ended)}); {remedy}")

    def close(self) -> None:
        self.driver.close()
        self.sweep()
        if self._work:
            self._work.place.close()

    def _enter_folder(self, context: RunContext) -> None:
        place = self.open_work().place
        generation, folder = place.generation, place.enter(self._shell(context))
        if self.job.worktree:
            context.folder = context.run.worked_in = folder
        if place.generation != generation:  # a Claude that lives on is in a folder that is gone
            self.driver.release(Release.PROCESS)

    def _task(self, context: RunContext, text: Prompt) -> RunTask:
        time_left, worktree = context.deadline - awake_time(), self.open_work().place.worktree_name
        return RunTask(text, context.folder, context.env, time_left, worktree)

    def _judge(self, context: RunContext, verdict: Verdict) -> Judgement:
        awaits_fires = self.job.judges_each_turn and self.driver.status.looping
        if self.job.mode is Mode.RESTART and not awaits_fires:
            self.driver.release(Release.PROCESS)
        if self.job.worktree:  # or else they could go on writing
            self.sweep()
        began, summary = awake_time(), self._take_summary(context.run)
        judgement = self.open_work().judge(verdict, summary, self._shell(context))
        context.deadline += awake_time() - began  # the timeout is for Claude's own time
        if self.job.worktree:  # such as the agent that has signed the commit
            self._descendants.end(spare=self._own_processes())
        return judgement

    def _take_summary(self, run: Run) -> str:
        """What Claude has given our tool since this was last asked."""
        with suppress(OSError):
            run.summary = (file := self._scratch / prompt.SUMMARY).read_text("utf-8")
            file.unlink()
            return run.summary
        return ""

    def _own_processes(self) -> set[int | None]:
        return {self.driver.status.pid, self._process.awake.pid, *self._process.sender.pids}

    def _probe(self, command: str, context: RunContext) -> gates.ProbeChange:
        previous = ProbeOutput()
        with self._recorder.storing():
            previous = self._store.probes.get(self.job)
        current = gates.probe(self.job, command, self._shell(context), self._recorder.redact)
        return gates.ProbeChange(previous, current)

    def _with_variables(self, env: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
        """Where the job has a variable of the same name as ours, it keeps it."""
        own = {*self.job.env, *self.job.secrets}
        return {**env, **{name: value for name, value in ours.items() if name not in own}}

    def _shell(self, context: RunContext, env: Mapping[str, str] | None = None) -> Shell:
        is_usable = self.job.worktree or os.path.isdir(context.folder)
        folder = context.folder if is_usable else self.job.workdir
        return Shell(self._process.reactor, folder, {**(env or context.env), "PWD": folder})
