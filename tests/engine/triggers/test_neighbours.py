"""One job's pattern, tree or folder is stuck, and the others run all the same."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from itertools import count
from unittest.mock import Mock

import psutil
import pytest

from claude_cron.engine.triggers.hooks import HookTrigger
from claude_cron.model.hook_filter import HookFilter
from claude_cron.model.job import Job
from claude_cron.model.limits import Hold
from claude_cron.model.outcome import Cause
from claude_cron.store.holds import Holds
from claude_cron.store.inbox import Inbox
from claude_cron.store.store import Store
from claude_cron.system.folder_tasks import FolderTasks
from claude_cron.system.time_limit import cpu_limit
from tests.rig.user import PATIENCE

SLOW_PATH = r"^(/?[\w.-]+)+\.tsx?$"
# While ~/hang exists, the daemon's calls hang on any path that the expression in it is found in.
# Unlike a mount, that works without root, and for any one path.
HANGING = """
import io, os, re, sys, time

def hanging(call, read=io.open):
    def hangs(path):
        try:
            with read(os.environ["HOME"] + "/hang") as file:
                return re.search(file.read(), str(path))
        except FileNotFoundError:
            return False

    def patched(path=".", *args, **options):
        while hangs(path):
            read(os.environ["HOME"] + "/hung", "w").close()
            time.sleep(0.1)
        return call(path, *args, **options)

    return patched

if "start" in sys.orig_argv:
    calls = {os: "stat lstat scandir listdir", os.path: "isdir lexists", io: "open"}
    for module, names in calls.items():
        for name in names.split():
            setattr(module, name, hanging(getattr(module, name)))
"""
# Mounts a FUSE file system that takes requests and never answers, and runs a command beside it.
DEAD_MOUNT = """
import ctypes, os, struct, sys

device = os.open("/dev/fuse", os.O_RDWR)
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % device
assert not ctypes.CDLL(None).mount(b"dead", sys.argv[1].encode(), b"fuse", 0, options)
request = struct.unpack_from("IIQ", os.read(device, 1 << 20))[2]
os.write(device, struct.pack("IiQII56x", 80, 0, request, 7, 31))
if not sys.argv[2:]:
    sys.exit()
if os.fork():
    os.execv(sys.argv[2], sys.argv[2:])
while True:
    os.read(device, 1 << 20)
"""
_numbers = count(1)


@pytest.fixture
def hang(home):
    home.env["PYTHONPATH"] = str(home.write("patch/sitecustomize.py", HANGING).parent)
    return lambda pattern: home.write("draft", pattern).rename(home.path / "hang")


def edit(base, path):
    """Leave the event that our hook does when Claude Code has edited the file."""
    payload = {"hook_event_name": "PostToolUse", "tool_input": {"file_path": str(path)}}
    (draft := Inbox(base).folder / "draft").write_text(json.dumps(payload))
    draft.rename(draft.with_name(f"{next(_numbers)}.json"))


def add_neighbours(cron):
    cron.job("timed", "true", every="1s")
    cron.job("saved", "true", watch="saved/*", debounce=0)
    cron.job("edited", "true", hook={"event": "PostToolUse", "path": r"fine\.ts$"})


def expect_neighbours(cron, daemon):
    before = {name: cron.outcomes(name).count("ok") for name in ("timed", "saved", "edited")}
    edit(cron.home.config / "cron", cron.home.write("project/saved/fine.ts", ""))
    daemon.expect(lambda: all(cron.outcomes(name).count("ok") > n for name, n in before.items()))


def skips(cron, job):
    return [run for run in cron.records(job) if run.outcome == "skipped"]


def test_a_slow_pattern_is_given_up_on_and_told(cron, home, web):
    add_neighbours(cron)
    hook, notify = (
        {"event": "PostToolUse", "path": SLOW_PATH},
        {"webhook": web.url, "on": "failure"},
    )
    cron.job("slow", 'echo "$FILE_PATH"', hook=hook, notify=notify)
    daemon = cron.daemon()
    for _ in range(150):
        edit(home.config / "cron", home.project / f"{'a' * 60}.css")
    daemon.expect(lambda: [run.repeats for run in skips(cron, "slow")] == [150])
    (told,) = daemon.expect(lambda: web.posts)
    assert told.json["cause"] == "slow_pattern"
    assert SLOW_PATH in told.json["reason"]
    assert daemon.err.count("was given up on") == 1
    expect_neighbours(cron, daemon)
    daemon.expect(lambda: "ok" in cron.outcomes("slow"))  # where it ends, the pattern still works
    assert daemon.stop().status == 0


def test_a_job_does_not_wait_for_the_events_of_one_with_a_slow_pattern(tmp_path):
    store, slow = Store(tmp_path), HookFilter("PreToolUse", matcher="(a+)+b")
    trigger = HookTrigger(store, Mock(), FolderTasks(Mock(), Mock()), print)
    hooks = {"slow": slow, "quick": HookFilter("Stop")}
    trigger.load({name: Job(name=name, prompt="", hook=hook) for name, hook in hooks.items()})
    for number in range(90):
        payload = {"hook_event_name": "PreToolUse", "tool_name": "a" * 60}
        (tmp_path / f"events/{number}.json").write_text(json.dumps(payload))
    trigger.attend(time.time())
    (tmp_path / "events/1.json").write_text(json.dumps({"hook_event_name": "Stop"}))
    while not store.queue.waiting("quick"):
        assert trigger.attend(time.time()) < math.inf
    (record,) = store.history.latest(9)
    assert record.cause is Cause.SLOW_PATTERN
    assert record.repeats < 90


@pytest.mark.parametrize("pattern", [SLOW_PATH, "(a|aa)*b", ".*.*.*x", r"(?=(a+)+\1b)"])
def test_any_search_can_be_ended(pattern):
    with pytest.raises(TimeoutError), cpu_limit(0.01):
        re.search(pattern, "a" * 20_000)


def test_time_in_which_others_had_the_processor_does_not_count():
    with cpu_limit(0.05):
        was_set = threading.Event().wait(0.2)
    assert not was_set


def test_a_folder_that_hangs_from_the_start(cron, home, hang):
    add_neighbours(cron)
    dead = home.write("dead/src/a.ts", "").parent.parent
    cron.job("watches", 'echo "$FILE_PATHS"', watch="src/**", workdir=str(dead))
    cron.job("hooked", "true", hook="PostToolUse", workdir=str(dead))
    hang(r"/dead\b")
    daemon = cron.daemon()
    edit(home.config / "cron", dead / "src/a.ts")
    expect_neighbours(cron, daemon)
    for job in "watches", "hooked":
        skip = daemon.expect(lambda: skips(cron, job))[0]  # noqa: B023
        assert skip.cause is Cause.SLOW_FOLDER
        assert skip.reason.startswith(f"{dead} has not answered")
    written = home.write("dead/src/meanwhile.ts", "")
    (home.path / "hang").unlink()
    daemon.expect(lambda: "ok" in cron.outcomes("watches"))
    assert cron.records("watches")[-1].answer == str(written)


def test_a_dead_mount_does_not_keep_the_daemon_from_ending(cron, home):
    (dead := home.path / "dead mount").mkdir()
    home.launcher = ["unshare", "--mount", sys.executable, "-c", DEAD_MOUNT, dead]
    if not shutil.which("unshare") or subprocess.call(home.launcher, env=home.env):
        pytest.skip("no FUSE file system can be mounted here")
    add_neighbours(cron)
    os.symlink(dead / "src", home.project / "link")
    cron.job("watches", "true", watch="link/**")
    daemon = cron.daemon()
    expect_neighbours(cron, daemon)
    daemon.expect(lambda: f"watches: {dead} has not answered" in daemon.err)
    daemon.expect(lambda: "watches: the daemon gets no answer from" in daemon.err)
    assert daemon.stop().status == 0


def test_a_workdir_that_hangs_when_a_hold_is_looked_into(cron, home, hang):
    add_neighbours(cron)
    Holds(home.config / "cron").set(Hold(time.time() + 9999, "no quota", "limited"))
    dead = home.write("dead/a", "").parent
    cron.job("held", "go", type="claude", every="1h", run_at_once=True, workdir=str(dead))
    hang(r"/dead\b")
    daemon = cron.daemon()
    expect_neighbours(cron, daemon)
    assert [run.reason for run in cron.queued() if run.job == "held"] == ["held: no quota"]
    (home.path / "hang").unlink()
    daemon.expect(lambda: "held: run 1 started" in daemon.err)  # the hold is another account's


def test_settings_that_hang(cron, home, hang):
    add_neighbours(cron)
    daemon = cron.daemon()
    daemon.expect(lambda: "edited: Claude Code does not report" in daemon.err)
    hang(r"settings\.json")
    cron.job("new", "true", hook="Stop")
    daemon.expect((home.path / "hung").exists)
    expect_neighbours(cron, daemon)
    (home.path / "hang").unlink()
    daemon.expect(lambda: "new: Claude Code does not report" in daemon.err)


@pytest.mark.parametrize("where", ["tree$", "tree/new$", "tree/new/deep", r"new/deep/a\.ts"])
def test_a_tree_that_begins_to_hang(cron, home, hang, where):
    add_neighbours(cron)
    (home.project / "tree").mkdir()
    cron.job("stuck", "true", watch="tree/**")
    daemon = cron.daemon()
    hang(where)
    home.write("project/tree/new/deep/a.ts", "")
    daemon.expect((home.path / "hung").exists)
    expect_neighbours(cron, daemon)
    assert "ok" not in cron.outcomes("stuck")
    assert daemon.stop().status == 0


def test_a_file_that_hangs_when_it_is_read_for_an_echo(cron, home, hang):
    add_neighbours(cron)
    file = home.write("project/tidy/a", "")
    cron.job("tidy", "echo tidy >tidy/a; until [ -e go ]; do sleep 0.02; done", watch="tidy")
    daemon = cron.daemon()
    file.touch()
    daemon.expect(file.read_text)
    expect_neighbours(cron, daemon)
    hang("tidy/a$")
    (home.project / "go").touch()
    daemon.expect((home.path / "hung").exists)
    expect_neighbours(cron, daemon)


def test_a_report_in_a_folder_that_hangs(cron, home, hang):
    add_neighbours(cron)
    (home.path / "dead/report.md").mkdir(parents=True)
    cron.job("reports", "true", every="1s", notify={"file": "~/dead/report.md"})
    hang(r"/dead\b")
    daemon = cron.daemon()
    daemon.expect(lambda: home.write("project/saved/a", "") and (home.path / "hung").exists())
    expect_neighbours(cron, daemon)


def test_many_jobs_in_a_folder_that_hangs_hold_one_thread(cron, home, hang):
    add_neighbours(cron)
    for number in range(300):
        cron.job(f"stuck-{number}", "true", watch=f"~/dead/{number}/**")
        cron.job(f"fine-{number}", "true", watch=str(home.write(f"fine/{number}/a", "").parent))
    hang(r"/dead\b")
    daemon = cron.daemon()
    expect_neighbours(cron, daemon)
    process = psutil.Process(daemon.process.pid)
    daemon.expect(lambda: process.num_threads() == 2 or not psutil.LINUX)
    assert daemon.stop().status == 0


def test_a_task_that_never_ends_takes_turns_with_the_others():
    def until(event):
        while not event.is_set():
            yield None

    def setting(event):
        yield event.set()

    tasks, event = FolderTasks(Mock(), Mock()), threading.Event()
    endless = tasks.start(until(event))
    tasks.start(setting(event))
    tasks.wait(tasks.is_idle, PATIENCE)
    assert endless.is_done


def test_each_file_of_a_big_tree_that_is_deleted_is_accounted_for(cron, home):
    add_neighbours(cron)
    files = {home.write(f"project/tree/{n // 50}/{n}/a.ts", "") for n in range(2000)}
    last = home.project / "tree/last.ts"
    cron.job("big", 'cat "$FILE_LIST" >>list; echo >>list', watch="tree/**/*.ts")
    daemon = cron.daemon()
    last.touch()
    daemon.expect(lambda: cron.outcomes("big"))  # so the first scan is over
    shutil.rmtree(home.project / "tree")
    expect_neighbours(cron, daemon)

    def all_listed():
        listed = set((home.project / "list").read_text().split())
        return all(listed & set(map(str, [file, *file.parents])) for file in files)

    daemon.expect(all_listed)
