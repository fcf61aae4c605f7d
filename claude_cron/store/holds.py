"""A usage limit or a lapsed sign-in that one run has met, kept so that others wait."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from claude_cron.model.job import Job
from claude_cron.system.files import write_atomically


class Hold(NamedTuple):
    until: float
    reason: str
    cause: str  # the outcome that brought it about: limited or auth
    account: str = ""  # unless it is the one that Claude Code is signed in to
    model: str = ""  # such as opus, if the limit is only that family's
    met_by: Sequence[str] = ()  # the jobs that have met it, if it is not for all, by `job_key`
    credits: bool = False  # the API would answer, and usage credits would pay

    def applies_to(self, job: Job) -> bool:
        """Which model a job gets without naming one, only a run can tell. So it has one try."""
        if self.credits and job.use_credits:
            return False
        if job_key(job) in self.met_by:
            return True
        if self.model:
            return job.shares_account and self.model in (job.model or "").lower()
        return job.shares_account and not self.met_by


def job_key(job: Job) -> str:
    """It changes when the job is given another model, which frees it."""
    return f"{job.name} {crc32(repr((job.model, job.claude_args)).encode()):x}"


class Holds:
    """The holds of one account: a file for the whole of it, and one for each limited model."""

    PATTERN = "hold-*.json"

    def __init__(self, base: Path, account: str = "") -> None:
        self._base, self._account = base, account
        self._stem = f"hold-{crc32(os.fsencode(account)):x}"

    def current(self, job: Job) -> Hold | None:
        return longest_for(job, self.in_force())

    def in_force(self) -> list[Hold]:
        paths = self._path(""), *self._base.glob(self._path("*").name)
        return [hold for path in paths if (hold := _in_force(path))]

    def set(self, hold: Hold, job: Job) -> None:
        """A job with an account of its own gets a file of its own, which holds no other."""
        part = hold.model if job.shares_account else f"job{crc32(os.fsencode(job.name)):x}"
        path = self._path(part)
        if part:
            earlier = _in_force(path)
            others = earlier.met_by if earlier else ()
            hold = hold._replace(met_by=sorted({job_key(job), *others}))
        write_atomically(path, json.dumps(hold._replace(account=self._account)._asdict()).encode())

    def lift(self, older_than: float, model: str) -> None:
        """A run on that model has got through.

        That says nothing of a limit that was met since it began.
        """
        limited = [hold.model for hold in self.in_force() if hold.model and hold.model in model]
        for path in map(self._path, {"", *limited}):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < older_than:
                    path.unlink()

    def _path(self, part: str) -> Path:
        return self._base / (f"{self._stem}-{part}.json" if part else f"{self._stem}.json")


def longest_for(job: Job, holds: Iterable[Hold]) -> Hold | None:
    return max((hold for hold in holds if hold.applies_to(job)), default=None)


def longest_hold(base: Path) -> Hold | None:
    """Of any account."""
    return max(filter(None, map(_in_force, base.glob(Holds.PATTERN))), default=None)


def _in_force(path: Path) -> Hold | None:
    with suppress(OSError, ValueError, TypeError):
        hold = Hold(**json.loads(path.read_bytes()))
        return hold if hold.until > time.time() else None
    return None
