"""The daemon and the commands around it, at the stated sizes and at ten times those."""

import sys
import time
from statistics import median

import psutil

from benchmarks import at_rest, sandbox, seconds, show
from tests.rig.home import CLAUDE_CRON

EMPTY_CLICK = "import click\nclick.group()(lambda: None)(['--help'])"


def help_time(repeat):
    with sandbox() as (_, user):
        pairs = [
            (
                seconds(user.home, sys.executable, "-c", EMPTY_CLICK),
                seconds(user.home, CLAUDE_CRON, "--help"),
            )
            for _ in range(3 * repeat)
        ]
    floor, ours = map(median, zip(*pairs, strict=True))
    figures = f"empty click program {floor:.3f} s, ours {ours:.3f} s"
    show("--help", figures, f"{ours / floor:.2f} ×, at most 1.3", ours <= 1.3 * floor)


def fill(user, jobs):
    month = (time.localtime().tm_mon + 5) % 12 + 1
    for n in range(jobs):
        user.job(f"job-{n}", "true", schedule=f"{n % 60} {n // 60 % 24} {n % 28 + 1} {month} *")


def at_size(jobs, repeat, is_target):
    def check(measure, figures, target, met):
        show(f"{jobs:,} jobs: {measure}", figures, target * is_target, met)

    with sandbox() as (_, user):
        fill(user, jobs)
        daemon = user.daemon()
        time.sleep(2)
        threads = [psutil.Process(each.id) for each in psutil.Process(daemon.process.pid).threads()]
        before = sum(thread.num_ctx_switches().voluntary for thread in threads)
        megabytes, cpu, _ = at_rest(daemon.process.pid, 60)
        wakes = sum(thread.num_ctx_switches().voluntary for thread in threads) - before
        figures = f"{megabytes:.1f} MB, {cpu:.3f}% CPU, {wakes} wake-ups a minute"
        check("idle daemon", figures, "under 35 MB, at most 2", megabytes < 35 and wakes <= 2)

        clock = 'perl -MTime::HiRes=time -e "print time"'
        user.job("clock", clock, schedule="* * * * * *", max_runs=repeat)
        daemon.expect(lambda: "`max_runs` is reached" in daemon.err)
        ran = [run for run in user.records("clock") if run.outcome == "ok"]
        delay = median(float(run.answer) - run.due_at for run in ran)
        check("due → shell job started", f"{delay:.3f} s", "under 0.15 s", delay < 0.15)


def flood():
    with sandbox() as (_, user):
        script = "yes a line of a build log | head -c 50000000"
        user.job("flood", script)
        floor = seconds(user.home, "sh", "-c", f"{script} | cat")
        ours = seconds(user.home, CLAUDE_CRON, "exec", "flood")
    show("exec, 50 MB of shell output", f"through cat {floor:.3f} s, ours {ours:.3f} s")


def main(repeat):
    help_time(repeat)
    flood()
    at_size(1_000, repeat, is_target=True)
    at_size(10_000, repeat, is_target=False)
