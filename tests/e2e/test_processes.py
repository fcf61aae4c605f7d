"""Nothing outlives a run, and nothing else is touched."""

import json
import os
import shutil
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
NOHUP = "nohup sleep 111 </dev/null >/dev/null 2>&1 &"
both_systems = pytest.mark.usefixtures("each_system")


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


def sleepers(cron):
    found = []
    for process in cron.processes():
        with suppress(psutil.NoSuchProcess):
            if (words := process.cmdline()) in (["sleep", "111"], ["sleep", "222"]):
                found.append(words[1])
    return sorted(found)


@both_systems
@pytest.mark.parametrize("mode", ["restart", "clear"])
def test_detached_child_ends_with_its_run(cron, api, mode):
    api.replies = [detach()]
    loop = cron.loop(mode, "1h", "go", "--allowed-tools", "Bash")
    (run,) = loop.expect(lambda: loop.runs)
    assert run["tools"][0]["result"] == "ok"
    assert detached(cron) == []
    (warning,) = run["warnings"]
    assert "python" in warning and "--keep-processes" in warning
    assert len(cron.claudes()) == (mode == "clear")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets us adopt orphans")
@pytest.mark.parametrize("mode", ["restart", "clear"])
def test_detached_child_with_an_empty_environment_ends(cron, api, mode):
    api.replies = [detach("env -i HOME=$HOME")]
    loop = cron.loop(mode, "1h", "go", "--allowed-tools", "Bash")
    (run,) = loop.expect(lambda: loop.runs)
    assert "python" in run["warnings"][0]
    assert detached(cron) == []


@both_systems
@pytest.mark.parametrize("driver", ["tui", "print"])
def test_nohup_child_of_claudes_ends_and_the_users_env_file_counts(cron, api, home, driver):
    home.env["CLAUDE_ENV_FILE"] = str(home.write("my env.sh", "export KILN=hot"))
    api.replies = [call("Bash", command=f"printenv KILN > kiln; {NOHUP}", description="d")]
    run = cron.run("go", "--allowed-tools", "Bash", "--driver", driver)
    assert (run["outcome"], sleepers(cron)) == ("ok", [])
    assert "(sleep)" in run["warnings"][0]
    assert (home.project / "kiln").read_text() == "hot\n"


@both_systems
@pytest.mark.parametrize(
    "start",
    [NOHUP, f"set -m; {NOHUP}", f"trap '' TERM; {NOHUP}"],
    ids=["nohup", "own group", "stubborn"],
)
def test_background_child_of_a_script_ends(cron, start):
    cron.job("j", start)
    run = cron.execute("j")
    assert (run["outcome"], cron.processes()) == ("ok", [])
    assert "ended what it left running" in run["warnings"][0]


def test_on_macos_a_descendant_is_followed_into_a_session_of_its_own(cron, macos):
    start = "import subprocess as s; print(s.Popen(['sleep', '111'], start_new_session=True).pid)"
    wait = 'until [ -e "$CLAUDE_CRON_SESSIONS/$(cat pid)" -a -s pid ]; do sleep 0.02; done'
    cron.job("j", f'{sys.executable} -uc "{start}; input()" > pid < <(touch pid; {wait}; echo)')
    run = cron.execute("j")
    assert (run["outcome"], cron.processes()) == ("ok", [])
    assert "sleep" in run["warnings"][0]


@both_systems
def test_after_sigkill_the_next_start_ends_a_scripts_child_and_not_the_users(cron, home):
    cron.job("j", f"{NOHUP}\necho begun\nsleep 999")
    cron.job("next", "true")
    running = cron.start("exec", "j")
    running.expect(lambda: sleepers(cron) and "begun" in running.out + running.err)
    running.process.kill()
    running.wait()
    home.shell(NOHUP.replace("111", "222"))
    eventually(lambda: sleepers(cron) == ["111", "222"])
    cron.execute("next")
    assert sleepers(cron) == ["222"]


def test_on_macos_a_runs_tmux_stays_whole(cron, home, macos):
    if not shutil.which("tmux", path=home.env["PATH"]):
        pytest.skip("tmux is not installed")
    cron.job("j", f"tmux -S ../socket -f /dev/null new -d 'sleep 222'\n{NOHUP}")
    assert cron.execute("j")["outcome"] == "ok"
    eventually(lambda: sleepers(cron) == ["222"])


@both_systems
def test_a_sweep_that_fails_does_not_prevent_the_record(cron, home):
    home.write("broken/psutil.py", "raise SystemError('no list of processes')")
    home.env["PYTHONPATH"] = f"{home.path}/broken:{home.env.get('PYTHONPATH', '')}"
    cron.job("j", NOHUP)
    run = cron.execute("j")
    assert (run["outcome"], cron.outcomes()) == ("ok", ["ok"])
    assert "could not look for what it left running" in run["warnings"][0]


@both_systems
def test_the_daemon_starts_and_sweeps(cron):
    cron.job("j", NOHUP, every="1h", run_at_once=True)
    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes())
    assert (cron.outcomes(), sleepers(cron)) == (["ok"], [])


@both_systems
def test_keep_processes(cron, api):
    api.replies = [detach()]
    assert cron.run("go", "--allowed-tools", "Bash", "--keep-processes")["outcome"] == "ok"
    cron.run("another run")
    assert len(detached(cron)) == 1


@both_systems
def test_mcp_server_that_ignores_eof_and_signals(cron, home):
    home.env["MCP_TIMEOUT"] = "1000"
    config = json.dumps({"mcpServers": {"stubborn": STUBBORN_SERVER}})
    run = cron.run("go", "--", f"--mcp-config={config}")
    assert (run["outcome"], run["warnings"]) == ("ok", [])
    assert cron.processes() == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets us adopt orphans")
def test_child_of_a_hook_ends_without_a_warning(cron, home):
    home.write_settings(hooks={"Stop": [{"hooks": [LINGERING_HOOK]}]})
    run = cron.run("go")
    assert (run["outcome"], run["warnings"]) == ("ok", [])
    assert cron.processes() == []


def test_on_macos_an_async_hook_is_waited_for(cron, home, macos):
    hook = {"type": "command", "command": "sleep 4; touch hooked", "async": True}
    home.write_settings(hooks={"Stop": [{"hooks": [hook]}]})
    assert cron.run("go")["outcome"] == "ok"
    assert (home.project / "hooked").exists()


def test_on_macos_a_background_command_is_not_taken_for_a_hook(cron, api, home, macos):
    hook = {"type": "command", "command": "true", "async": True, "timeout": 600}
    home.write_settings(hooks={"Stop": [{"hooks": [hook]}]})
    api.replies = [call("Bash", command="sleep 999", description="d", run_in_background=True)]
    run = cron.run("go", "--allowed-tools", "Bash", "--stall-timeout", "15s")
    assert (run["outcome"], cron.processes()) == ("ok", [])


@both_systems
def test_processes_of_others_are_left_alone(cron, home):
    script = f"sleep 999 & exec {CLAUDE_CRON} run go"
    subprocess.run(["sh", "-c", script], env=home.env, cwd=home.project, check=True)
    assert [each.cmdline()[-1] for each in cron.processes()] == ["999"]


@both_systems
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


@both_systems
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


@both_systems
def test_after_sigkill_claude_ends_and_the_next_start_clears_up(cron, api, home):
    api.replies = [detach(NOHUP), say("never", delay=60)]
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
