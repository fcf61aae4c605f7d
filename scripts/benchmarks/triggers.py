"""Hooks, watched files, and the MCP tools among 1,000 jobs."""

import json
import subprocess
import time
from statistics import median

import psutil

from benchmarks import at_rest, sandbox, show
from claude_cron.model.run import Run, ToolCall
from claude_cron.store.inbox import Inbox
from claude_cron.store.store import Store
from tests.rig.tools import connect, over_stdio

JOBS, RUNS, BURST = 1000, 10_000, 10_000
DEBOUNCE = 0.2


def main(repeat):
    for measure in hook, change, burst, many_jobs:
        with sandbox() as (_, user):
            measure(user, repeat)


def milliseconds(action, repeat):
    times = []
    for number in range(repeat):
        start = time.perf_counter()
        action(number)
        times.append((time.perf_counter() - start) * 1000)
    return median(times)


def hook(user, repeat):
    payload = json.dumps({"hook_event_name": "PostToolUse", "tool_response": "x" * 10_000}).encode()

    def cost(command):
        shell = ["/bin/sh", "-c", command]
        return milliseconds(
            lambda _: subprocess.run(shell, input=payload, env=user.home.env), repeat * 10
        )

    ours = Inbox(user.home.config / "cron").command("PostToolUse")
    show("an empty hook", f"{cost('exit 0'):.1f} ms")
    show("our hook, no daemon", f"{(took := cost(ours)):.1f} ms", "under 10", took < 10)
    user.job("format", "true", hook={"event": "PostToolUse", "tools": "Edit"})
    user.daemon()
    show("our hook, with the daemon", f"{(took := cost(ours)):.1f} ms", "under 10", took < 10)


def change(user, repeat):
    user.job("build", ": >started", watch="*.ts", debounce=DEBOUNCE)
    daemon, project, delays = user.daemon(), user.home.project, []
    for number in range(repeat):
        changed = time.time()
        (project / "a.ts").write_text(str(number))
        time.sleep(1)  # polling would compete with what is measured
        daemon.expect(lambda: len(user.outcomes()) > number)  # noqa: B023
        delays.append(((project / "started").stat().st_mtime - changed - DEBOUNCE) * 1000)
    late = median(delays)
    show("change → script, past the debounce", f"{late:.0f} ms", "under 200", late < 200)


def burst(user, _):
    user.job("count", 'wc -l <"$FILE_LIST"', watch="src/**/*.ts")
    (source := user.home.project / "src").mkdir()
    daemon = user.daemon()
    for number in range(BURST):
        (source / f"{number}.ts").write_text("x")
    ended = time.time()
    daemon.expect(user.outcomes)
    time.sleep(2)
    runs, size = user.records(), psutil.Process(daemon.process.pid).memory_info().rss / 1e6
    paths, late = sum(int(run.answer) for run in runs), runs[-1].started_at - ended
    figures = f"{len(runs)} run, {paths:,} paths, {late:.2f} s after the last; {size:.0f} MB"
    show(f"a burst of {BURST:,} files", figures, "one run", (len(runs), paths) == (1, BURST))


def many_jobs(user, repeat):
    store = Store(user.home.config / "cron")
    triggers = {0: {"watch": "*.ts"}, 1: {"hook": "SessionEnd"}, 2: {"after": "job-0"}}
    for n in range(JOBS):
        user.job(f"job-{n}", "true", **triggers.get(n % 100, {"schedule": f"{n % 60} 3 29 2 *"}))
    with store.transaction():
        for n in range(RUNS):
            then, name = time.time() - 3600, f"job-{n % JOBS}"
            calls = [ToolCall("Read", "a file", then, 0.1, "ok")] * 3
            store.history.save(Run(job=name, started_at=then, outcome="ok", tools=calls))
    size, *_ = at_rest(user.daemon().process.pid, 3)
    show(f"the daemon with {JOBS:,} jobs of all kinds", f"{size:.1f} MB", "under 35 MB", size < 35)
    with connect(over_stdio(user.home)) as tools:
        calls = {
            "list_tasks": lambda _: tools("list_tasks"),
            "add_task": lambda n: tools.bash(f"new-{n}"),
            "get_task": lambda n: tools("get_task", id=f"new-{n}"),
            "update_task": lambda n: tools("update_task", id=f"new-{n}", updates={"name": "x"}),
            "delete_task": lambda n: tools("delete_task", id=f"new-{n}"),
            "list_executions": lambda _: tools("list_executions"),
            "get_execution": lambda _: tools("get_execution", id="1"),
            "get_execution_progress": lambda _: tools("get_execution_progress", execution_id="1"),
            "get_tool_analytics": lambda _: tools("get_tool_analytics", report_type="all"),
            "trigger_hook": lambda _: tools("trigger_hook", event="Stop"),
            "run_task": lambda n: tools.start(f"job-{n + 3}"),
        }
        show(f"the first call ({RUNS:,} runs)", f"{milliseconds(calls['list_tasks'], 1):.0f} ms")
        for name, action in calls.items():
            took = milliseconds(action, repeat)
            show(name, f"{took:.0f} ms", "under 100", took < 100)
