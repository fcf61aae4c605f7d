"""Why a loop has ended, or a job has paused itself, is stored, shown and told."""

import json
import signal

from tests.rig.api import refuse
from tests.rig.user import eventually


def targets(web):
    return [
        f"json://{web.host}/apprise",
        {"webhook": f"{web.url}/usual"},
        {"webhook": f"{web.url}/asked", "on": ["ended"]},
        f"{web.url}/bare",
        {"file": "usual.txt"},
        {"run": "cat > asked.json", "on": ["ended"]},
    ]


def flags(web):
    return [
        f"--notify={each if isinstance(each, str) else json.dumps(each)}" for each in targets(web)
    ]


def titles(web):
    return [post.json["title"] for post in web.posts if post.path == "/apprise"]


def test_end_of_a_loop_reaches_those_that_want_it_and_is_no_run(cron, home, web):
    cron.loop("restart", "1h", "go", "--name", "mine", "--max-runs", 1, *flags(web)).wait()
    eventually(lambda: not cron.processes())
    assert titles(web) == ["mine: ok", "mine: ended"]
    assert (web.events("/usual"), web.events("/bare")) == (["result"], ["result"])
    assert web.events("/asked") == ["ended"]
    assert "ended" not in (home.project / "usual.txt").read_text()
    told = json.loads((home.project / "asked.json").read_text())
    assert (told["cause"], told["reason"]) == ("max_runs", "--max-runs is reached")

    assert [run["outcome"] for run in cron.history()] == ["ok"]
    assert json.loads(cron("report", "--json").out)["endings"] == [
        {key: value for key, value in told.items() if key != "event"}
    ]
    cron("report", "--html", "page.html")
    for text in cron("status").out, cron("report").out, (home.project / "page.html").read_text():
        assert "--max-runs is reached" in text


def test_run_exec_and_ctrl_c_send_no_ended(cron, web):
    cron.run("go", *flags(web))
    cron.job("j", "true", max_runs=1, notify=targets(web))
    cron.execute("j")
    loop = cron.loop("restart", "1h", "go", *flags(web))
    loop.expect(lambda: loop.runs)
    loop.process.send_signal(signal.SIGINT)
    eventually(lambda: not cron.processes())
    assert (len(titles(web)), web.events("/asked")) == (3, [])


def test_pause_at_max_cost_is_told_once(cron, web):
    cron.job("j", "go", type="claude", every=0, max_cost=0.0001, notify=targets(web))
    daemon = cron.daemon()
    daemon.expect(lambda: len(titles(web)) == 2)
    assert titles(web) == ["j: ok", "j: paused"]
    message = [post.json["message"] for post in web.posts if post.path == "/apprise"][1]
    assert message == "j is paused: `max_cost` is reached; `claude-cron unpause j` resumes it"
    (shown,) = json.loads(cron("status", "--json").out)["jobs"]
    assert shown["ended"] == {"cause": "max_cost", "reason": "`max_cost` is reached"}
    cron("unpause", "j")
    daemon.expect(lambda: titles(web) == ["j: ok", "j: paused"] * 2)


def test_signed_out_job_announces_no_pause(cron, api, home, web):
    api.default = lambda request: refuse(401, "authentication_error", "invalid x-api-key")
    fields = {"every": "1s", "max_failures": 1, "env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}
    cron.job("j", "go", type="claude", notify=f"json://{web.host}/apprise", **fields)
    daemon = cron.daemon()
    daemon.expect(lambda: titles(web))
    assert (titles(web), "runs no more" in web.posts[0].json["message"]) == (["j: auth"], False)
    assert json.loads(cron("report", "--json").out)["endings"] == []
