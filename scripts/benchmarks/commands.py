"""Each command that calls no model, with little and with much to go through."""

import random
import time
from contextlib import closing
from statistics import median

from benchmarks import sandbox, seconds, show
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run, ToolCall, Usage
from claude_cron.store.store import Store
from tests.desktop.rig import Machine
from tests.mcp.test_import_claudecron import database
from tests.rig.home import CLAUDE_CRON

MONTH = 30 * 86400
SIZES = (1, 0), (1_000, 100_000), (10_000, 1_000_000)
# In an order in which they can be repeated. {n} counts the rounds.
JOB_COMMANDS = (
    "status",
    "validate",
    "doctor",
    "next job-0",
    "new more-{n} --type shell --every 1h true",
    "exec more-{n}",
    "pause more-{n}",
    "unpause more-{n}",
    "stop more-{n}",
    "rm more-{n}",
    "history",
    "history --job job-0",
    "logs",
    "report",
    "report --json",
    "report --html page.html",
)
OTHER_SCHEDULERS = (
    "desktop list",
    "desktop check",
    "desktop set task-0 --model model-{n}",
    "desktop status",
    "desktop apply",
    "desktop history",
    "desktop rollback task-0",
    "import desktop --base-dir desktop-{n}",
    "import claudecron tasks.db --base-dir claudecron-{n}",
)


def main(repeat):
    show("jobs and tasks", "".join(f"{jobs:>11,}" for jobs, _ in SIZES))
    show("runs in 30 days", "".join(f"{runs:>11,}" for _, runs in SIZES))
    columns = [
        at_size(jobs, runs, min(repeat, 3) if jobs > 1000 else repeat) for jobs, runs in SIZES
    ]
    for command in columns[0]:
        figures = "".join(f"{column[command]:9.2f} s" for column in columns)
        target = "under 0.5 s for 1,000" * (command == "status")
        show(command.replace("-{n}", "")[:42], figures, target, columns[1][command] < 0.5)


def at_size(jobs, runs, repeat):
    times = {command: [] for command in JOB_COMMANDS + OTHER_SCHEDULERS}
    with sandbox() as (_, user):
        fill(user, jobs, runs)
        fill_others(user.home, jobs)
        for n in range(repeat):
            for command, samples in times.items():
                words = command.format(n=n).split()
                finds_fault = command in ("doctor", "desktop check")
                samples.append(seconds(user.home, CLAUDE_CRON, *words, check=not finds_fault))
    return {command: median(samples) for command, samples in times.items()}


def fill_others(home, tasks):
    machine = Machine(home.path, home.path / ".config/Claude")
    machine.add_registry("cowork", *(machine.task(f"task-{n}", n % 60) for n in range(tasks)))
    with database(home.project / "tasks.db", [{"name": f"task-{n}"} for n in range(tasks)]):
        pass


def fill(user, jobs, runs):
    for job in range(jobs):
        user.job(f"job-{job}", "go", type="claude", schedule=f"{job % 60} {job % 24} * * *")
    chance, start = random.Random(0), time.time() - MONTH
    history = (store := Store(user.home.config / "cron")).history
    with closing(store.db), store.transaction():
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
