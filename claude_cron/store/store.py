"""Everything that is kept in one base directory, behind one object."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from claude_cron.store.alerts import Alerts
from claude_cron.store.conversations import Conversations
from claude_cron.store.database import Database
from claude_cron.store.deliveries import Deliveries
from claude_cron.store.history import History
from claude_cron.store.job_states import Endings, JobStates
from claude_cron.store.loops import Loops
from claude_cron.store.plan_usage import PlanUsageTable
from claude_cron.store.probes import Probes
from claude_cron.store.run_log import RunLog
from claude_cron.store.run_queue import RunQueue
from claude_cron.store.tasks import Tasks
from claude_cron.store.triggers import ChainProgress, TriggerMarks
from claude_cron.store.workplaces import Workplaces

if TYPE_CHECKING:
    from claude_cron.store.work import WorkTable

# The tables whose rows mean nothing once their job is gone. Its runs and endings stay.
_TABLES_OF_A_JOB = (
    *("jobs", "probes", "conversations", "alerts", "job_targets"),
    *("chain_progress", "trigger_marks", "task_links"),
)


class Store:
    def __init__(self, base: Path) -> None:
        self.base, self.db = base, (db := Database(base))
        self.transaction = db.transaction
        self.history, self.log = History(db), RunLog(db)
        self.deliveries, self.alerts = Deliveries(db), Alerts(db)
        self.queue = RunQueue(db, self.history, self.deliveries)
        self.states, self.endings, self.loops = JobStates(db), Endings(db), Loops(db)
        self.probes, self.conversations = Probes(db), Conversations(db)
        self.plan_usage = PlanUsageTable(db)
        self.chains, self.trigger_marks = ChainProgress(db), TriggerMarks(db)
        self.tasks, self.workplaces = Tasks(db), Workplaces(db)

    @cached_property
    def work(self) -> WorkTable:
        from claude_cron.store.work import WorkTable  # slow to import, and seldom needed

        return WorkTable(self.db)

    def forget(self, key: str) -> None:
        """Clear the state of a job that has been removed."""
        with self.transaction():
            for table in _TABLES_OF_A_JOB:
                self.db.execute(f"DELETE FROM {table} WHERE job_key = ?", key)
            self.deliveries.forget_given_up(key, but=[])

    def prune(self, before: float) -> None:
        """Delete the runs, endings and ended loops from before that moment."""
        self.history.prune(before)
        self.endings.prune(before)
        self.workplaces.prune(before)
        for key in self.loops.prune():
            self.forget(key)
