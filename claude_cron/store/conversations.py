"""The `conversations` table."""

import json

from claude_cron.model.conversation import SavedConversation
from claude_cron.model.job import Job
from claude_cron.store.database import Queries


class Conversations(Queries):
    """The conversation of each `compact` job, for the next process that serves it."""

    def get(self, job: Job) -> SavedConversation | None:
        query = "SELECT saved FROM conversations WHERE job_key = ? AND workdir = ?"
        stored = self._db.value(query, job.key, job.workdir)
        return SavedConversation(**json.loads(stored)) if stored else None

    def save(self, job: Job, saved: SavedConversation | None) -> None:
        if saved:
            # A worker can outlast its job, and then has to leave nothing for a namesake.
            statement = (
                "REPLACE INTO conversations SELECT job_key, ?, ? FROM jobs WHERE job_key = ?"
            )
            self._db.execute(statement, job.workdir, saved._asdict(), job.key)
        else:
            self._db.execute("DELETE FROM conversations WHERE job_key = ?", job.key)
