"""What a process that runs a job has, for as long as it lives."""

import glob
import os
import time
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from claude_cron.engine import recovery
from claude_cron.engine.cut_off import mark_cut_off
from claude_cron.engine.display import Display
from claude_cron.engine.recorder import Recorder
from claude_cron.engine.staying_awake import StayingAwake
from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.job import Job
from claude_cron.model.loop import LoopRecord, LoopSpec
from claude_cron.model.run import Run
from claude_cron.notify import targets
from claude_cron.notify.launcher import SenderLauncher
from claude_cron.store.lease import Lease
from claude_cron.store.secrets import sensitive_values
from claude_cron.store.store import Store
from claude_cron.store.transcripts import Transcripts
from claude_cron.system.reactor import Reactor


class WorkerProcess:
    def __init__(
        self, base: Path, job_key: str, reactor: Reactor, display: Display, stay_awake: bool = False
    ) -> None:
        self.reactor, self.display = reactor, display
        self.store, self.lease = Store(base), Lease(base, job_key)
        self.sender = SenderLauncher(self.store, reactor)
        self.recorder = Recorder(self.store, display, self.sender)
        self.awake = StayingAwake(base, reactor, self.recorder.note, stay_awake)
        self._spec: LoopSpec | None = None  # once it has registered

    def open(self) -> None:
        """Take the lease, and clear up after dead processes, as the daemon does for its workers."""
        with self.recorder.storing():
            self.lease.take()
        with self.recorder.storing():
            recovery.clear_leftovers(self.store.base, self.reactor)
            mark_cut_off(self.store)
            self.sender.start()

    def register(self, job: Job, spec: LoopSpec) -> None:
        """Let other commands find this loop or single run. Raises if the loop runs already."""
        self._spec = spec
        store, interval = self.store, spec.options.get("every")
        loop = LoopRecord(self.lease.owner, job.key, job.name, job.workdir, interval, time.time())
        with self.recorder.storing(), store.transaction():
            store.loops.adopt_from_first_release(job, is_named="name" in spec.options)
            if job.is_single_run:
                store.loops.add(loop, None)
                return
            for other in store.loops.running():
                if other.key == job.key and other.interval is not None:
                    raise BusyError(
                        f"{job.name} already runs in {job.workdir}, as process {other.pid}; "
                        "stop that first, or give this one another --name"
                    )
            self.recorder.hide(sensitive_values(store.base, os.environ))
            store.loops.add(loop, spec.redacted(self.recorder.redact.only_if_found))
            store.alerts.note_targets(job.key, self.recorder.recipients(job))

    def rejoin_history(self, job: Job, run: Run | None = None) -> None:
        """If history.db has been deleted or replaced, go on in the one that is there now."""
        with self.recorder.storing():
            if self.store.db.let_go_if_replaced():
                self.display.note(f"{self.store.db.path} is a new one; going on in that")
                self.recorder.record_again(run, job)
                if self._spec and not self.store.loops.get(self.lease.owner):
                    with suppress(BusyError):
                        self.register(job, self._spec)

    def await_delivery(self, job: Job) -> None:
        with self.recorder.storing(), suppress(UserError):
            if targets.of_job(job, self.store.base):
                self.sender.start()
                self.sender.await_first_attempts()

    def close(self) -> None:
        self.awake.close()
        with self.recorder.storing():
            self.recorder.save_ended()
        with self.recorder.storing():
            self.lease.give_up()


class LeasedTranscripts:
    """Lists our transcripts in the lease, so that they are put away even if we are killed."""

    def __init__(self, process: WorkerProcess) -> None:
        self._base, self._lease, self._recorder = (
            process.store.base,
            process.lease,
            process.recorder,
        )

    def claim(self, pattern: str) -> None:
        with self._recorder.storing():
            self._lease.add(pattern)

    def release(self, pattern: str, path: Path | None, sent: Set[int]) -> None:
        with self._recorder.storing():
            for each in [path] if path else map(Path, glob.glob(pattern)):
                recovery.put_away(self._base, each, sent, self._recorder.redact)
            self._lease.remove(pattern)

    def bring_back(self, path: Path) -> None:
        with self._recorder.storing():
            Transcripts(self._base).bring_back(path)
