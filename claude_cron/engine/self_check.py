"""A process in which the daemon tries its jobs' folders and sign-in. Its arguments are BASE JOB…

A service can be denied what a terminal is allowed: on macOS a folder such as ~/Documents hangs on
a privacy prompt, and the Keychain may be shut. Only a child of the daemon can find that out.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from claude_cron.claude import health, program
from claude_cron.claude.trust import Trust
from claude_cron.model.errors import UserError
from claude_cron.model.globs import Globs
from claude_cron.model.job import Job
from claude_cron.model.options import JobType
from claude_cron.store.job_files import JobFiles
from claude_cron.store.secrets import read_secrets
from claude_cron.store.self_checks import Obstacle
from claude_cron.system.command import Shell
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.reactor import Reactor, Stop

FOLDER_TIMEOUT = 5


def obstacles(base: Path, jobs: Collection[Job]) -> Iterator[Obstacle]:
    shut = _shut_folders({folder for job in jobs for folder in _folders(job)})
    for job in jobs:
        yield from (Obstacle(job.name, shut[f]) for f in _folders(job) if f in shut)
    usable = [job for job in jobs if job.workdir not in shut and os.path.isdir(job.workdir)]
    trust, reactor = Trust(os.environ), Reactor()
    for job in usable:
        if warning := trust.warning(job):
            yield Obstacle(job.name, warning)
    answers: dict[tuple[object, ...], str] = {}  # jobs that are alike share one
    for job in (job for job in usable if job.type is JobType.CLAUDE):
        key = job.claude, job.workdir, job.secrets, *job.env.items()
        if key not in answers:
            answers[key] = _sign_in_problem(base, job, reactor)
        if answers[key]:
            yield Obstacle(job.name, answers[key])


def _folders(job: Job) -> list[str]:
    """Its workdir, and where its watched files are."""
    roots = [glob.root for glob in Globs(job.watch, job.workdir).wanted]
    return list(dict.fromkeys([job.workdir, *roots]))


def _shut_folders(folders: Collection[str]) -> dict[str, str]:
    """Those that exist and cannot be read, each with the reason. A thread may hang for good."""
    advice = SYSTEM.folder_advice
    shut = {each: f"the daemon gets no answer from {each}; {advice}" for each in folders}

    def look_into(folder: str) -> None:
        try:
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
                next(entries, None)
            del shut[folder]
        except OSError as error:
            shut[folder] = f"the daemon cannot read {folder} ({error.strerror}); {advice}"

    threads = [threading.Thread(target=look_into, args=[each], daemon=True) for each in folders]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + FOLDER_TIMEOUT
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return dict(shut)


def _sign_in_problem(base: Path, job: Job, reactor: Reactor) -> str:
    try:
        env = {**os.environ, **job.env, **read_secrets(base, job.secrets)}
        shell = Shell(reactor, job.workdir, program.environment(env))
        health.other_payer(program.find_claude(job.claude, env), shell)
    except UserError as error:
        return f"for the daemon, {error}"
    return ""


def main(base: Path, names: list[str]) -> None:
    files = filter(None, map(JobFiles(base).read, names))
    with suppress(Stop):
        for obstacle in obstacles(base, [file.job for file in files if file.job]):
            print(json.dumps(obstacle), flush=True)
        print(json.dumps(None), flush=True)  # the end, which a crash or a timeout leaves out


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
