"""Nothing outlives a run, and nothing else is touched."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.rig.api import call, say
from tests.rig.home import CLAUDE_CRON
from tests.rig.user import eventually

DETACH = "import os, time; os.fork() and os._exit(0); os.setsid(); time.sleep(999)"
STUBBORN_SERVER = {"command": "sh", "args": ["-c", "trap '' TERM INT HUP; exec sleep 999"]}
LINGERING_HOOK = {"type": "command", "command": "sleep 999 </dev/null >/dev/null 2>&1 &"}


def detach(prefix=""):
    command = f"{prefix} {sys.executable} -c '{DETACH}' </dev/null >/dev/null 2>&1"
    return call("Bash", command=command, description="d")


def detached(cron):
    found = []
    for process in cron.processes():
        with suppress(psutil.NoSuchProcess):  # such as the status line's
            if DETACH in process.cmdline():
                found.append(process)
    return found


@pytest.mark.parametrize("prefix", ["", "env -i HOME=$HOME"], ids=["setsid", "empty environment"])
@pytest.mark.parametrize("mode", ["restart", "clear"])
def test_detached_child_ends_with_its_run(cron, api, mode, prefix):
    api.replies = [detach(prefix)]
    loop = cron.loop(mode, "1h", "go", "--allowed-tools", "Bash")
    (run,) = loop.expect(lambda: loop.runs)
    assert run["tools"][0]["result"] == "ok"
    assert detached(cron) == []
    (warning,) = run["warnings"]
    assert "python" in warning and "--keep-processes" in warning
    assert len(cron.claudes()) == (mode == "clear")


def test_keep_processes(cron, api):
    api.replies = [detach()]
    assert cron.run("go", "--allowed-tools", "Bash", "--keep-processes")["outcome"] == "ok"
    cron.run("another run")
    assert len(detached(cron)) == 1


def test_mcp_server_that_ignores_eof_and_signals(cron, home):
    home.env["MCP_TIMEOUT"] = "1000"
    config = json.dumps({"mcpServers": {"stubborn": STUBBORN_SERVER}})
    home.write_settings(hooks={"Stop": [{"hooks": [LINGERING_HOOK]}]})
    run = cron.run("go", "--", f"--mcp-config={config}")
    assert (run["outcome"], run["warnings"]) == ("ok", [])
    assert cron.processes() == []


def test_processes_of_others_are_left_alone(cron, home):
    script = f"sleep 999 & exec {CLAUDE_CRON} run go"
    subprocess.run(["sh", "-c", script], env=home.env, cwd=home.project, check=True)
    assert [each.cmdline()[-1] for each in cron.processes()] == ["999"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_stops_a_loop_in_mid_turn(cron, api, home, number):
    api.replies = [detach(), say("never", delay=60)]
    loop = cron.loop("clear", "1h", "go", "--allowed-tools", "Bash")
    loop.expect(lambda: len(api.requests) == 2)
    loop.process.send_signal(number)
    assert (loop.wait().outcomes, loop.status) == (["stopped"], 0)
    assert "1 run (1 stopped)" in loop.err
    assert cron.processes() == []
    assert not list(home.path.glob("tmp/claude-cron-*"))


def test_stopped_run_exits_130(cron):
    running = cron.start("run", "go", "--json", "--verify", "touch verifying; sleep 999")
    running.expect((cron.home.project / "verifying").exists)
    assert (running.stop().outcomes, running.status) == (["stopped"], 130)
    assert cron.processes() == []


def test_under_nohup_a_hangup_is_ignored(cron):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    loop = cron.loop("clear", "2s", "go", "--max-runs", 2, preexec_fn=nohup)
    loop.expect(lambda: loop.runs)
    loop.process.send_signal(signal.SIGHUP)
    assert loop.wait().outcomes == ["ok", "ok"]


def test_reader_that_goes_away_stops_the_loop(cron):
    reader, writer = os.pipe()
    os.close(reader)
    assert cron.start("clear", "0.1", "go", stdout=writer).wait().status == 0
    assert cron.processes() == []


def test_after_sigkill_claude_ends_and_the_next_start_clears_up(cron, api, home):
    api.replies = [detach(), say("never", delay=60)]
    loop = cron.loop("clear", "1h", "go", "--allowed-tools", "Bash")
    loop.expect(lambda: len(api.requests) == 2)
    loop.process.kill()
    eventually(lambda: not cron.claudes())
    assert len(detached(cron)) == 1

    cron.run("next")
    assert cron.processes() == []
    assert [run["outcome"] for run in cron.history()] == ["failed", "ok"]
    assert "cut off" in cron.history()[0]["reason"]
    assert not list(home.path.glob("tmp/claude-cron-*"))
    assert not list(home.config.glob("projects/*/*.jsonl"))


@pytest.mark.parametrize("mode", ["restart", "clear"])
def test_descriptors_and_processes_stay_flat(cron, mode):
    loop = cron.loop(mode, "0.01", "go", "--stop-when", "test -e enough")
    process, counts = psutil.Process(loop.process.pid), {}

    def sample():
        counts.setdefault(len(loop.runs), []).append(process.num_fds())
        return len(loop.runs) >= 6

    loop.expect(sample)
    (cron.home.project / "enough").touch()
    assert set(loop.wait().outcomes) == {"ok"}
    assert min(counts[5]) <= max(counts[2])
