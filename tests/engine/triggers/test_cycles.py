"""Runs that start each other meet a brake. A person at work, or a pipeline that ends, does not."""

import json
import time
from contextlib import closing
from unittest.mock import Mock

import pytest

from claude_cron.engine.triggers.files import GATHER
from claude_cron.engine.triggers.hooks import HookTrigger
from claude_cron.model import lineage
from claude_cron.model.hook_filter import HookFilter
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.store.inbox import Inbox
from claude_cron.store.store import Store
from claude_cron.system.folder_tasks import FolderTasks
from tests.engine.triggers.simulation import Simulation, let_wait_pass
from tests.rig.home import CLAUDE_CRON
from tests.rig.receivers import Web
from tests.rig.user import eventually

ASKS_FOR = """#!{python}
import anyio, os
from mcp import Client, StdioServerParameters

async def ask():
    server = StdioServerParameters(command="{cron}", args=["mcp"], env=dict(os.environ))
    async with Client(server) as client:
        arguments = dict(id="{job}", override_conditions={override})
        print((await client.call_tool("claudecron_run_task", arguments)).content[0].text)

anyio.run(ask)
"""


def waiting(store):
    return [run for run in store.queue.waiting() if run.started_at > time.time() + 20]


def until_braked(cron, daemon):
    """Let each minute's wait pass at once. Returns the runs that started."""
    base = cron.home.config / "cron"
    store = Store(base)

    def is_braked():
        for run in waiting(store):
            let_wait_pass(store, run.id)
            Inbox(base).wake_daemon()
        records = cron.records()
        assert sum(run.repeats for run in records) < 25
        is_over = not store.queue.waiting() and not store.history.unfinished()
        return is_over and any(run.cause is Cause.CYCLE for run in records)

    with closing(store.db):
        daemon.expect(is_braked, patience=400)  # several rounds, each of which may load the MCP SDK
    return [run.job for run in cron.records() if run.cause is not Cause.CYCLE]


def test_two_jobs_that_write_each_others_files(cron, home):
    with closing(Web()) as web:
        home.write(".claude/cron/config.yaml", f"notify: {{webhook: '{web.url}', on: failure}}")
        cron.job("a", "echo more >>b.txt", watch="a.txt")
        cron.job("b", "echo more >>a.txt; env", watch="b.txt")
        daemon = cron.daemon()
        home.write("project/a.txt", "one save")
        daemon.expect(lambda: "a is queued: its own runs" in cron("status").out)
        assert until_braked(cron, daemon) == ["a", "b"] * 4
        (told,) = daemon.expect(lambda: web.posts)
    assert (told.json["job"], told.json["cause"]) == ("a", "cycle")
    assert "by way of b" in told.json["reason"]
    assert "a is skipped: its own runs" in cron("status").out
    assert "lineage" not in cron.records("b")[-1].answer.lower()


@pytest.mark.parametrize(
    "link",
    [
        {"notify": {"file": "a.txt"}},
        {"notify": {"run": "cat >>a.txt"}},
        {"enabled_if": "echo more >>a.txt; false"},
    ],
    ids=["file target", "run target", "gate"],
)
def test_a_cycle_through_what_surrounds_a_run(cron, home, link):
    cron.job("a", "echo more >>b.txt", watch="a.txt", debounce=0.2, notify={"run": "cat >>b.txt"})
    cron.job("b", "true", watch="b.txt", debounce=0.2, **link)
    daemon = cron.daemon()
    home.write("project/a.txt", "one save")
    assert until_braked(cron, daemon).count("a") <= 5


def test_a_cycle_through_a_file_a_hook_and_a_chain(cron, home):
    cron("hooks", "install")
    unmarked = "env -u CLAUDE_CRON_JOB claude -p hello </dev/null"
    cron.job("a", unmarked, watch="a.txt")
    cron.job("b", "true", hook="Stop")
    cron.job("c", "echo more >>a.txt", after="b")
    daemon = cron.daemon()
    home.write("project/a.txt", "one save")
    assert len(until_braked(cron, daemon)) <= 10


@pytest.mark.parametrize("way", ["exec", "run_task", "run_task with override_conditions"])
def test_a_job_that_starts_the_one_that_it_follows(cron, way):
    python, override = CLAUDE_CRON.with_name("python"), "override" in way
    script = ASKS_FOR.format(python=python, cron=CLAUDE_CRON, job="a", override=override)
    if way == "exec":
        script = f"{CLAUDE_CRON} exec a"
    cron.job("a", "true")
    cron.job("b", script, after="a", manage_jobs=True, keep_processes=True)
    daemon = cron.daemon()
    cron.execute("a")
    assert len(until_braked(cron, daemon)) <= 10


def test_a_long_pipeline_is_not_braked(cron, home):
    for stage in range(6):
        cron.job(f"w{stage}", "true", watch=f"{stage}.txt", debounce=0)
        cron.job(f"f{stage}", f"echo more >>{stage + 1}.txt", after=f"w{stage}")
    daemon = cron.daemon()
    home.write("project/0.txt", "one save")
    daemon.expect(lambda: cron.outcomes("f5") and not cron.queued(), patience=50)
    assert set(cron.outcomes()) == {"ok"}


@pytest.mark.parametrize("size", range(1, 11))
def test_a_ring_meets_the_brake_within_ten_runs(tmp_path, size):
    ring = Simulation(tmp_path, **{f"j{n}": f"j{n}.txt" for n in range(size)})
    ring.write("j0.txt")
    waits = []
    while queued := ring.store.queue.waiting():
        waits.append(bool(waiting(ring.store)))
        let_wait_pass(ring.store, queued[0].id)
        ring.run(queued[0].job, writes=f"j{len(waits) % size}.txt")
        assert len(waits) <= 10 + size
    assert waits.index(True) <= 10
    assert waits.count(True) == 1
    assert next(ring.store.history.latest(1)).cause is Cause.CYCLE


def test_a_run_that_started_without_its_wait_proves_no_cycle(tmp_path):
    jobs = Simulation(tmp_path, build="source")
    jobs.write("source")
    for _ in range(9):
        jobs.run("build", writes="source")
    assert waiting(jobs.store)
    assert {run.outcome for run in jobs.store.history.latest(99)} == {Outcome.OK}


def test_saves_between_runs_never_wait(tmp_path):
    jobs = Simulation(tmp_path, build="source", publish="built")
    for _ in range(20):
        jobs.write("source")
        assert not waiting(jobs.store)
        jobs.run("build", writes="built")
        jobs.run("publish", writes="published")


def test_saves_that_happen_to_hit_one_run_or_another_never_wait(tmp_path):
    jobs = Simulation(tmp_path, build="source", pack="built", publish="packed")
    stages = {"build": "built", "pack": "packed", "publish": "published"}
    for hit in [None, "publish", "pack", "publish"] * 3:
        if not jobs.store.queue.waiting("build"):
            jobs.write("source")
        for job, output in stages.items():
            assert not waiting(jobs.store)
            run = jobs.begin(job)
            jobs.write(output)
            if job == hit:
                jobs.write("source")
            jobs.end(run)


def test_a_cycle_whose_job_writes_only_every_other_time_is_braked(tmp_path):
    jobs = Simulation(tmp_path, a="a.txt", b="b.txt")
    jobs.write("a.txt")
    for _ in range(7):
        if waiting(jobs.store):
            break
        first = jobs.begin("a")
        for written in "elsewhere", "a.txt":
            jobs.write("b.txt")
            jobs.run("b", writes=written)
        jobs.end(first)
    assert waiting(jobs.store)


def test_saves_during_slow_runs_of_a_later_stage_do_not_hold_up_the_first(tmp_path):
    jobs = Simulation(tmp_path, build="source", test="built")
    jobs.write("source")
    jobs.run("build", writes="built")
    for lap in range(9):
        slow = jobs.begin("test", seconds_ago=30)
        jobs.write("source")
        assert "build" not in [run.job for run in waiting(jobs.store)]
        jobs.run("build", writes="built")
        jobs.end(slow)
        if lap % 3 == 2:
            jobs.write("source")  # with nothing running, so that it is surely the user's
            jobs.run("build", writes="built")
        assert not waiting(jobs.store)


def test_a_run_that_begins_during_a_long_look_has_not_caused_the_change(tmp_path):
    def begin_later():
        moment = time.time() + 2 * GATHER
        eventually(lambda: time.time() > moment)
        jobs.begin("quick")

    jobs = Simulation(tmp_path, quick="source", big="tree")
    jobs.write("source")
    jobs.write("tree", meanwhile=begin_later)
    (run,) = jobs.store.queue.waiting("big")
    assert not lineage.of_run(run).ancestors


def test_a_session_that_goes_on_working_is_no_cycle(tmp_path):
    store, inbox = Store(tmp_path), Inbox(tmp_path)
    trigger = HookTrigger(store, Mock(), FolderTasks(Mock(), Mock()), print)
    trigger.load({"review": Job(name="review", prompt="", hook=HookFilter("Stop"))})
    for _ in range(20):
        payload = {"hook_event_name": "Stop", "session_id": "the user's"}
        (inbox.folder / "1.json").write_text(json.dumps(payload))
        trigger.attend(time.time())
        assert not waiting(store)
        (run,) = store.queue.waiting()
        store.queue.claim(run.id, "still running at the next event")
