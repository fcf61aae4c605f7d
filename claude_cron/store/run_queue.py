"""The runs that wait. They are rows of the history whose outcome is `queued`.

A due time becomes a queued run in the same transaction that marks it as seen, and a worker claims
a queued run in one statement. So a crash at any point neither loses a run nor doubles it.
"""

from claude_cron.model.job import LOOP_PREFIX
from claude_cron.model.outcome import RETRYABLE, TROUBLED_SKIPS, Cause, Outcome
from claude_cron.model.run import Run
from claude_cron.store.database import Database, Queries
from claude_cron.store.deliveries import Deliveries
from claude_cron.store.history import History, RunFilter


class RunQueue(Queries):
    def __init__(self, db: Database, history: History, deliveries: Deliveries) -> None:
        super().__init__(db)
        self._history, self._deliveries = history, deliveries

    def waiting(self, key: str | None = None) -> list[Run]:
        """The longest-waiting first. Until a run starts, `started_at` is when it may."""
        which, values = RunFilter(key=key).condition()
        clauses = f"""INDEXED BY runs_queued WHERE outcome = 'queued' AND {which}
                      ORDER BY started_at, id"""
        return list(self._history.select(clauses, *values))

    def job_files_waiting(self) -> list[str]:
        """The names of the job files that have a run waiting."""
        query = f"""SELECT DISTINCT job_key FROM runs INDEXED BY runs_queued
                    WHERE outcome = 'queued' AND job_key NOT GLOB '{LOOP_PREFIX}*'"""
        return self._db.column(query)

    def add(self, run: Run) -> None:
        run.outcome = Outcome.QUEUED
        self._history.save(run)

    def note_wait(self, run: Run, cause: Cause | None, reason: str) -> None:
        """Say why a queued run waits."""
        if (cause, reason) != (run.cause, run.reason):
            statement = "UPDATE runs SET cause = ?, reason = ? WHERE id = ? AND outcome = 'queued'"
            self._db.execute(statement, cause, reason, run.id)

    def claim(self, run_id: int, owner: str) -> Run | None:
        """The run, unless it has been taken or dropped already."""
        statement = """UPDATE runs SET outcome = 'running', cause = NULL, reason = '', owner = ?
                       WHERE id = ? AND outcome = 'queued'"""
        is_taken = self._db.execute(statement, owner, run_id).rowcount
        return self._history.get(run_id) if is_taken else None

    def drop(self, run: Run, cause: Cause, reason: str) -> None:
        """Record that a queued run will not happen, unless a worker has just taken it."""
        with self._db.transaction():
            if taken := self.claim(run.id or 0, ""):
                self.skip(taken, cause, reason)

    def drop_all(self, key: str, cause: Cause, reason: str) -> None:
        for run in self.waiting(key):
            self.drop(run, cause, reason)

    def skip(self, run: Run, cause: Cause, reason: str) -> Run:
        """Record that a run did not start. Returns the record, which skips in a row share."""
        run.outcome, run.cause, run.reason = cause.outcome, cause, reason
        run.started_at = run.due_at or run.started_at
        with self._db.transaction():
            self.give_up_retrying(run)
            is_news = True
            if record := self._same_skip_before(run):
                self._history.delete(run)
                hours_before = record.duration_s // 3600
                record.repeats += run.repeats
                record.reason = reason
                record.duration_s = max(run.started_at - record.started_at, 0)
                # Telling starts a process, so a reminder is considered only once an hour.
                is_news = record.duration_s // 3600 != hours_before
            record = record or run
            self._history.save(record)
            if record.outcome is Outcome.MISSED or (cause in TROUBLED_SKIPS and is_news):
                self._deliveries.expect(record.id or 0, None)
        return record

    def give_up_retrying(self, run: Run) -> None:
        """If this run was to be a retry, the failure before it was the last try, and is news."""
        if run.attempt > 1:
            for failed in self._history.newest_first(RunFilter(key=run.job_key), RETRYABLE, 1):
                self._deliveries.expect(failed.id or 0, None)

    def _same_skip_before(self, run: Run) -> Run | None:
        # Whoever has had a run queued holds its id, so its record has to stay.
        if run.outcome is not Outcome.SKIPPED or (run.id and run.trigger.is_asked_for):
            return None
        clauses = """WHERE job_key = ? AND id IS NOT ? AND outcome != 'queued'
                     ORDER BY id DESC LIMIT 1"""
        last = next(self._history.select(clauses, run.job_key, run.id), None)
        return last if last and (last.cause, last.trigger) == (run.cause, run.trigger) else None
