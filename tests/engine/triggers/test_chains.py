"""`after` and its kin."""

from pathlib import Path

import pytest

from tests.rig.api import call, say


def read_the_file(request):
    if request.tool_results:
        return say("done")
    return call("Read", file_path=request.prompt.rpartition("Explain ")[2].strip())


def test_progress_survives_a_restart(cron):
    cron.job("build", "echo built")
    cron.job("lint", "echo clean")
    cron.job("ship", 'echo "$TRIGGERED_BY $PARENT_STATUS $PARENT_OUTPUT"', after=["build", "lint"])
    cron.job("tell", 'echo "$TRIGGERED_BY"', after_any=["build", "ship"])
    daemon = cron.daemon()
    cron.execute("build")
    daemon.expect(lambda: cron.outcomes("tell") == ["ok"])
    daemon.process.kill()
    daemon.wait()
    cron.execute("lint")
    assert cron.records("ship") == []

    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes("tell") == ["ok"] * 2)
    cron.execute("build")  # both have to succeed anew
    daemon.expect(lambda: cron.outcomes("tell") == ["ok"] * 3)
    assert [run.answer for run in cron.records("ship")] == ["lint success clean"]
    assert [run.answer for run in cron.records("tell")] == ["build", "ship", "build"]


def test_only_the_last_failure_is_followed(cron):
    cron.job(
        "flaky",
        'echo "$RETRY_COUNT $PREVIOUS_EXIT_CODE"; exit 3',
        every="1h",
        start="0.01s",
        retries=1,
        retry_delay="0.01s",
    )
    cron.job("ship", "true", after="flaky")
    cron.job("alarm", 'echo "$PARENT_EXECUTION_ID $PARENT_EXIT_CODE"', after_failure="flaky")
    cron.daemon().expect(lambda: cron.outcomes("alarm"))
    _, last = cron.records("flaky")
    assert [run.answer for run in cron.records("alarm")] == [f"{last.id} 3"]
    assert (last.answer, cron.records("ship")) == ("1 3", [])


def test_follower_gets_both_ends_of_a_long_output_and_the_whole_in_files(cron, home):
    home.write(".claude/cron/.env", "KEY=s3cret-key\n", 0o600)
    build = 'seq 3000; echo "error: $KEY"; echo "$KEY was refused" >&2; exit 1'
    mend = """echo "$PARENT_OUTPUT" > excerpt; echo "$PARENT_OUTPUT_FILE"
        cp -p "$PARENT_OUTPUT_FILE" whole; cp -p "$PARENT_STDERR_FILE" errors"""
    cron.job("build", build, secrets="KEY")
    cron.job("mend", mend, after_failure="build", enabled_if='grep -x 1500 "$PARENT_OUTPUT_FILE"')
    daemon = cron.daemon()
    output = cron.execute("build")["answer"]
    daemon.expect(lambda: cron.outcomes("mend"))

    assert output.endswith("3000\nerror: ***")
    mark = f"…\n[{len(output) - 2000:,} characters left out]\n…"
    assert (home.project / "excerpt").read_text() == f"{output[:1000]}{mark}{output[-1000:]}\n"
    assert (home.project / "whole").read_text() == f"{output}\n"
    assert (home.project / "errors").read_text() == "*** was refused\n"
    assert (home.project / "whole").stat().st_mode & 0o777 == 0o600
    daemon.expect(lambda: not Path(cron.records("mend")[0].answer).exists())


@pytest.mark.parametrize(
    "fields",
    [{"driver": "print"}, {"driver": "tui"}, {"driver": "tui", "worktree": True}],
    ids=["print", "tui", "worktree"],
)
def test_claude_may_read_its_parents_output_with_no_rule_for_it(cron, api, home, fields):
    api.default = read_the_file
    home.make_repository()
    (home.path / "a link").symlink_to(home.env["TMPDIR"])  # as /var is on macOS
    home.env["TMPDIR"] = str(home.path / "a link")
    cron.job("build", "seq 400; echo the middle; seq 400")
    fields = fields | {"type": "claude", "after": "build", "allowed_tools": ["WebSearch"]}
    cron.job("explain", "Explain {{parent_output_file}}", **fields)
    daemon = cron.daemon()
    cron.execute("build")
    daemon.expect(lambda: set(cron.outcomes("explain")) - {"queued"})
    assert cron.outcomes("explain") == ["ok"]
    assert "the middle" in api.requests[-1].tool_results[0]


def test_each_run_in_one_conversation_reads_its_own_parents_output(cron, api, home):
    api.default = read_the_file
    cron.job("build", "cat version")
    fields = {"type": "claude", "after": "build", "allowed_tools": ["WebSearch"], "mode": "compact"}
    cron.job("explain", "Explain {{parent_output_file}}", **fields)
    daemon = cron.daemon()
    for runs, version in enumerate(["alpha", "gamma"], 1):
        (home.project / "version").write_text(version)
        cron.execute("build")
        daemon.expect(lambda runs=runs: cron.outcomes("explain") == ["ok"] * runs)
        assert version in api.requests[-1].tool_results[0]


def test_claude_may_read_no_other_file_beside_its_parents(cron, api):
    api.default = read_the_file
    cron.job("build", "true")
    fields = {"type": "claude", "after": "build", "allowed_tools": ["WebSearch"], "driver": "print"}
    cron.job("explain", "Explain !`dirname $PARENT_OUTPUT_FILE`/../prompt", expand="all", **fields)
    daemon = cron.daemon()
    cron.execute("build")
    daemon.expect(lambda: set(cron.outcomes("explain")) - {"queued"})
    assert cron.outcomes("explain") == ["denied"]


def test_claude_follower_can_be_run_by_hand(cron, api):
    cron.job("build", "true")
    cron.job("explain", "Explain {{parent_output_file}}", type="claude", after="build")
    assert cron.execute("explain")["outcome"] == "ok"
    assert api.requests[0].prompt.endswith("Explain {{parent_output_file}}")


def test_cycles_and_unknown_names_fail_validate_and_stop_no_daemon(cron):
    cron.job("a", "true", after="b")
    cron.job("b", "true", after_any="a")
    cron.job("c", "true", after="nobody")
    cron.job("d", "true", skip_holidays="XX")
    done = cron("validate")
    assert (done.status, done.out) == (1, "0 valid, 4 invalid\n")
    assert "a.md:4: a → b → a is a cycle" in done.err
    assert "c.md:4: it follows nobody, but there is no such job" in done.err
    assert "d.md:4: `skip_holidays` knows no region XX" in done.err
    assert "is a cycle" in cron.daemon().err


def test_rm_leaves_no_chain_broken(cron):
    build = cron.job("build", "true")
    cron.job("deploy", "true", after="build")
    cron.job("mend", "true", after_failure=["build", "tell"])
    cron.job("tell", "true", after_any="build")
    refused = cron("rm", "build")
    assert (refused.status, build.exists()) == (2, True)
    assert "deploy cannot run without build" in refused.err
    cron("rm", "deploy")
    assert 'mend now has after_failure: ["tell"]' in cron("rm", "build").out
    assert cron("validate").out == "2 valid, 0 invalid\n"
