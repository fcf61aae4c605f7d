"""The user hears of each result, and of every run that failed or did not happen."""

import json
import time
from contextlib import closing

import pytest

from claude_cron.store.store import Store
from tests.rig.api import call, say, usage_limit
from tests.rig.receivers import Mail
from tests.rig.user import eventually

GATE = {"enabled_if": "test ! -e no"}


def all_told(cron):
    eventually(lambda: not cron.processes())


def alter_history(home, statement):
    with closing(Store(home.config / "cron").db) as db:
        db.execute(statement)


def test_loop_delivers_to_every_kind_of_target(cron, api, home, web):
    home.write(".claude/cron/.env", "KEY=s3cret-key\n", 0o600)
    api.replies = [say("<b>$(touch pwned)</b> \x1b[2Jdone")]
    with closing(Mail()) as mail:
        targets = [
            f"mailto://127.0.0.1:{mail.port}?from=cron@example.com&to=me@example.com",
            f"json://{web.host}/apprise",
            f'{{webhook: "{web.url}/${{KEY}}", headers: {{X-Key: "${{KEY}}"}}}}',
            "{run: cat > got.json}",
            "{file: 'out/{{job}}.md'}",
        ]
        run = cron.run("go", "--name", "digest", *(f"--notify={target}" for target in targets))
        all_told(cron)
    (message,) = mail.messages
    assert message["Subject"] == "digest: ok"
    assert message.get_content_type() == "text/plain"
    assert message.get_content().strip() == "<b>$(touch pwned)</b> done"
    posts = {post.path: post for post in web.posts}
    assert posts["/apprise"].json["message"] == "<b>$(touch pwned)</b> done"
    assert posts["/s3cret-key"].headers["X-Key"] == "s3cret-key"
    del run["status"]
    assert posts["/s3cret-key"].json == run | {"event": "result"}
    assert json.loads((home.project / "got.json").read_text()) == posts["/s3cret-key"].json
    assert (home.project / "out/digest.md").read_text().startswith("## digest: ok (")
    assert not (home.project / "pwned").exists()
    assert b"s3cret-key" not in b"".join(p.read_bytes() for p in home.config.glob("cron/history*"))


def test_shortened_message_names_the_command_that_shows_the_rest(cron, api, web):
    api.replies = [say(answer := "word " * 1200 + "end")]
    cron.run("go", "--driver=print", "--notify", f"mmost://{web.host}/token")
    all_told(cron)
    (text,) = [post.json["text"] for post in web.posts]
    assert len(text) <= 4000
    command = text.rpartition("see claude-cron ")[2].removesuffix("]")
    assert answer in cron(*command.split()).out


def test_failure_that_repeats_is_told_once_and_then_its_recovery(cron, home, web):
    alarms = {"webhook": f"{web.url}/alarms", "on": ["failure", "recovery"]}
    latest = {"file": "latest.json", "append": False}
    cron.job("j", "date +%N; test -e fixed", notify=[{"webhook": web.url}, alarms, latest])
    for fixed in False, False, True, True:
        if fixed:
            (home.project / "fixed").touch()
        last = cron.execute("j")
    all_told(cron)
    assert web.events() == ["failure", "recovery", "result"]
    assert web.events("/alarms") == ["failure", "recovery"]
    assert json.loads((home.project / "latest.json").read_text())["id"] == last["id"]


def test_trouble_that_goes_on_is_told_again_with_its_latest_text(cron, home, web):
    for percent in 81, 90, 100:
        targets = [web.url, f"json://{web.host}/apprise"]
        cron.job("j", f"echo disk {percent}% full; false", notify=targets)
        cron.execute("j")
        all_told(cron)
        alter_history(home, "UPDATE alerts SET told_at = told_at - 1800")
    first, again = (post.json for post in web.posts if post.path == "/")
    assert (first["answer"], "reminder" in first) == ("disk 81% full", False)
    assert (again["answer"], again["reminder"]) == ("disk 100% full", True)
    titles = [post.json["title"] for post in web.posts if post.path == "/apprise"]
    assert titles == ["j: failed", "j: failed (reminder)"]


def test_retry_that_was_planned_with_the_clock_ahead_is_not_put_off(cron, home, web):
    web.statuses = [503] * 99
    cron.job("j", "false", notify=web.url)
    cron.execute("j")
    eventually(lambda: "HTTP 503" in cron("logs").out)
    for process in cron.processes():
        process.kill()
    all_told(cron)
    web.statuses = []
    alter_history(home, "UPDATE deliveries SET next_at = next_at + 40 * 86400")
    cron.daemon().expect(lambda: "failure delivered" in cron("logs").out)


def test_default_targets_and_the_failure_that_pauses_a_job(cron, home, web):
    home.write(".claude/cron/config.yaml", f"\ufeff---\r\nnotify:\r\n  - webhook: {web.url}\r\n")
    cron.job("j", "false", every="0.5s", retries=1, retry_delay="0.01s", max_failures=3)
    cron.job("quiet", "true", every="0.5s", notify=[])
    daemon = cron.daemon()
    daemon.expect(lambda: "j: paused" in daemon.err)
    daemon.stop()
    all_told(cron)
    assert [(post.json["job"], post.json["attempt"]) for post in web.posts] == [("j", 2)] * 2


def test_refused_delivery_is_retried_after_a_restart_without_running_again(cron, home, web):
    web.statuses = [503]
    cron.job("j", "echo x >> ran", notify={"webhook": web.url})
    assert cron.execute("j")["outcome"] == "ok"
    eventually(lambda: "HTTP 503" in cron("logs").out)
    for process in cron.processes():
        process.kill()
    cron.daemon().expect(lambda: "result delivered" in cron("logs").out)
    assert web.events() == ["result", "result"]
    assert (home.project / "ran").read_text() == "x\n"


def test_slow_target_delays_no_run_and_no_other_target(cron, web):
    cron.job(
        "j", "true", every="0.3s", notify=[{"webhook": f"{web.url}/slow"}, {"webhook": web.url}]
    )
    cron.daemon().expect(lambda: len(web.events()) >= 4)
    assert web.events("/slow") == []


def test_missed_runs_are_told_even_when_the_file_is_broken(cron, web):
    path = cron.job("j", "true", every="0.5s", notify={"webhook": web.url, "on": "missed"})
    daemon = cron.daemon()
    daemon.expect(lambda: "ok" in cron.outcomes())
    path.write_text("---\nevery: soon\n---\ntrue\n")
    daemon.expect(lambda: cron.outcomes().count("missed") >= 2)
    daemon.stop()
    all_told(cron)
    assert web.events() == ["missed"]
    assert "j.md:2" in web.posts[0].json["reason"]


def test_run_that_was_cut_off_is_told_at_the_next_start(cron, home, web):
    cron.job("j", "touch begun; sleep 999", notify={"webhook": web.url})
    running = cron.start("exec", "j")
    running.expect((home.project / "begun").exists)
    running.process.kill()
    running.wait()
    cron.daemon().expect(lambda: web.posts)
    assert "cut off" in web.posts[0].json["reason"]


def test_one_alert_for_a_limit_that_all_jobs_meet(cron, api, home, web):
    home.use_subscription()
    api.default = lambda request: usage_limit(time.time() + 9000)
    for name in "ab":
        assert cron.run(name, "--driver=print", "--notify", web.url)["outcome"] == "limited"
    all_told(cron)
    assert web.events() == ["limited"]


def test_failure_is_told_though_its_retries_outlast_the_interval(cron, web):
    fields = {"every": "0.5s", "retries": 2, "retry_delay": "1h", "max_failures": 1}
    cron.job("j", "false", notify=web.url, **fields)
    cron.daemon().expect(lambda: web.posts)
    assert (web.posts[0].json["attempt"], cron.outcomes().count("failed")) == (3, 3)


def test_failure_is_told_when_its_retry_is_dropped(cron, web):
    cron.job("j", "touch no; false", at="0.1s", retries=1, retry_delay=0.1, **GATE, notify=web.url)
    cron.daemon().expect(lambda: web.posts)
    assert (web.events(), cron.outcomes()) == (["failure"], ["failed", "skipped"])


def test_probe_that_works_again_is_a_recovery(cron, home, web):
    probe = "echo >> n; [ $(($(wc -l < n) % 2)) = 1 ]"
    cron.job("j", "true", every="0.3s", when_changed=probe, max_failures=2, notify=web.url)
    cron.daemon().expect(lambda: len(web.posts) > 4)
    assert web.events()[:5] == ["result", "failure", "recovery", "failure", "recovery"]


def test_another_failure_is_news_and_so_is_each_answer(cron, api, web):
    for cause in "disk 1 is full", "disk 2 is full", "no database":
        cron.job("j", f"echo {cause}; false", notify=f"{web.url}/script")
        cron.execute("j")
    for answer in "one", "two":
        api.replies = [call("Bash", command="touch x"), say(answer)]
        cron.run("go", "--driver=print", "--allowed-tools=Read", "--notify", web.url)
    all_told(cron)
    assert [post.json["answer"] for post in web.posts if post.path == "/script"] == [
        "disk 1 is full",
        "no database",
    ]
    assert web.events() == ["failure", "result"]


def test_older_message_goes_first(cron, web):
    web.statuses = [503]
    for script in "false", "true":
        cron.job("j", script, notify=web.url)
        cron.execute("j")
    all_told(cron)
    assert web.events() == ["failure", "failure", "recovery"]


def test_stop_is_told_only_if_nobody_asked_for_it(cron, home, web):
    cron.job("j", "touch begun; sleep 999", notify=web.url)
    for stop in lambda _: cron("stop", "j.md"), lambda running: running.stop():
        running = cron.start("exec", "j")
        running.expect((home.project / "begun").exists)
        (home.project / "begun").unlink()
        stop(running)
    all_told(cron)
    assert [post.json["reason"] for post in web.posts] == ["stopped by SIGTERM"]


def test_missing_workdir_is_told_and_not_made(cron, home):
    targets = [{"file": "log.md"}, {"run": "cat > got"}]
    cron.job("j", "true", workdir=str(home.path / "gone"), notify=targets)
    assert cron.execute("j")["outcome"] == "failed"
    eventually(lambda: "delivered to run" in (log := cron("logs").out) and "not delivered" in log)
    assert (home.path / "got").exists()
    assert not (home.path / "gone").exists()


def test_gate_that_cannot_run_is_no_sign_of_life(cron, web):
    cron.job("broken", "true", at="0.1s", enabled_if="nosuchcmd", heartbeat=f"{web.url}/broken")
    cron.job("closed", "true", at="0.1s", enabled_if="false", heartbeat=f"{web.url}/closed")
    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes() == ["skipped"] * 2 and len(cron.processes()) == 1)
    assert "broken is skipped" in cron().out
    assert {post.path for post in web.posts} == {"/closed"}


def test_heartbeat(cron, web):
    for script in "true", "false":
        cron.job("j", script, heartbeat=f"{web.url}/abc?create=1")
        cron.execute("j")
    all_told(cron)
    paths = [post.path.removesuffix("?create=1") for post in web.posts]
    assert paths == ["/abc/start", "/abc", "/abc/start", "/abc/fail"]


@pytest.mark.parametrize("why", ["not found", "rate limited"])
def test_ping_that_is_answered_with_200_but_not_counted_is_not_delivered(cron, web, why):
    web.answer = f"OK ({why})".encode()
    cron.job("j", "true", heartbeat=f"{web.url}/abc", notify=web.url)
    cron.execute("j")
    for target in f"heartbeat {web.host}", "http://":
        line = f"result not delivered to {target}: not counted: {why}"
        eventually(lambda line=line: line in cron("logs").out)
    assert f"(not counted: {why}" in cron("status").out


@pytest.mark.parametrize("answer", [b"OK", b"OK (queued)", b"\xff" * 100_000], ids=len)
def test_any_other_answer_with_200_is_a_delivery(cron, web, answer):
    web.answer = answer
    cron.job("j", "true", heartbeat=web.url)
    cron.execute("j")
    all_told(cron)
    assert "result delivered" in cron("logs").out


def test_refused_ping_is_not_retried_once_there_is_a_newer_one(cron, home, web):
    web.answer = b"OK (rate limited)"
    cron.job("j", "true", heartbeat=f"{web.url}/slow")
    for _ in range(2):
        cron.execute("j")
    web.gate.set()
    eventually(lambda: "result not delivered" in cron("logs", 2).out)
    assert cron("logs", 1).out.count("result not delivered") == 1


def test_target_that_cannot_work_is_refused_before_a_loop_starts(cron, api):
    for target, named in ("nosuch://x", "Apprise"), ("ntfy://${TOPIC}", "TOPIC"), ("me", "webhook"):
        done = cron("run", "go", "--notify", target)
        assert done.status == 2
        assert named in done.err
    assert not api.requests


def test_a_run_target_has_its_own_jobs_environment(cron, home, web):
    def seen(name):
        eventually((home.project / name).exists)
        return (home.project / name).read_text().split()

    def telling(name):
        return f"echo $ORIGIN $OWN $KEY $OTHER $CLAUDE_CRON_JOB > {name}.tmp; mv {name}.tmp {name}"

    home.write(".claude/cron/.env", "KEY=key\nOTHER=other\n", 0o600)
    own = {"env": {"OWN": "own"}, "secrets": "KEY"}
    web.statuses = [503] * 99  # so that the first command's courier stays to serve the others
    cron.job("first", "true", secrets="OTHER", notify=web.url)
    home.env["ORIGIN"] = "first"
    cron("exec", "first")

    cron.job("j", "true", **own, notify={"run": telling("exec")})
    home.env["ORIGIN"] = "shell"
    cron("exec", "j")
    assert seen("exec") == ["shell", "own", "key", "j"]

    flags = "--name=j", "--driver=print", "--notify", json.dumps({"run": telling("flags")})
    home.env["ORIGIN"] = "terminal"
    cron.run("go", *flags)
    assert seen("flags") == ["terminal", "j"]

    cron.job("timed", "true", at="0.1s", **own, notify={"run": telling("daemon")})
    home.env["ORIGIN"] = "daemon"
    cron.start("start")
    assert seen("daemon") == ["daemon", "own", "key", "timed"]


def test_a_run_target_whose_command_is_gone_gets_no_other_commands_environment(cron, home):
    target = {"run": "test -e ready && echo $ORIGIN $HOME > tmp && mv tmp seen"}
    flags = "--driver=print", "--notify", json.dumps(target)
    home.env["ORIGIN"] = "terminal"
    cron.run("go", *flags)
    for process in cron.processes():
        process.kill()
    all_told(cron)
    (home.project / "ready").touch()
    home.env["ORIGIN"] = "daemon"
    cron.start("start")
    eventually((home.project / "seen").exists)
    assert (home.project / "seen").read_text().split() == [str(home.path)]
