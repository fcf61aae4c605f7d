"""What `ok` rests on, in the cases that take more than one run or more than a flag to set up."""

import shlex
import time

import pytest

from tests.rig import ledger
from tests.rig.api import Reply, answer_loops, call, loops_started, say, usage_limit

MANUAL = "--permission-mode", "default"
DRIVERS = pytest.mark.parametrize("driver", ["tui", "print"])
RESETS = pytest.mark.parametrize("mode", ["clear", "compact"])
PREP = "---\nallowed-tools: Bash(echo:*)\n---\nData: !`echo prepared $ARGUMENTS`"


@pytest.mark.since("2.1.358")
@pytest.mark.parametrize("way", ["restart", "restart --driver print", "clear", "compact"])
def test_filled_in_text_never_reaches_a_commands_shell_step(cron, home, api, way):
    home.write("project/.claude/commands/prep.md", PREP)
    probe = "--when-changed", "echo from outside $$"
    loop = cron.loop(*way.split(), "0.1", "/prep {{current}}", *probe, "--max-runs", 3).wait()
    assert ["left out a step" in run["warnings"][0] for run in loop.runs] == [True] * 3
    assert not any(request.mentions("prepared from outside") for request in api.requests)


@pytest.mark.since("2.1.358")
def test_jobs_own_words_reach_the_step_and_a_commands_output_does_not(cron, home, api):
    home.write("project/.claude/commands/prep.md", PREP)
    cron.job("own", "/prep for {{task_id}} today", type="claude")
    cron.job("outside", "/prep !`echo from outside`", type="claude")
    assert cron.execute("own")["warnings"] == []
    assert api.requests[-1].mentions("prepared for own today")
    assert cron.execute("outside")["warnings"]
    assert not api.requests[-1].mentions("prepared from outside")


def test_failing_command_in_a_body_shows_what_failed(cron, api):
    body = "Mend: !`seq 9000; echo FAILED test_sum; echo no fixture >&2; exit 1`"
    cron.job("mend", body, type="claude")
    run = cron.execute("mend")
    for part in "1\n2\n3", "FAILED test_sum\nno fixture\n<command failed: exit status 1>":
        assert part in api.prompts[0]
    assert (run["outcome"], len(run["warnings"])) == ("ok", 1)
    assert "failed (exit status 1)" in run["warnings"][0]


@DRIVERS
def test_answer_holds_what_came_with_a_call_to_our_tools(cron, api, driver):
    cron.job("digest", "go", type="claude", driver=driver)
    summary = {"summary": "sent"}
    api.replies = [
        Reply("Let me look.", tool="Read", input={"file_path": "nothing"}),
        Reply("The digest.", tool="mcp__ccron__run_summary_write", input=summary),
        say("Done."),
    ]
    assert cron.execute("digest")["answer"] == "The digest.\n\nDone."


@DRIVERS
def test_record_names_the_model_that_answered(cron, driver):
    assert "haiku" in cron.run("go", "--model", "haiku", "--driver", driver)["model"]


@DRIVERS
@pytest.mark.parametrize("by", ["flag", "model"])
def test_checks_run_in_the_worktree_where_claude_worked(cron, home, api, driver, by):
    home.write("project/app/sum.py", "good")
    home.make_repository()
    worktree = home.project / ".claude/worktrees/w"
    api.replies = [call("Bash", command=f"echo broken > {worktree}/app/sum.py")]
    if by == "model":
        api.replies = [call("EnterWorktree", name="w"), *api.replies]
    loop = cron.loop(
        *("restart", "0.1", "go", "--workdir", "app", "--driver", driver),
        *("--allowed-tools", "Bash,Edit", "--verify", "grep good sum.py"),
        *("--stop-when", "grep broken sum.py"),
        *(["--", "--worktree", "w"] if by == "flag" else []),
    ).wait()
    assert [(run["cause"], run["workdir"]) for run in loop.runs] == [("verify", f"{worktree}/app")]
    assert "--stop-when succeeded" in loop.err


@RESETS
@pytest.mark.parametrize(
    "detour",
    [call("EnterPlanMode"), call("EnterWorktree", name="w"), call("Bash", command="cd app")],
    ids=lambda reply: reply.tool,
)
@pytest.mark.parametrize("flags", [("--allowed-tools", "Bash"), ()], ids=["manual", "usual mode"])
def test_next_run_starts_in_the_jobs_own_mode_and_folder(cron, home, api, mode, detour, flags):
    home.write("project/app/a", "")
    home.make_repository()
    home.write_settings(permissions={"allow": ["Bash"]})
    api.replies = [detour, say("first"), call("Bash", command="touch here")]
    loop = cron.loop(mode, "0.1", "go", *flags, "--max-runs", 2).wait()
    assert loop.outcomes == ["ok", "ok"]
    assert (home.project / "here").exists()
    assert loop.runs[1]["workdir"] == str(home.project)
    assert not api.requests[-1].mentions("Plan mode is active")
    assert api.requests[-1].mentions("What happened so far") == (mode == "compact")


@pytest.mark.since("2.1.358")
@RESETS
def test_needed_server_that_dies_between_runs_is_missed(cron, home, api, mode):
    entry = ledger.server()
    start = (
        f"test ! -e pid && echo $$ > pid && exec {shlex.join([entry['command'], *entry['args']])}"
    )
    home.write_state(mcpServers={"ledger": {"command": "sh", "args": ["-c", start]}})
    api.default = lambda request: say("ok") if request.tool_results else call("mcp__ledger__total")
    flags = "--allowed-tools", "mcp__ledger", "--verify", "kill $(cat pid)", "--max-runs", 2
    loop = cron.loop(mode, "0.1", "go", *flags).wait()
    assert [run["cause"] for run in loop.runs] == ["verified", "mcp_server"]


@pytest.mark.since("2.1.358")
def test_run_ends_when_its_loop_has_nothing_scheduled_any_more(cron, api):
    wakeup = {"delaySeconds": 600, "prompt": "/loop tick", "reason": "r", "noop": False}
    api.replies = [call("ScheduleWakeup", **wakeup), say("scheduled")]
    terminal = cron.terminal("clear", "1d", "/loop tick", *MANUAL)
    terminal.expect("the loop is running")
    api.replies = [call("ScheduleWakeup", stop=True), say("ended")]
    terminal.send("end it")
    terminal.expect("❯ end it")
    terminal.send("\r")
    terminal.expect(lambda: cron.outcomes() == ["ok"])


def test_loop_in_a_command_of_the_users_counts_as_asked_for(cron, home, api):
    home.write("project/.claude/commands/babysit.md", "# /loop 1m tick")
    answer_loops(api)
    loop = cron.loop("clear", "1s", "/babysit", *MANUAL, "--max-runs", 2).wait()
    assert [run["cause"] for run in loop.runs] == ["finished", "loop_alive"]
    assert loops_started(api) == 1


def test_runs_that_stay_denied_stop_a_loop_only_if_it_has_a_check(cron, api):
    api.default = lambda request: (
        say("done") if request.tool_results else call("Write", file_path="a", content="")
    )
    flags = "--allowed-tools", "Read", "--max-failures", 1, "--max-runs", 2
    assert cron.loop("restart", "0.1", "go", *flags).wait().outcomes == ["denied"] * 2
    checked = cron.loop("restart", "0.1", "go", *flags, "--verify", "true").wait()
    assert checked.outcomes == ["denied"]
    assert "1 failure in a row" in checked.err


@DRIVERS
@pytest.mark.parametrize(
    "wanted",
    [
        call("Bash", command="mkdir -p 'a b' && python3 -V 2>&1 | tee log > out.txt"),
        call("Write", file_path="notes/a (1), b.txt", content="x"),
        call("Read", file_path="/etc/passwd"),
    ],
    ids=lambda reply: reply.tool,
)
def test_advised_rule_works(cron, api, driver, wanted):
    api.replies = [wanted]
    reason = cron.run("go", "--driver", driver, *MANUAL)["reason"]
    advice = shlex.split(reason[reason.index("--allowed-tools") :].removesuffix(" would allow it"))
    api.replies = [wanted]
    assert cron.run("go", "--driver", driver, *advice)["outcome"] == "ok"


def test_job_is_told_of_fields_not_of_flags(cron, api):
    cron.job("a", "go", type="claude", allowed_tools=["Read"])
    api.replies = [call("Bash", command="touch x")]
    assert "Bash(touch x) in `allowed_tools`" in cron.execute("a")["reason"]
    cron.job("a", "go", type="claude", timeout="2s")
    api.replies = [say("late", delay=60)]
    assert "raise `timeout`" in cron.execute("a")["reason"]


@pytest.mark.parametrize("flag", ["--max-budget-usd=1", "--max-turns 3", "--json-schema {}"])
def test_flag_that_the_tui_would_ignore_is_refused(cron, api, flag):
    done = cron("run", "go", "--", *flag.split())
    assert (done.status, api.requests) == (2, [])
    assert "would ignore" in done.err


def test_print_driver_honours_max_turns_and_the_run_is_not_ok(cron, api):
    api.default = lambda request: call("Read", file_path="nothing")
    assert cron.run("go", "--driver", "print", "--", "--max-turns=2")["cause"] == "unfinished"


@pytest.mark.since("2.1.358")
@pytest.mark.parametrize("mode", ["restart", "clear", "compact"])
@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_notice_after_the_turn_leaves_the_run_standing(cron, home, api, mode, hooks):
    admin = {"organizationRole": "admin", "workspaceRole": "workspace_admin"}
    home.write_state(primaryApiKey="dummy", oauthAccount=admin)
    home.write_settings(disableAllHooks=not hooks)
    home.env["DISABLE_COST_WARNINGS"] = "0"
    api.default = lambda request: say("dear", input_tokens=3_000_000)
    loop = cron.loop(mode, "0.1", "go", "--max-runs", 2).wait()
    assert [(run["outcome"], run["answer"]) for run in loop.runs] == [("ok", "dear")] * 2
    assert "a notice follows the turn" in loop.err
    assert "hasAcknowledgedCostThreshold" not in (home.path / ".claude.json").read_text()


def test_limit_of_one_model_holds_only_runs_on_it(cron, home, api):
    home.use_subscription()
    home.write_settings(model="opus")
    limit = usage_limit(time.time() + 3.5 * 86400, "seven_day_opus")
    api.default = lambda request: limit if "opus" in request.body["model"] else say("done")

    def outcomes_before_hold(*flags):
        loop = cron.loop("restart", "0.1", "go", *flags)
        loop.expect(lambda: "usage limit: holding for 3d" in loop.err)
        return loop.stop().outcomes

    assert outcomes_before_hold() == ["limited"]
    other = cron.loop("restart", "0.1", "go", "--model", "sonnet", "--max-runs", 2).wait()
    assert other.outcomes == ["ok", "ok"]
    assert outcomes_before_hold() == outcomes_before_hold("--model", "opus") == []
    assert "on Opus hold until" in cron("status").out


@pytest.mark.since("2.1.358")
def test_run_waits_for_a_teammate_at_work_and_not_for_an_idle_one(cron, home, api):
    home.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    lead = [
        call("Agent", description="d", prompt="first task", name="helper"),
        say("waiting"),
        call("SendMessage", to="helper", message="second task", summary="s"),
        say("waiting again"),
        say("all done"),
    ]
    api.default = lambda request: lead.pop(0) if request.mentions("lead on") else say("ok", delay=4)
    run = cron.run("lead on", *MANUAL, "--timeout", "60s")
    assert (run["outcome"], run["answer"]) == ("ok", "all done")


def test_esc_before_the_first_token(cron, api):
    api.replies = [say("never", delay=60)]
    terminal = cron.terminal("run", "go on then")
    terminal.expect(lambda: api.requests)
    terminal.expect("esc to interrupt")
    terminal.send("\x1b")
    assert terminal.wait() == 130
    assert b"You had typed" not in terminal.raw


def test_warnings_are_shown_by_history_report_and_notifications(cron, home):
    cron.job("a", "!`false`", type="claude", notify={"file": "told.md"})
    cron.execute("a")
    cron.execute("a")
    cron("report", "--html", "page.html")
    warning = "command `false` failed"
    assert "ID 2 and 1 earlier: warning: the prompt's command" in cron("history").out
    assert warning in cron("report").out
    assert warning in cron("logs").out
    for file in "page.html", "told.md":
        assert warning in (home.project / file).read_text()
