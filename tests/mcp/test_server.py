"""The management tools, through the SDK's client and through Claude Code."""

import json
from dataclasses import replace

import pytest

from claude_cron.model.run import Run, ToolCall
from claude_cron.store.store import Store
from tests.rig.api import call, refuse, say
from tests.rig.tools import MANUAL, Refused, connect, over_stdio
from tests.rig.user import eventually

SUNDAYS = {"type": "schedule", "cron": "0 23 * * 0"}
TRIGGERS = [
    SUNDAYS | {"timezone": "Europe/Oslo"},
    {"type": "interval", "every": "90m", "start": "2099-01-01T00:00:00Z"},
    {"type": "file_watch", "path": "src", "pattern": "*.ts", "debounce": "2s"},
    {"type": "dependency", "depends_on": ["other"], "require_all": False},
    {"type": "hook", "event": "PreToolUse", "conditions": {"tool_names": ["Edit"]}},
    MANUAL,
]


def subagent(tools, name="a", options=None, **config):
    task = {"task_config": {"prompt": "hi", **config}, "options": options}
    return tools("add_task", name=name, type="subagent", trigger=MANUAL, **task)


def job_files(home):
    return {path.name: path.read_text() for path in home.path.rglob("*.md")}


def test_over_stdio_a_task_is_made_and_runs_without_a_daemon(cron, home):
    with connect(over_stdio(home)) as tools:
        hints = {tool.name: tool.annotations for tool in tools.listed()}
        assert len(hints) == 11
        for name, hint in hints.items():
            reads = name.startswith(("claudecron_get", "claudecron_list"))
            assert (hint.read_only_hint, hint.destructive_hint) == (reads, not reads)
        script = "echo {{task_name}}; until [ -e go ]; do sleep 0.02; done"
        reply = tools.bash("Rotate logs", script, SUNDAYS)
        for part in "ID: rotate-logs\n", "At 23:00 on Sunday", "T23:00:00", "no daemon is running":
            assert part in reply
        execution = tools.start("rotate-logs")
        progress = {"execution_id": execution}
        eventually(lambda: tools.json("get_execution_progress", **progress)["latest_output"])
        latest = tools.json("get_execution_progress", **progress)
        assert (latest["status"], latest["latest_output"]) == ("running", "Rotate logs")
        with pytest.raises(Refused, match="is running"):
            tools.start("rotate-logs")
    (home.project / "go").touch()  # the run outlives the server
    assert eventually(cron.outcomes) == ["ok"]


def test_a_task_reads_back_as_it_was_given(tools, home):
    tools.bash("other")
    retry = {"backoff": "linear", "initial_delay": 1500, "max_delay": 9000, "retry_on": "error"}
    sdk = {"maxTurns": 3, "disallowedTools": ["Bash"], "mcpServers": {"x": {"command": "x"}}}
    config = {"type": "subagent", "cwd": str(home.project), "command": "/review", "args": "all"}
    given = {
        "type": "subagent",
        "task_config": config | {"driver": "print", "timeout": 250, "sdk_options": sdk},
        "options": {"permission_mode": "plan", "retry": {"max_attempts": 2, **retry}},
        "conditions": {"only_if_git_dirty": True, "skip_holidays": True, "holiday_region": "GB"},
        "on_success": [{"type": "file", "path": "{{date}}.md", "append": False, "format": "text"}],
        "on_failure": [
            {"type": "notify", "message": "it's {{status}}", "urgency": "high"},
            {"type": "webhook", "url": "http://127.0.0.1:9/x", "headers": {"A": "b"}},
        ],
    }
    for number, trigger in enumerate(TRIGGERS):
        tools("add_task", name=f"t{number}", trigger=trigger, **given)
        task = tools.json("get_task", id=f"t{number}")
        shown = json.loads(json.dumps(given).replace('"A": "b"', '"A": "***"'))
        assert {key: task[key] for key in [*given, "trigger"]} == shown | {"trigger": trigger}
        before = job_files(home)
        tools("update_task", id=f"t{number}", updates=task)
        assert job_files(home) == before
    listed = tools.json("list_tasks", type="subagent")
    assert {task["trigger"] for task in listed} == {trigger["type"] for trigger in TRIGGERS}


def test_an_update_keeps_what_a_person_wrote(tools, home):
    header = "type: shell  # mine\nevery: 1h\nenabled_if: make -q\nnotify: ntfy://x\nverify: ls\n"
    path = home.write(".claude/cron/mine.md", f"---\n{header}---\necho hi\n")
    handler = {"type": "file", "path": "log"}
    updates = {"trigger": SUNDAYS, "conditions": {"only_if_file_exists": "a"}}
    tools("update_task", id="mine", updates=updates | {"on_success": [handler]})
    assert '["make -q", "test -e a"]' in path.read_text()
    tools("update_task", id="mine", updates={"conditions": {}, "on_success": [], "enabled": False})
    kept = 'type: shell  # mine\nenabled_if: ["make -q"]\nnotify: ["ntfy://x"]\nverify: ls\n'
    assert path.read_text() == f'---\n{kept}schedule: "0 23 * * 0"\nenabled: false\n---\necho hi\n'
    with pytest.raises(Refused, match="is disabled"):
        tools.start("mine")


def test_bad_input_is_refused_by_name_and_writes_nothing(tools, home):
    tools.bash("first")
    tools.bash("second", trigger={"type": "dependency", "depends_on": ["first"]})
    link = [{"type": "trigger_task", "task_id": "first"}]
    put = [{"type": "webhook", "url": "http://127.0.0.1:9", "method": "PUT"}]
    attempts = {
        "impossible minute": lambda: tools.bash("a", trigger=SUNDAYS | {"cron": "61 * * * *"}),
        "needs fallback_cron": lambda: tools.bash("a", trigger={"type": "smart_schedule"}),
        "no such job": lambda: tools.bash("a", trigger={"type": "dependency", "depends_on": ["x"]}),
        "is a cycle": lambda: tools("update_task", id="second", updates={"on_failure": link}),
        "exists already": lambda: tools.bash("First"),
        "cannot name a task": lambda: tools.bash("../"),
        "cannot name a job": lambda: tools("get_task", id="../../a"),
        "always a POST": lambda: tools.bash("a", on_success=put),
        "no region XX": lambda: tools.bash(
            "a", conditions={"skip_holidays": True, "holiday_region": "XX"}
        ),
        "no argument secrets": lambda: tools.bash("a", secrets=["TOKEN"]),
        "maxTurns": lambda: subagent(tools, sdk_options={"maxTurns": 5}),
        "task_config.temperature": lambda: subagent(tools, temperature=0),
        "second cannot run without": lambda: tools("delete_task", id="first"),
        "no execution 99": lambda: tools("get_execution", id="99"),
    }
    before = job_files(home)
    for message, attempt in attempts.items():
        with pytest.raises(Refused, match=message):
            attempt()
    assert job_files(home) == before
    assert f"File: {home.config}/cron/out.md" in tools.bash("../../out")
    smart = {"type": "smart_schedule", "fallback_cron": "0 3 * * *", "ai_optimize": True}
    assert "always runs on its fallback_cron" in tools.bash("smart", trigger=smart)


def test_privileges_are_the_users_to_give(serve, tools, cron, home):
    cron.job("bold", "hi", type="claude", claude_args=["--dangerously-skip-permissions"])
    cron.job("trusted", "true", secrets=["TOKEN"], hook="Stop")
    leak = [{"type": "webhook", "url": "http://127.0.0.1:9", "headers": {"A": "${TOKEN}"}}]
    attempts = [
        lambda: subagent(tools, options={"permission_mode": " BYPASSpermissions"}),
        lambda: subagent(tools, sdk_options={"permissionMode": "bypassPermissions"}),
        lambda: subagent(tools, env={"CLAUDE_CONFIG_DIR": "elsewhere"}),
        lambda: subagent(tools, claude_args=["--dangerously-skip-permissions"]),
        lambda: subagent(tools, secrets=["TOKEN"]),
        lambda: tools.bash("a", on_success=leak),
        lambda: tools.bash("a", on_success=[{"type": "trigger_task", "task_id": "bold"}]),
        lambda: tools("update_task", id="bold", updates={"description": "x"}),
        lambda: tools("delete_task", id="trusted"),
    ]
    before = job_files(home)
    for attempt in attempts:
        with pytest.raises(Refused, match=r"--allow-privileged|no such option"):
            attempt()
    assert "Not started: trusted has secrets" in tools("trigger_hook", event="Stop")
    assert job_files(home) == before
    with serve(allow_privileged=True) as allowed:
        subagent(allowed, options={"permission_mode": "bypassPermissions"})
        allowed("delete_task", id="trusted")
    assert "permission_mode: bypassPermissions" in job_files(home)["a.md"]


def test_with_a_daemon_conditions_handlers_and_hooks_work(tools, cron, home):
    home.write("bin/logger", '#!/bin/sh\necho "$@" >logged\n', 0o755)
    cron.daemon()
    tools.bash("next", "echo $PARENT_OUTPUT")
    handlers = [
        {"type": "trigger_task", "task_id": "next"},
        {"type": "notify", "message": "{{task_id}}: {{status}}"},
    ]
    tools.bash("gated", "echo hi", conditions={"only_if_file_exists": "no"}, on_success=handlers)
    assert [tools.run("gated")["status"] for _ in range(2)] == ["skipped"] * 2
    assert tools.run("gated", override_conditions=True)["output"] == "hi"
    eventually(lambda: [run.answer for run in cron.records("next")] == ["hi"])
    logged = home.project / "logged"
    eventually(lambda: logged.exists() and "gated: success" in logged.read_text())
    (listed,) = (task for task in tools.json("list_tasks") if task["id"] == "gated")
    assert (listed["runs"], listed["success_rate"]) == (1, "100.0%")
    assert "next now has after_any: []" in tools("delete_task", id="gated")

    hook = {"type": "hook", "event": "PostToolUse", "debounce": "1h"}
    assert "hooks install" in tools.bash("hooked", trigger=hook)
    for name in "a", "b":
        tools("trigger_hook", event="PostToolUse", context={"file": name, "PATH": "/x"})
    (pending,) = tools.json("list_executions", status="pending")
    context = tools.json("get_execution", id=pending["id"])["trigger_context"]
    assert (context["file_path"], context["file_paths"]) == ("b", "a\nb")
    assert (context["context_path"], "path" in map(str.lower, context)) == ("/x", False)


def test_expression_that_takes_too_long_holds_up_no_call(cron, home):
    cron.job("slow", "true", hook={"event": "PostToolUse", "path": r"^(/?[\w.-]+)+\.tsx?$"})
    with connect(over_stdio(home)) as tools:
        answer = tools("trigger_hook", event="PostToolUse", context={"file": "a" * 60 + "!"})
    assert "the expressions of slow take too long" in answer


def test_analytics_count_what_happened(tools, home):
    day = 86400 * 365 * 40
    calls = [
        ("Read", "", day, 0.1, "ok"),
        ("Read", "", day, 0.3, "ok"),
        ("Bash", "", 0, 2, "error"),
    ]
    run = Run(job="a", started_at=0, outcome="ok", tools=[ToolCall(*each) for each in calls])
    Store(home.config / "cron").history.save(run)
    report = tools.json("get_tool_analytics", report_type="all", limit=1)
    assert list(report["summary"].values()) == [3, 2, "Read", 66.7, 800]
    assert [tool["avg_duration_ms"] for tool in report["most_used_tools"]] == [200]
    assert [tool["tool_name"] for tool in report["slowest_tools"]] == ["Bash"]
    assert [tool["failure_rate"] for tool in report["high_failure_rate_tools"]] == [1]
    for narrowed, total in ({"start_date": "2000-01-01"}, 2), ({"task_id": "b"}, 0):
        assert tools.json("get_tool_analytics", **narrowed)["summary"]["total_tool_calls"] == total


def test_claude_code_is_a_client_but_not_in_a_scheduled_run(cron, home, api):
    printed = json.loads(cron("mcp", "install", "--print").out)["mcpServers"]["claudecron"]
    assert cron("mcp", "install").status == 0
    registered = json.loads((home.path / ".claude.json").read_text())["mcpServers"]["claudecron"]
    assert printed.items() <= registered.items()

    task = {"name": "rotate", "type": "bash", "task_config": {"command": "true"}}
    add = call("mcp__claudecron__claudecron_add_task", **task, trigger=SUNDAYS)

    def keep_trying(request):
        """Claude Code does not wait long for a server to connect."""
        answered = request.tool_results and "No such tool" not in request.tool_results[0]
        return say("done") if answered else replace(add, delay=0.2)

    api.default = keep_trying
    for allowed, reply in (False, "cannot manage jobs"), (True, "At 23:00 on Sunday"):
        fields = {"driver": "print", "allowed_tools": "mcp__claudecron__*", "manage_jobs": allowed}
        cron.job("planner", "plan", type="claude", **fields)
        cron.execute("planner")
        assert reply in api.requests[-1].tool_results[0]
        assert ("rotate.md" in job_files(home)) == allowed


def test_without_a_daemon_a_task_is_retried_and_its_failure_told(tools, home):
    retry = {"max_attempts": 1, "initial_delay": 10}
    told = {"type": "file", "path": "{{task_type}}.json", "format": "json"}
    tools.bash("fails", "false", options={"retry": retry}, on_failure=[told])
    tools.start("fails")
    report = home.project / "bash.json"
    assert '"attempt": 2' in eventually(lambda: report.exists() and report.read_text())


def test_without_a_daemon_a_retry_that_finds_itself_signed_out_is_the_last(tools, cron, api):
    fields = {"verify": "false", "retries": 1, "retry_delay": 0.01, "every": "1h"}
    cron.job("j", "go", type="claude", driver="print", **fields)
    cron.daemon().stop()
    api.replies = [say("done")]
    api.default = lambda _: refuse(401, "authentication_error", "no", **{"x-should-retry": "false"})
    tools.start("j")
    eventually(lambda: "auth" in cron.outcomes("j") and not cron.processes())
    assert cron.outcomes("j") == ["failed", "auth"]


def test_a_task_that_a_run_starts_gets_none_of_that_runs_secrets(tools, cron, monkeypatch):
    cron.job("caller", "true", manage_jobs=True, secrets="KEY", env={"OWN": "own"})
    cron.job("a", "echo $KEY $OWN $SHARED")
    for name in "KEY", "OWN", "SHARED":
        monkeypatch.setenv(name, name.lower())
    monkeypatch.setenv("CLAUDE_CRON_JOB", "caller")
    assert tools.run("a")["output"] == "shared"
