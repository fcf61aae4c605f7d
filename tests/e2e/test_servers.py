"""A run has started a server, such as tmux. What the user opens in it is theirs."""

import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.rig.api import call
from tests.rig.user import OnTerminal, eventually

TMUX = "tmux -S ../tmux.socket -f /dev/null"
# How a run starts each with a command, and how a person attaches to it.
MULTIPLEXERS = {
    "tmux": (f"{TMUX} new-session -d", f"{TMUX} attach"),
    "screen": ("screen -dmS run", "screen -r run"),
    "dtach": ("dtach -n ../dtach.socket", "dtach -a ../dtach.socket"),
}
LISTENER = """import socket
server = socket.create_server("../own.socket", family=socket.AF_UNIX)
while True:
    client, _ = server.accept()
    client.send(b"hello")
"""


def needs(program):
    if not shutil.which(program, path="/usr/bin:/bin"):
        pytest.skip(f"{program} is not installed")


@pytest.fixture
def shell(home):
    home.env["SCREENDIR"] = str(home.path / "screens")
    return lambda line: subprocess.run(line, shell=True, cwd=home.project, env=home.env, check=True)


def sleepers(cron):
    found = []
    for process in cron.processes():
        with suppress(psutil.Error):
            if (words := process.cmdline())[:1] == ["sleep"] and int(words[1][0]):
                found.append(words[1])
    return sorted(found)


def begin(cron, script):
    cron.job("j", f"{script}\ntouch begun\nuntil [ -e go ]; do sleep 0.02; done")
    running = cron.start("exec", "j", "--json")
    running.expect((cron.home.project / "begun").exists)
    return running


def finish(cron, running):
    (cron.home.project / "go").touch()
    (run,) = running.wait().runs
    return run["warnings"]


@pytest.mark.parametrize("program", MULTIPLEXERS)
def test_a_server_with_only_the_runs_command_is_ended_and_named(cron, shell, program):
    needs(program)
    running = begin(cron, f"{MULTIPLEXERS[program][0]} sleep 111")
    eventually(lambda: sleepers(cron))
    (warning,) = finish(cron, running)
    assert all(word in warning for word in (program, "sleep", "`keep_processes`"))
    assert cron.processes() == []


@pytest.mark.parametrize("program", MULTIPLEXERS)
def test_a_server_that_the_user_is_attached_to_stays(cron, home, shell, program):
    needs(program)
    start, attach = MULTIPLEXERS[program]
    running = begin(cron, f"{start} sed s/ping/pong/")
    eventually(lambda: any(each.name() == "sed" for each in cron.processes()))
    terminal = OnTerminal(["/bin/sh", "-c", attach], home)
    terminal.expect(lambda: terminal.send("ping 1\r") or "pong 1" in terminal.text)
    assert finish(cron, running) == []
    terminal.send("ping 2\r")
    terminal.expect("pong 2")


@pytest.mark.parametrize("ending", ["normal", "killed"])
def test_the_users_session_in_a_runs_tmux_stays(cron, shell, ending):
    needs("tmux")
    running = begin(cron, f"{TMUX} new-session -d 'sleep 111'\nsetsid sleep 112 &")
    shell(f"{TMUX} new-session -d -s mine 'setsid -f sleep 222; sleep 223'")
    eventually(lambda: sleepers(cron) == ["111", "112", "222", "223"])
    if ending == "killed":
        running.process.kill()
        running.wait()
        cron.job("next", "true")
        cron.execute("next")
    else:
        (warning,) = finish(cron, running)
        assert "tmux" not in warning
    assert sleepers(cron) == ["222", "223"]
    shell(f"{TMUX} has-session -t mine")


def test_the_users_session_in_a_tmux_that_claude_started_stays(cron, api, shell):
    needs("tmux")
    command = f"{TMUX} new -d 'sleep 111'; touch begun; until [ -e go ]; do sleep 0.02; done"
    api.replies = [call("Bash", command=command, description="d")]
    running = cron.start("run", "go", "--json", "--allowed-tools", "Bash")
    running.expect((cron.home.project / "begun").exists)
    shell(f"{TMUX} new-session -d -s mine 'sleep 222'")
    (warning,) = finish(cron, running)
    assert "(sleep); --keep-processes" in warning
    assert sleepers(cron) == ["222"]


def test_the_users_window_in_a_runs_screen_stays(cron, shell):
    needs("screen")
    running = begin(cron, "screen -dmS run sleep 111")
    eventually(lambda: sleepers(cron))
    shell("screen -S run -X screen sleep 222")
    eventually(lambda: len(sleepers(cron)) == 2)
    finish(cron, running)
    assert sleepers(cron) == ["222"]


def test_what_the_user_has_typed_into_a_runs_shell_stays(cron, shell):
    needs("tmux")
    running = begin(cron, f"{TMUX} new-session -d")
    shell(f"{TMUX} send-keys 'sleep 222' Enter")
    eventually(lambda: sleepers(cron))
    assert (finish(cron, running), sleepers(cron)) == ([], ["222"])


def test_a_server_that_the_user_is_connected_to_stays(cron, home):
    running = begin(cron, f"{sys.executable} -c {shlex.quote(LISTENER)} &")
    with socket.socket(socket.AF_UNIX) as client:
        eventually(lambda: client.connect_ex(str(home.path / "own.socket")) == 0)
        assert client.recv(5) == b"hello"
        assert finish(cron, running) == []
        assert len(cron.processes()) == 1


def test_a_run_inside_the_users_tmux_still_ends_what_it_left(cron, home):
    home.env["TMUX"] = f"{home.path}/tmux.socket,1,0"
    (warning,) = finish(cron, begin(cron, "sleep 111 &"))
    assert "(sleep)" in warning
    assert cron.processes() == []


def test_a_terminal_that_nobody_can_reach_is_ended(cron):
    keeper = "import pty; pty.spawn(['sh', '-c', 'sleep 111; true'])"
    running = begin(cron, f"{sys.executable} -c {shlex.quote(keeper)} &")
    eventually(lambda: sleepers(cron))
    assert finish(cron, running)
    assert cron.processes() == []
