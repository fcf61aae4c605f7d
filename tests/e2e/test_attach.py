"""Looking in on a TUI that another process drives."""

import signal
import stat
import threading

from tests.rig.api import call, say


def test_watching_shows_the_screen_types_nothing_and_detaches(cron, api, home):
    api.replies = [say("the first answer")]
    cron.job("j", "go", type="claude", every="1h", mode="clear")
    cron.daemon().expect(lambda: cron.outcomes() == ["ok"])
    (socket,) = home.path.glob("tmp/claude-cron-*/attach")
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700

    watcher = cron.terminal("attach", "j")
    watcher.expect("the first answer")
    watcher.expect("watching only")
    watcher.send("ignored\r")
    driver = cron.terminal("attach", "j", "--control", rows=25, columns=80)
    driver.expect("the first answer")
    api.replies = [say("the second answer")]
    driver.send("steer")
    driver.expect("❯ steer")
    driver.send("\r")
    watcher.expect("the second answer")
    assert api.prompts[1:] == ["steer"]
    for terminal in watcher, driver:
        terminal.send("\x03")
        terminal.expect("Detached; j goes on")
    assert len(cron.claudes()) == 1


def test_whoever_is_in_control_is_asked(cron, api, home):
    touch = call("Bash", command="touch x.txt", description="d")
    api.replies, touch.gate = [touch], threading.Event()
    running = cron.start("run", "go", "--name", "mine", "--allowed-tools", "Read")
    running.expect(lambda: api.requests)
    terminal = cron.terminal("attach", "mine", "--control")
    terminal.expect("❯ go")
    terminal.expect(lambda: list(home.path.glob("tmp/claude-cron-*/attended")))
    touch.gate.set()
    terminal.expect("Do you want to proceed?")
    running.expect(lambda: "asking" in cron("logs").out)
    terminal.send("\r")
    terminal.expect("mine has ended")
    assert running.wait().status == 0
    assert (home.project / "x.txt").exists()


def test_viewer_that_stalls_holds_up_nothing(cron, api):
    api.default = lambda request: say("\n\n".join(f"{len(api.requests)} {n}" for n in range(300)))
    loop = cron.loop("clear", "0.1", "go", "--name", "busy")
    loop.expect(lambda: loop.runs)
    terminal = cron.terminal("attach", "busy")
    terminal.expect("watching only")
    terminal.child.kill(signal.SIGSTOP)
    runs = len(loop.runs)
    loop.expect(lambda: len(loop.runs) > runs + 5)
    assert {run["outcome"] for run in loop.runs} == {"ok"}


def test_nothing_to_attach_to(cron):
    assert "there is no job nosuch" in cron("attach", "nosuch").err
    cron.job("j", "go", type="claude")
    done = cron("attach", "j")
    assert done.status == 1
    assert "no TUI open" in done.err
