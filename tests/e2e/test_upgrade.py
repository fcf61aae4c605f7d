"""A base directory that release 0.1.0 itself has written, in the hands of this one."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.rig.api import usage_limit
from tests.rig.user import eventually

FIRST_RELEASE = "395709f"


@pytest.fixture
def first_release(home):
    """Within this context, `cron` is 0.1.0, taken from the repository's history."""
    (folder := home.path / "first-release").mkdir()
    command = "git", "archive", FIRST_RELEASE, "claude_cron"
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this clone lacks the history with the first release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)

    @contextmanager
    def installed():
        home.env["PYTHONPATH"] = str(folder)
        yield
        del home.env["PYTHONPATH"]

    return installed


def status(cron):
    overview = json.loads(cron("status", "--json").out)
    return overview | {"jobs": {job["name"]: job for job in overview["jobs"]}}


def test_runs_logs_and_probes_are_kept(cron, api, first_release):
    def watch(prompt):
        return cron.run(prompt, "--when-changed", "echo v1")["outcome"]

    def log_lines():
        rows = cron("logs", "--raw", "-n", 9).runs
        return [(row["id"], row["text"]) for row in rows if "text" in row]

    cron.job("script", "echo out; echo err >&2; exit 3")
    cron.job("watcher", "true", every="0.2s", when_changed="echo v1")
    with first_release():
        assert watch("review the latest commit for security") == "ok"
        cron.execute("script")
        daemon = cron.daemon()
        daemon.expect(lambda: "nothing has changed" in cron("history", "--json", "-n", 999).out)
        daemon.stop()
        runs, lines = cron.history(), log_lines()
        assert "cause" not in runs[0]

    assert [{key: run[key] for key in runs[0]} for run in cron.history()] == runs
    assert log_lines() == lines
    assert watch("review the latest commit for docs") == "ok"
    assert watch("review the latest commit for security") == "skipped"
    skips = sum(run.repeats for run in cron.records("watcher"))
    cron.daemon().expect(lambda: sum(run.repeats for run in cron.records("watcher")) > skips + 20)
    assert cron.outcomes("watcher").count("ok") == 1


def test_pauses_holds_and_the_queue_are_kept(cron, api, home, first_release):
    home.use_subscription()
    api.replies = [usage_limit(time.time() + 86400)]
    cron.job("finished", "true", every="0.2s", max_runs=1)
    cron.job("failing", "false", every="0.2s", max_failures=1)
    cron.job("held", "go", type="claude", at="1s")
    cron.job("off", "true", every="0.2s", enabled=False)
    with first_release():
        daemon = cron.daemon()
        daemon.expect(lambda: "held is queued: held" in cron("status").out)
        daemon.expect(lambda: daemon.err.count(": paused: ") == 2)
        daemon.stop()
        before = status(cron)

    daemon, after = cron.daemon(), status(cron)
    assert after["hold"]["until"] == before["hold"]["until"]
    assert {name: job["state"] for name, job in after["jobs"].items()} == {
        name: job["state"] for name, job in before["jobs"].items()
    }
    causes = [after["jobs"][name]["ended"]["cause"] for name in ("finished", "failing")]
    assert causes == ["max_runs", "max_failures"]
    (retry,) = cron.queued()
    assert (retry.job, retry.trigger) == ("held", "retry")
    cron("unpause", "finished")
    daemon.expect(lambda: cron.outcomes("finished").count("ok") == 2)


def test_pending_deliveries_arrive_and_a_known_trouble_is_not_told_again(
    cron, home, web, first_release
):
    web.statuses = [500]
    cron.job("j", "test -e fixed", notify={"webhook": web.url})
    with first_release():
        cron.execute("j")
        eventually(lambda: "not delivered" in cron("status").out)
        for sender in cron.processes():
            sender.kill()

    cron.execute("j")
    (home.project / "fixed").touch()
    cron.execute("j")
    eventually(lambda: not cron.processes())
    told = [(post.json["event"], post.json["id"]) for post in web.posts]
    assert told == [("failure", 1), ("failure", 1), ("recovery", 3)]
