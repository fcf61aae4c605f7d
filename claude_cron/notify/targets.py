"""Which targets a job has, and whether they can work."""

import os
import re
from contextlib import suppress
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.job import LOOP_PREFIX, Job
from claude_cron.model.run import Run
from claude_cron.model.target import Target, TargetKind
from claude_cron.model.variables import fill, of_run
from claude_cron.store.config import read_config
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.store.history import RunFilter
from claude_cron.store.secrets import read_secrets
from claude_cron.store.store import Store

_SECRET = re.compile(r"\$\{(\w+)\}")


def defaults(base: Path) -> tuple[Target, ...]:
    """The targets in config.yaml, for the jobs that name none."""
    return tuple(
        target for target in read_config(base).notify if target.kind is not TargetKind.DEFAULTS
    )


def job_on_file(base: Path, key: str) -> Job | None:
    """The job with this key, unless it is a loop or its file is broken or gone."""
    if not key or key.startswith(LOOP_PREFIX):
        return None
    from claude_cron.store.job_files import JobFiles  # slow to import

    file = JobFiles(base).read(key)
    return file.job if file else None


def of_job(job: Job, base: Path) -> list[Target]:
    heartbeat = [Target(TargetKind.HEARTBEAT, job.heartbeat)] if job.heartbeat else []
    own = [target for target in job.notify or () if target.kind is not TargetKind.DEFAULTS]
    wants_defaults = job.notify is None or len(own) < len(job.notify)
    return [*dict.fromkeys([*own, *(defaults(base) if wants_defaults else ())]), *heartbeat]


def file_for(run: Run, target: Target, job: Job | None) -> Path:
    name = fill(target.address, of_run(run, job))
    return Path(run.workdir or Path.home(), os.path.expanduser(name))


def files_written(job: Job, store: Store) -> set[str]:
    return set(map(os.path.realpath, recent_files(job, store)))


def recent_files(job: Job, store: Store) -> set[str]:
    """The paths that the job's `file` targets have had for its last runs."""
    with suppress(UserError, *STORAGE_ERRORS):
        files = [each for each in of_job(job, store.base) if each.kind is TargetKind.FILE]
        runs = list(store.history.latest(5, RunFilter(key=job.key))) if files else []
        return {str(file_for(run, file, job)) for run in runs for file in files}
    return set()


def with_secrets(target: Target, base: Path) -> tuple[Target, dict[str, str]]:
    """The target with each ${NAME} in its URL and headers filled in, and those secrets."""
    if target.kind in (TargetKind.RUN, TargetKind.FILE):
        return target, {}
    texts = target.address, *(value for _, value in target.headers)
    secrets = read_secrets(base, _SECRET.findall("\n".join(texts)))
    address, *values = (_SECRET.sub(lambda match: secrets[match[1]], text) for text in texts)
    headers = tuple(zip((name for name, _ in target.headers), values, strict=True))
    return target._replace(address=address, headers=headers), secrets


def check(job: Job, base: Path) -> list[str]:
    """What is wrong with the job's targets. Nothing is sent."""
    try:
        targets = [with_secrets(target, base)[0] for target in of_job(job, base)]
    except UserError as error:
        return [str(error)]
    problems = []
    for target in targets:
        is_http = re.match(r"https?://[^/]", target.address)
        if target.kind is TargetKind.URL and not is_http:
            import apprise

            apprise.logger.disabled = True
            if not apprise.Apprise().add(target.address):
                problems.append(f"Apprise does not understand the {target.label} URL; check it")
        elif target.kind in (TargetKind.WEBHOOK, TargetKind.HEARTBEAT) and not is_http:
            problems.append(f"the {target.kind} URL has to start with https:// or http://")
    return problems
