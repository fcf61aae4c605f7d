"""`watch` without a daemon, at the test's own pace."""

import time
from unittest.mock import Mock

from claude_cron.engine.triggers.files import FileTrigger
from claude_cron.model import lineage
from claude_cron.model.job import Job
from claude_cron.model.outcome import Outcome
from claude_cron.store.store import Store
from claude_cron.system.folder_tasks import FolderTasks
from claude_cron.system.notices import Notice, NoticeKind
from tests.rig.user import PATIENCE, eventually


def let_wait_pass(store, run_id):
    with store.transaction():
        if (run := store.history.get(run_id)) and lineage.of_run(run).waits_until > time.time():
            passed = lineage.of_run(run)._replace(waits_until=time.time() - 1)
            run.started_at, run.event = time.time(), lineage.with_lineage(run.event, passed)
            store.history.save(run)


class Simulation:
    """The triggers and the history, with runs that begin and end when the test says so."""

    def __init__(self, folder, **watched):
        self.folder, self.store = folder, Store(folder)
        self._source, self._tasks = Mock(), FolderTasks(Mock(), Mock())
        self._trigger = FileTrigger(self.store, self._source, self._tasks, Mock(), print)
        fields = {"prompt": "", "workdir": str(folder)}
        self._jobs = {name: Job(name=name, watch=(f,), **fields) for name, f in watched.items()}
        self.reload()

    def write(self, name, meanwhile=lambda: None):
        """`meanwhile` is called between the look at the file and the taking of its result."""
        with (self.folder / name).open("a") as file:
            file.write("more")
        for listener in {call.args[1] for call in self._source.add.call_args_list}:
            listener(Notice(NoticeKind.CHANGE, file.name))
        self.reload(meanwhile)

    def begin(self, job, seconds_ago=0):
        (run,) = self.store.queue.waiting(job)
        run.outcome, run.started_at = Outcome.RUNNING, time.time() - seconds_ago
        self.store.history.save(run)
        return run

    def end(self, run):
        run.outcome, run.duration_s = Outcome.OK, time.time() - run.started_at
        self.store.history.save(run)
        clock = self.folder / "clock"  # a file's time is coarse, and the next has to be later
        eventually(lambda: clock.touch() or clock.stat().st_ctime > run.ended_at)
        self.reload()

    def run(self, job, writes):
        run = self.begin(job)
        self.write(writes)
        self.end(run)

    def reload(self, meanwhile=lambda: None):
        self._trigger.load(self._jobs)  # it has the files looked at without a wait
        meanwhile()
        for _ in "looking", "sifting":
            self._tasks.wait(self._tasks.is_idle, PATIENCE)
            self._trigger.attend(time.time())
