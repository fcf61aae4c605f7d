"""The `plan_usage` table."""

from claude_cron.model.limits import PlanUsage
from claude_cron.store.database import Queries


class PlanUsageTable(Queries):
    """The latest reading of each of the plan's windows."""

    def get(self) -> PlanUsage:
        rows = self._db.execute("SELECT name, used, resets_at FROM plan_usage")
        return {name: (used, resets_at) for name, used, resets_at in rows}

    def save(self, usage: PlanUsage) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM plan_usage")
            for name, reading in usage.items():
                self._db.execute("INSERT INTO plan_usage VALUES (?, ?, ?)", name, *reading)
