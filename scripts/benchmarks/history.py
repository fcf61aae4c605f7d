"""`status`, `history` and `report` on a long history, and on one ten times as long."""

import random
import subprocess
import time
from contextlib import closing
from statistics import median

from benchmarks import sandbox, show
from claude_cron.core.outcome import Outcome
from claude_cron.core.record import Run, ToolCall, Usage
from claude_cron.store.agenda import Agenda
from claude_cron.store.history import History
from tests.rig.home import CLAUDE_CRON

MONTH = 30 * 86400
SIZES = (1_000, 100_000), (10_000, 1_000_000)
TOOLS = "Read", "Bash"
COMMANDS = "--version", "status", "history", "report", "report --json", "report --html page.html"


def main(repeat):
    for jobs, runs in SIZES:
        with sandbox() as (_, user):
            fill(user, jobs, runs)
            print(f"  {jobs:,} jobs, and {runs:,} runs in 30 days; a report covers 12 hours")
            for command in COMMANDS:
                seconds = median(timed(user.home, command) for _ in range(repeat))
                target = "under 0.5 s" if (command, jobs) == ("status", 1_000) else ""
                show(command, f"{seconds:.2f} s", target, seconds < 0.5)


def fill(user, jobs, runs):
    for job in range(jobs):
        user.job(f"job-{job}", "go", type="claude", schedule=f"{job % 60} {job % 24} * * *")
    chance, start = random.Random(0), time.time() - MONTH
    history = History(user.home.config / "cron")
    with closing(history.db), Agenda(history).transaction():
        for number in range(runs):
            at, failed = start + number * MONTH / runs, chance.random() < 0.05
            run = Run(job=f"job-{number % jobs}", trigger="schedule", started_at=at, duration_s=40)
            run.outcome = Outcome.FAILED if failed else Outcome.OK
            run.reason = "`verify` failed (exit status 1)" if failed else "finished"
            run.summary, run.answer = "Nothing new.", "Nothing new. " * 20
            run.usage, run.cost_usd = Usage(chance.randrange(900), 400, 18_000), 0.03
            run.tools = [
                ToolCall(name, "x", at, chance.random(), "ok") for name in ("Read", "Bash")
            ]
            history.save(run)


def timed(home, command):
    began = time.perf_counter()
    words = [CLAUDE_CRON, *command.split()]
    subprocess.run(words, env=home.env, cwd=home.project, capture_output=True, check=True)
    return time.perf_counter() - began
