"""Clearing up after a claude-cron that was killed."""

import glob
import os
import shutil
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.redaction import Redactor
from claude_cron.notify.targets import job_on_file
from claude_cron.store import lease
from claude_cron.store.secrets import read_secrets, sensitive_values
from claude_cron.store.transcripts import Transcripts
from claude_cron.system.processes import end_marked
from claude_cron.system.reactor import Reactor


def clear_leftovers(base: Path, reactor: Reactor) -> None:
    for info in lease.abandoned(base):
        end_marked(reactor, info.owner, info.scratch)
        if info.scratch:
            shutil.rmtree(info.scratch, ignore_errors=True)
        for pattern in info.transcripts:
            for path in glob.glob(pattern):
                put_away(base, Path(path), None, _redactor(base, info.job_key))


def _redactor(base: Path, job_key: str) -> Redactor:
    values, job = sensitive_values(base, os.environ), job_on_file(base, job_key)
    for name in job.secrets if job else ():
        with suppress(UserError):
            values |= set(read_secrets(base, [name]).values())
    return Redactor(values)


def put_away(base: Path, transcript: Path, sent: Set[int] | None, redact: Redactor) -> None:
    """Take a transcript into our keeping, without its secrets, unless it has become the user's."""
    from claude_cron.claude.ownership import is_users
    from claude_cron.claude.redacted_transcript import redact_transcript

    if not is_users(transcript, sent):
        redact_transcript(transcript, redact)
        Transcripts(base).put_away(transcript)
