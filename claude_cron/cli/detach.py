"""`--detach`: a loop in the background, which outlives its terminal."""

import json
import os
import shlex
import sys
from functools import partial
from pathlib import Path

from claude_cron.cli.common import say
from claude_cron.cli.foreground import run_loop
from claude_cron.model.errors import UserError
from claude_cron.model.loop import LoopSpec
from claude_cron.store.base import ALL_PAUSED
from claude_cron.system.reactor import Stop
from claude_cron.views.display import Output
from claude_cron.views.doctor import Checkup, Level


def run_detached(spec: LoopSpec, base: Path, output: Output, stay_awake: bool) -> int:
    """Returns in two processes: in this one when the loop has started, and in the loop's own."""
    job = spec.job()
    try:  # nobody will be there to see the first run fail
        failures = [each for each in Checkup(base).examine(job) if each.level is Level.FAILED]
    except Stop:
        return 130
    if failures:
        raise UserError(f"the loop would not run: {failures[0].text}")

    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.close(reader)
        os.setsid()
        return run_loop(spec, base, output, stay_awake, on_ready=partial(_leave_terminal, writer))
    os.close(writer)
    if not os.read(reader, 1):  # it has ended, and has said why
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if (base / ALL_PAUSED).exists():
        say("It is paused with all the others; `claude-cron unpause --all` resumes them.", err=True)
    if output.as_json:
        say(json.dumps({"name": job.name, "pid": pid, "workdir": job.workdir}))
    else:
        name = shlex.quote(job.name)
        say(f"Started {job.name} as process {pid}.")
        say(f"`claude-cron attach {name}` shows it, and `claude-cron stop {name}` ends it.")
    return 0


def _leave_terminal(ready: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in sys.stdin, sys.stdout, sys.stderr:
        os.dup2(nowhere, stream.fileno())
    os.close(nowhere)
    os.write(ready, b".")
    os.close(ready)
