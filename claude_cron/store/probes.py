"""The `probes` table: what each job's `when_changed` command has printed."""

from typing import NamedTuple
from zlib import crc32

from claude_cron.model.job import Job
from claude_cron.store.database import Queries


class ProbeOutput(NamedTuple):
    """What a `when_changed` command has printed."""

    digest: str = ""  # of all of it
    text: str = ""  # as much as a prompt gets


class Probes(Queries):
    """Each job's output at its last successful run. Another command or folder starts afresh."""

    def get(self, job: Job) -> ProbeOutput:
        query = "SELECT digest, text FROM probes WHERE job_key = ? AND source = ?"
        return ProbeOutput(*self._db.execute(query, job.key, _source(job)).fetchone() or ())

    def save(self, job: Job, output: ProbeOutput) -> None:
        self._db.execute("REPLACE INTO probes VALUES (?, ?, ?, ?)", job.key, _source(job), *output)


def _source(job: Job) -> int:
    return crc32(repr((job.when_changed, job.workdir)).encode())
