"""What is kept of a run, and what is left as the user had it."""

import sqlite3
import stat
from operator import itemgetter

from tests.rig.api import call, say
from tests.rig.user import OnTerminal

NUMBER = itemgetter("run")


def test_history_and_logs(cron, api, home):
    api.replies = [call("Bash", command="echo hi", description="d"), say("all \x1b[2Jwell")]
    first = cron.run("check the shop", "--allowed-tools", "Bash", "--name", "shop")
    cron.run("other", "--verify", "false")

    assert cron.history("--job", "shop") == [{k: v for k, v in first.items() if k != "status"}]
    assert [run["job"] for run in cron("history", "--json", "-n", 1).runs] == ["run:other"]
    table = cron("history").out.splitlines()
    assert table[0].split()[:2] == ["ID", "JOB"]
    assert table[1].endswith("all well")
    assert "--verify failed" in table[2]

    account = cron("logs", "--job", "shop").out
    for part in "prompt: check the shop", "Bash(echo hi): ok", "all well", "run 1 ok":
        assert part in account
    assert cron("logs", 1).out == account

    for path in [home.config / "cron", *(home.config / "cron").rglob("*")]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def test_base_dir(cron, home):
    home.env["CLAUDE_CRON_DIR"] = str(home.path / "from env")
    cron.run("go")
    cron.run("go", "--base-dir", "~/given")
    assert len(cron.history()) == len(cron("-b", "~/given", "history", "--json").runs) == 1
    assert not (home.config / "cron").exists()


def test_resume_reopens_the_conversation(cron, api):
    api.replies = [say("the secret is plums")]
    terminal = cron.terminal("resume", cron.run("go")["id"])
    terminal.expect("the secret is plums")


def test_users_own_conversation_stays_the_latest(cron, api, home):
    claude = str(home.bin / "claude")
    api.replies = [say("the user's own")]
    own = OnTerminal([claude, "hello"], home)
    own.expect("the user's own")
    own.child.kill(15)
    own.wait()

    runs = [
        run
        for mode in ("restart", "clear", "compact")
        for run in cron.loop(mode, "0.1", "go", "--max-runs", 2).wait().runs
    ]
    assert len(list(home.config.glob("projects/*/*.jsonl"))) == 1
    kept = {path.stem for path in home.config.glob("cron/transcripts/*.jsonl")}
    assert kept == {run["session_id"] for run in runs}

    def latest():
        return max(home.config.glob("projects/*/*.jsonl"), key=lambda path: path.stat().st_mtime)

    users, still_open = latest(), cron.loop("clear", "1h", "go")
    still_open.expect(lambda: still_open.runs and latest() == users)
    still_open.stop()
    OnTerminal([claude, "-c"], home).expect("the user's own")


def test_conversation_that_the_user_names_is_not_moved_or_billed(cron, home):
    mine = "11111111-1111-4111-8111-111111111111"
    cron.run("first", "--", "--session-id", mine)
    run = cron.run("second", "--", "--resume", mine)
    assert (run["outcome"], run["session_id"], run["tokens"]) == ("ok", mine, 120)
    assert len(list(home.config.glob(f"projects/*/{mine}.jsonl"))) == 1


def test_history_that_cannot_be_written_does_not_end_the_loop(cron, home):
    cron.history()
    with sqlite3.connect(home.config / "cron/history.db") as db:
        full = "SELECT raise(FAIL, 'database or disk is full')"
        db.execute(f"CREATE TRIGGER no_room BEFORE INSERT ON runs BEGIN {full}; END")
    loop = cron.loop("clear", "0.1", "go")
    loop.expect(lambda: len(loop.runs) >= 2)
    assert (loop.outcomes[:2], cron.outcomes()) == (["ok", "ok"], [])
    assert loop.err.count("disk is full") >= 2
    with db:
        db.execute("DROP TRIGGER no_room")
    assert loop.stop().outcomes == [run["outcome"] for run in sorted(cron.history(), key=NUMBER)]
