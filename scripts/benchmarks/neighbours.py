"""How long one job's pattern, tree or folder holds up the others."""

import json
import os
import shutil
import time
from itertools import pairwise

from benchmarks import sandbox, show

GIVE_UP = 30
SLOW_PATH = r"^(/?[\w.-]+)+\.tsx?$"
CLOCK = 'perl -MTime::HiRes=time -e "print time"'


def main(_):
    for measure in nothing, pattern, matcher, glob, tree_appears, job_is_added, deletion, big_echo:
        with sandbox() as (_, user):
            beside(user, measure)


def beside(user, measure):
    """A measure prepares its job, and yields. Then it starts the trouble."""
    user.job("clock", CLOCK, schedule="* * * * * *")
    user.job("saved", CLOCK, watch="saved/*", debounce=0)
    saved = user.home.write("project/saved/a", "")
    trouble = measure(user)
    name = next(trouble)
    daemon = user.daemon()
    time.sleep(5)
    next(trouble, None)
    began, delays = time.time(), []
    while time.time() < began + 6:
        saved.write_text(str(at := time.time()))
        while not (started := starts(user, "saved", at)) and time.time() < at + GIVE_UP:
            time.sleep(0.1)
        delays.append(started[0] - at if started else GIVE_UP)
        time.sleep(0.2)  # saves that keep hitting the end of a run would meet the brake
    ticks = [began, *starts(user, "clock", began), time.time()]
    gap = max(later - earlier for earlier, later in pairwise(ticks))
    figures = f"change → script {max(delays):.2f} s, longest gap of a 1 s schedule {gap:.2f} s"
    show(name, figures, "under 1 s more", max(delays) < 1.3 and gap < 2)
    daemon.process.kill()


def starts(user, job, since):
    times = (float(run.answer) for run in user.records(job) if run.outcome == "ok")
    return sorted(each for each in times if each > since)


def grow(root, folders, files):
    for number in range(folders):
        (folder := root / str(number // 100) / str(number)).mkdir(parents=True)
        for name in range(files):
            (folder / f"{name}.ts").touch()


def nothing(user):
    yield "the slowest beside no trouble"


def pattern(user):
    user.job("slow", "true", hook={"event": "PostToolUse", "path": SLOW_PATH})
    yield "1,000 events for a slow path"
    burst(user, tool_input={"file_path": str(user.home.project / f"{'a' * 60}.css")})


def matcher(user):
    user.job("slow", "true", hook={"event": "PostToolUse", "matcher": "(a+)+b"})
    yield "1,000 events for a slow matcher"
    burst(user, tool_name="a" * 60)


def burst(user, **fields):
    payload = json.dumps({"hook_event_name": "PostToolUse", **fields})
    for number in range(1000):
        user.home.write(f".claude/cron/events/{number}.json", payload)


def glob(user):
    user.job("slow", "true", watch="*a" * 12 + "b")
    yield "a glob of twelve stars"
    user.home.write(f"project/{'a' * 200}", "")


def tree_appears(user):
    grow(user.home.path / "staged", 10_000, 10)
    user.job("slow", "true", watch="tree/**/*.ts")
    yield "a root of 100,000 files appears"
    os.rename(user.home.path / "staged", user.home.project / "tree")


def job_is_added(user):
    grow(user.home.project / "tree", 10_000, 10)
    yield "a job on 100,000 files is added"
    user.job("slow", "true", watch="tree/**/*.ts")


def deletion(user):
    grow(user.home.project / "tree", 10_000, 1)
    user.job("slow", "true", watch="tree/**/*.ts")
    yield "10,000 watched folders are deleted"
    shutil.rmtree(user.home.project / "tree")


def big_echo(user):
    (user.home.project / "tree").mkdir()
    user.job("slow", "cd tree; seq 2000 | xargs truncate -s 4M; sleep 0.5", watch="tree")
    yield "a job writes 8 GB that it watches"
    (user.home.project / "tree/start").touch()
