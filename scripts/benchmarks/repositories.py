"""What our git work adds to a run, and the morning's commands, in two sizes of repository."""

import time
from statistics import median

from benchmarks import sandbox, seconds, show
from tests.rig.home import CLAUDE_CRON

SIZES = 100, 100_000  # files
CHANGE = "date +%N >file-$EXECUTION_ID"
# By name: the job's fields, and its script.
JOBS = {
    "outside": ({}, CHANGE),
    "looked at": ({}, CHANGE),
    "kept": ({"worktree": True}, CHANGE),
    "set aside": ({"worktree": True}, f"{CHANGE}; false"),
}


def fill(home, files):
    for number in range(files):
        folder = home.project / f"package-{number // 1000}/module-{number // 25}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file-{number}.txt").write_text(f"{number}\n")
    home.write(".config/git/config", "[gc]\nauto = 0\n")
    home.make_repository()
    home.shell("git gc -q")


def at_size(files, repeat):
    with sandbox() as (_, user):
        home = user.home
        fill(home, files)
        (outside := home.path / "outside").mkdir()

        def execute(name):
            fields, script = JOBS[name]
            job = "j" if fields else name
            workdir = outside if name == "outside" else home.project
            user.job(job, script, verify="true", workdir=str(workdir), **fields)
            return seconds(home, CLAUDE_CRON, "exec", job, check=name != "set aside")

        show(f"{files:,} files: the first run", f"{execute('kept'):.2f} s, making the worktree")
        time.sleep(1.1)  # git reads a file again until its index is newer by a second
        home.shell("git status >/dev/null; git -C .claude/worktrees/j status >/dev/null")
        times = {name: [] for name in ("git status", *JOBS)}
        for _ in range(repeat):
            times["git status"].append(seconds(home, "git", "status"))
            for name in JOBS:
                times[name].append(execute(name))
        status, floor = median(times.pop("git status")), median(times.pop("outside"))
        show("  git status", f"{status:.3f} s")
        for name, samples in times.items():
            added = median(samples) - floor
            target = ("under 0.1 s", added < 0.1)
            if files > 1000:
                target = f"{added / status:.1f} × git status, at most 3", added <= 3 * status
            show(f"  added to a run that is {name}", f"{added:.3f} s", *target)
        for command in "review j", "diff 1", "report --html ../page.html", "reject 1", "accept j":
            show(f"  {command}", f"{seconds(home, CLAUDE_CRON, *command.split()):.2f} s")


def main(repeat):
    for files in SIZES:
        at_size(files, repeat)
