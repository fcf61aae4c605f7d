"""What is wrong with a job file. `validate`, `status`, `doctor` and MCP all ask here."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from claude_cron.claude.trust import Trust
from claude_cron.model.chains import broken_chains
from claude_cron.model.errors import UserError
from claude_cron.model.holidays import holiday_at
from claude_cron.model.job import Job
from claude_cron.model.policy import as_loaded
from claude_cron.model.state import JobState
from claude_cron.store.job_files import JobFile


class FileProblem(NamedTuple):
    text: str  # `file:line: what is wrong`
    is_error: bool  # the job cannot run as it is written; otherwise this is a warning
    field: str = ""


class JobChecker:
    def __init__(
        self, base: Path, files: Iterable[JobFile], states: Mapping[str, JobState]
    ) -> None:
        """`files` are all the job files. They are read only for a job that follows others."""
        self._base, self._files, self._states = base, files, states
        self._trust = Trust(os.environ)

    def problems(self, file: JobFile) -> list[FileProblem]:
        found = [FileProblem(text, is_error=True) for text in file.errors]
        found += [FileProblem(text, is_error=False) for text in file.warnings]
        if not (job := file.job):
            return found
        lines = file.reading.lines
        for field, text in self._errors(job):
            found.append(FileProblem(f"{file.path}:{lines.get(field, 1)}: {text}", True, field))
        for field, text in self._warnings(job, file.digest):
            where = f"{file.path}:{lines.get(field, 1)}"
            found.append(FileProblem(f"{where}: warning: {text}", False, field))
        return found

    def _errors(self, job: Job) -> Iterator[tuple[str, str]]:
        if job.parents and job.name in self._broken_chains:
            field = next(
                key for key in ("after", "after_any", "after_failure") if getattr(job, key)
            )
            yield field, self._broken_chains[job.name]
        try:
            holiday_at(job, time.time())
        except UserError as error:
            yield "skip_holidays", str(error)

    def _warnings(self, job: Job, digest: int) -> Iterator[tuple[str, str]]:
        if not os.path.isdir(job.workdir):
            yield "workdir", f"there is no folder {job.workdir}"
        elif doubt := self._trust.warning(job):
            yield "workdir", doubt
        if job.hook:
            from claude_cron.claude.user_hooks import unheard  # slow to import

            if warning := unheard(job, self._base):
                yield "hook", warning
        if job.at or (job.window and job.timetable):
            # Counted from when the daemon first saw it, a job that has had its time is in order.
            stored = self._states.get(job.name, JobState())
            first_seen = as_loaded(job, digest, stored, time.time()).anchor
            if not job.next_start(first_seen, first_seen):
                field = "at" if job.at else "window"
                yield field, f"with this `{field}`, no time is still to come"

    @cached_property
    def _broken_chains(self) -> dict[str, str]:
        return broken_chains({file.name: file.parents for file in self._files})
