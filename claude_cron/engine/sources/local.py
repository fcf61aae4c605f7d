"""The sources of a command's own runs. Their state is in memory, so a full disk stops none."""

import time

from claude_cron.engine import retention
from claude_cron.engine.actions import carry_out
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import Runner
from claude_cron.engine.sources.source import RunSource
from claude_cron.model import decisions as d
from claude_cron.model.job import Job
from claude_cron.model.outcome import Outcome
from claude_cron.model.policy import decide
from claude_cron.model.run import Run
from claude_cron.model.state import JobState
from claude_cron.system.reactor import Stop


class LocalSource(RunSource):
    def __init__(self, job: Job, process: WorkerProcess) -> None:
        self._job, self._process, self._store = job, process, process.store
        self._state = JobState()

    @property
    def state(self) -> JobState:
        return self._state

    def tell(self, event: d.JobEvent) -> d.Decision:
        decision = decide(self._job, self._state, event, now := time.time())
        self._state = decision.state
        for action in decision.actions:
            with self._process.recorder.storing():
                self._carry_out(action, now)
        if isinstance(event, d.RunEnded):  # there may be no daemon to see to it
            with self._process.recorder.storing():
                retention.prune(self._store)
        return decision

    def _carry_out(self, action: d.Action, now: float) -> None:
        """A run that waits in memory has no row, and gets one only if it starts or is missed."""
        match action:
            case d.Skip(run, cause) if run.id is None and cause.outcome is not Outcome.MISSED:
                self._store.queue.give_up_retrying(run)
                if run.attempt > 1:
                    self._process.sender.start()
            case d.Enqueue() | d.Wait() | d.Start():
                pass
            case _:
                carry_out(self._store, self._job, action, now, self._process.lease.owner)


class SingleRunSource(LocalSource):
    """For `run` and `exec`: one run at once, whatever the holds say, and then its retries."""

    def __init__(self, job: Job, process: WorkerProcess, run: Run) -> None:
        super().__init__(job, process)
        self._state = JobState(queue=(run,))

    def next_run(self, runner: Runner) -> Run | None:
        run = next(iter(self._state.queue), None)
        while run and (left := run.started_at - time.time()) > 0:
            self._process.display.waiting("next try in", run.started_at)
            self._process.reactor.sleep(left)
        return run

    def interrupt(self, stop: Stop) -> None:
        with self._process.recorder.storing():
            for run in self._state.queue:
                self._store.queue.give_up_retrying(run)
