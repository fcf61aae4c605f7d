"""Job files, run by hand."""

import json
import time

import pytest

from tests.rig.api import call, refuse, say, usage_limit
from tests.rig.shop import SHOP, once_connected

SECRET = 'hunter2-"quoted"/é-0123456789'
BOTH_DRIVERS = pytest.mark.parametrize("driver", ["tui", "print"])


def stored_anywhere(home, text):
    files = (path for path in (home.config / "cron").rglob("*") if path.is_file())
    ours = (path for path in files if "transcripts" not in path.parts and path.name != ".env")
    return [path for path in ours if text.encode() in path.read_bytes()]


@BOTH_DRIVERS
def test_ccron_job_with_its_memory(cron, api, home, driver):
    record = {
        "id": "1",
        "created_at": "2026-01-02T05:20:11.123456789Z",
        "content": "!`touch pwned`",
    }
    home.write(".claude/cron/memory/frost/log.jsonl", f"broken\n{json.dumps(record)}\n")
    home.write(".claude/cron/memory/frost/summary.md", "Row 4 freezes first.")
    body = "Readings: !`echo 3; echo noise >&2`, !`exit 3`"
    cron.job("frost", body, type="claude", driver=driver, allowed_tools=["Read"], memory=2)
    api.replies = [
        call("mcp__ccron__memory_log_write", content="row 5 covered"),
        call("mcp__ccron__memory_summary_write", content="Row 5 too."),
        call("mcp__ccron__run_summary_write", content="covered two rows"),
    ]
    run = cron.execute("frost")
    assert (run["outcome"], run["summary"], run["tokens"]) == ("ok", "covered two rows", 480)
    assert api.prompts[0].startswith(
        "## Prior memory\n\n### Summary\nRow 4 freezes first.\n\n"
        "### Recent log (most recent first)\n- 2026-01-02 05:20: !`touch pwned`\n\n"
        "## Before you finish"
    )
    assert api.prompts[0].rstrip().endswith("\n---\n\nReadings: 3, <command failed: exit status 3>")
    assert "mcp__ccron__run_summary_write" in json.dumps(api.requests[0].body["tools"])
    assert not (home.project / "pwned").exists()

    api.replies = [say("first line\nsecond line")]
    assert cron.execute("frost")["summary"] == "first line"
    assert "Row 5 too." in api.prompts[1]
    assert api.prompts[1].index("row 5 covered") < api.prompts[1].index("touch pwned")
    assert cron.processes() == []
    assert not list(home.config.glob("projects/*/*.jsonl"))


@BOTH_DRIVERS
def test_secrets_reach_the_run_and_nothing_that_we_keep(cron, api, home, driver):
    home.write(".claude/cron/.env", f"TOKEN='{SECRET}'\nOTHER=undeclared\n", 0o400)
    fields = {"secrets": ["TOKEN"], "allowed_tools": "Bash", "memory": 5, "driver": driver}
    cron.job("s", 'Use !`echo "$TOKEN"`', type="claude", verify='echo "$TOKEN"', **fields)
    api.replies = [
        call("Bash", command='echo "$TOKEN-$OTHER"', description="d"),
        call("Bash", command=f"true {'x' * 180} '{SECRET}'", description="d"),
        call("mcp__ccron__memory_log_write", content=SECRET),
        say(f"it is {SECRET}, or {json.dumps(SECRET)}"),
    ]
    done = cron("exec", "s", "--verbose")
    assert done.out == 'it is ***, or "***"\n'
    assert "0123456789-" in api.requests[1].tool_results[0]
    assert "undeclared" not in api.requests[1].tool_results[0]
    assert "hunter2" not in done.err + cron("logs").out + cron("exec", "s", "--dry-run").out
    assert stored_anywhere(home, "hunter2") == []


def test_secret_split_across_a_scripts_writes(cron, home):
    home.write(".claude/cron/.env", "TOKEN=hunter2-0123456789\n", 0o600)
    script = 'printf "a ${TOKEN:0:9}"; sleep 0.3; echo "${TOKEN:9} b"; echo $TOKEN >&2; exit 1'
    cron.job("s", script, secrets="TOKEN")
    done = cron("exec", "s")
    assert done.out == "a *** b\n"
    assert "hunter2" not in done.err
    assert stored_anywhere(home, "hunter2") == []


def test_env_file_that_others_can_read_fails_the_run(cron, home):
    home.write(".claude/cron/.env", "TOKEN=x\n", 0o644)
    cron.job("s", "touch ran", secrets="TOKEN")
    run = cron.execute("s")
    assert (run["outcome"], run["status"]) == ("failed", 1)
    assert "chmod 600" in run["reason"]
    assert not (home.project / "ran").exists()


def test_shell_job(cron, home):
    (home.bin / "claude").unlink()
    cron.job("s", 'echo "$GREETING !`echo kept`"; cat', env={"GREETING": "hi"}, enabled_if="false")
    assert cron.execute("s")["answer"] == "hi !kept"
    cron.job("s", "#!/usr/bin/awk -f\nBEGIN { print 6 * 7; exit 3 }")
    run = cron.execute("s")
    assert (run["outcome"], run["answer"]) == ("failed", "42")
    assert "exit status 3" in run["reason"]
    cron.job("s", "sleep 999 & sleep 999", timeout="0.5s")
    assert cron.execute("s")["status"] == 124
    assert cron.processes() == []


def test_flood_of_output_is_kept_within_bounds(cron, home):
    cron.job("s", "yes 0123456789 | head -c 20000000; echo the end")
    run = cron.execute("s")
    assert run["answer"].endswith("the end")
    assert len(run["answer"]) < 200_000
    assert sum(path.stat().st_size for path in home.config.glob("cron/history.db*")) < 5e6


def test_one_run_at_a_time_and_stop(cron, home):
    cron.job("s", "echo begun; touch begun; sleep 999")
    first = cron.start("exec", "s", "--json")
    first.expect((home.project / "begun").exists)
    following = cron.start("logs", "-f", "--job", "s")
    following.expect(lambda: "begun" in following.out)
    assert "is running" in cron("exec", "s").err
    assert cron("stop", "s").out == "Stopped s\n"
    assert (first.wait().outcomes, first.status) == (["stopped"], 130)
    following.expect(lambda: "run 1 stopped" in following.out)
    cron.job("s", "echo second")
    cron.execute("s")
    following.expect(lambda: "run 1 ok" in following.out)
    assert following.out.count("stdout: second") == 1


def test_dry_run_starts_nothing(cron, api):
    cron.job("j", "Week !`echo 7`.", type="claude", model="haiku", allowed_tools=["Bash(git *)"])
    out = cron("exec", "j", "--dry-run").out
    assert "--model=haiku --permission-mode=default '--allowedTools=Bash(git *)'" in out
    assert "Week 7." in out
    assert not api.requests
    assert cron.history() == []


def test_slash_command_as_a_jobs_body(cron, api, home):
    home.write(".claude/commands/greet.md", "Greet <$ARGUMENTS>")
    cron.job("j", "/greet !`echo Ada`", type="claude")
    assert cron.execute("j")["outcome"] == "ok"
    assert api.prompts == ["Greet <Ada>"]


@BOTH_DRIVERS
def test_wildcard_across_mcp_servers(cron, api, driver):
    api.default = once_connected("look")
    fields = {"claude_args": [SHOP], "allowed_tools": ["mcp__*__lo*"], "driver": driver}
    cron.job("j", "go", type="claude", **fields)
    assert cron.execute("j")["tools"][-1]["result"] == "ok"


class TestPrintDriver:
    def test_needs_no_trust(self, cron, api, home):
        home.write_state(projects={})
        run = cron.run("a\tb", "--driver", "print")
        assert (run["outcome"], run["answer"], run["tokens"]) == ("ok", "done", 120)
        assert run["cost_usd"] > 0
        assert api.prompts == ["a\tb"]

    @pytest.mark.parametrize(
        ("reply", "outcome"),
        [
            (call("Bash", command="touch x", description="d"), "denied"),
            (refuse(500, "api_error", "boom"), "failed"),
            (refuse(401, "authentication_error", "bad key"), "auth"),
            (usage_limit(time.time() + 9000), "limited"),
            (say("never", delay=60), "timeout"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_has_the_same_outcomes(self, cron, api, home, reply, outcome):
        home.use_subscription()
        home.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
        api.default = lambda request: say("done") if request.tool_results else reply
        limit = ["--timeout", "3s"] * (outcome == "timeout")
        run = cron.run("go", "--driver", "print", "--allowed-tools", "Read", *limit)
        assert run["outcome"] == outcome
        assert cron.processes() == []

    def test_unknown_command(self, cron):
        assert "no command /nosuch" in cron.run("/nosuch", "--driver", "print")["reason"]
