"""With somebody at the terminal."""

import re
import termios
import threading
from pathlib import Path

import pytest

from tests.rig.api import call, say

TOUCH = call("Bash", command="touch x.txt", description="d")


def last_row(terminal):
    return terminal.text.split("\n")[-1]


def test_restart_shows_the_tui_then_the_answer_and_a_countdown(cron, api):
    api.replies = [say("forty-two", delay=2)]
    terminal = cron.terminal("restart", "1h", "go")
    terminal.expect("Claude Code v")
    terminal.expect("next run in 59m")
    assert re.search(r"forty-two\nrun 1 ok · [\d.]+s · 120 tokens", terminal.text)
    assert b"\x1b[32mrun 1 ok" in terminal.raw


@pytest.mark.parametrize("renderer", ["fullscreen", "default"])
def test_clear_keeps_a_row_of_its_own_at_any_size(cron, api, home, renderer):
    home.write_settings(tui=renderer)
    home.env["NO_COLOR"] = "1"
    api.replies = [say("\n\n".join(f"paragraph {n}" for n in range(60)))]
    terminal = cron.terminal("clear", "1h", "go")
    terminal.expect(lambda: re.match(r"run 1 ok .* next run in", last_row(terminal)))
    assert "paragraph 59" in terminal.text
    assert b"\x1b[32mrun" not in terminal.raw

    terminal.resize(20, 70)
    terminal.expect(lambda: "\n" + "─" * 70 + "\n" in terminal.text)
    terminal.expect(lambda: last_row(terminal).startswith("run 1 ok"))
    assert terminal.text.count("run 1 ok") == 1


@pytest.mark.parametrize("keys", ["\x03", "\x1b[99;5u", "\x1b[27;5;99~"])
def test_ctrl_c_restores_the_terminal(cron, api, keys):
    api.replies = [say("never", delay=60)]
    terminal = cron.terminal("compact", "1h", "go")
    terminal.expect(lambda: api.requests)
    terminal.send(keys)
    terminal.expect("1 run (1 stopped)")
    assert terminal.wait() == 0
    assert termios.tcgetattr(terminal.child.child_fd)[3] & termios.ECHO
    left = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", terminal.raw))
    assert {mode for mode, state in left.items() if state == b"h"} == {b"7", b"25"}
    assert cron.processes() == []


def test_bare_command_asks(cron, api):
    terminal = cron.terminal("compact", "--max-runs", 1)
    for question, answer in ("Interval", "soon"), ("not a duration", "1m"), ("Prompt", "hello"):
        terminal.expect(question)
        terminal.send(answer + "\r")
    assert terminal.wait() == 0
    assert api.prompts == ["hello"]


@pytest.mark.parametrize("mode", ["clear", "compact"])
def test_draft_is_neither_sent_nor_lost(cron, api, mode):
    terminal = cron.terminal(mode, "3s", "go", "--from-end")
    terminal.expect("run 1 ok")
    terminal.send("my half-typed")
    terminal.expect("❯ my half-typed")
    sent = len(api.requests)
    terminal.expect(lambda: len(api.requests) >= sent + 2)
    terminal.expect("next run in")
    terminal.send(" thought")
    terminal.expect("❯ my half-typed thought")
    terminal.send("\r")
    terminal.expect(lambda: "my half-typed thought" in api.prompts)
    assert set(api.prompts) == {"go", "my half-typed thought"}


def test_draft_in_a_claude_that_ends_is_printed(cron, api):
    api.replies = [say("done", gate=(gate := threading.Event()))]
    terminal = cron.terminal("run", "go")
    terminal.expect(lambda: api.requests)
    terminal.send("remember the milk")
    terminal.expect("❯ remember the milk")
    gate.set()
    terminal.expect("not sent: remember the milk")
    assert terminal.wait() == 0


def test_draft_is_printed_after_ctrl_c(cron, api):
    terminal = cron.terminal("clear", "1h", "go")
    terminal.expect("run 1 ok")
    terminal.send("half a thought")
    terminal.expect("❯ half a thought")
    terminal.send("\x03")
    terminal.wait()
    assert "You had typed, but not sent: half a thought" in terminal.text


def test_answer_to_the_users_own_question_is_kept_and_is_no_runs(cron, api):
    gate = threading.Event()
    api.replies = [say("first"), say("my own answer", gate=gate, input_tokens=90_000)]
    terminal = cron.terminal("clear", "1h", "go", "--max-runs", 2, "--name", "mine")
    terminal.expect("run 1 ok")
    terminal.send("my own question")
    terminal.expect("❯ my own question")
    terminal.send("\r")
    terminal.expect(lambda: "my own question" in api.prompts)
    cron.start("exec", "mine")
    terminal.expect(cron.queued)  # the next run is due in the middle of their turn
    gate.set()
    terminal.expect("● my own answer")
    terminal.wait()
    assert "Claude answered you:\nmy own answer" in re.sub(" +\n", "\n", terminal.text)
    first, second = cron.records()
    assert (second.answer, second.tokens) == ("done", first.tokens)
    assert second.cost_usd == pytest.approx(first.cost_usd, abs=0.002)
    assert Path(first.transcript).exists()  # they have written in it, so it is theirs


def test_question_that_comes_just_after_the_reset_is_cleared_away_too(cron, api, home):
    wait = "touch ~/clearing; until [ -e ~/typed ]; do sleep 0.05; done"
    hook = {"matcher": "clear", "hooks": [{"type": "command", "command": wait, "timeout": 60}]}
    home.write_settings(hooks={"SessionEnd": [hook]})
    terminal = cron.terminal("clear", "1h", "go", "--max-runs", 2, "--name", "mine")
    terminal.expect("run 1 ok")
    cron.start("exec", "mine")
    terminal.expect((home.path / "clearing").exists)
    terminal.send("my own question")
    terminal.expect("my own question")
    terminal.send("\r")
    (home.path / "typed").touch()
    terminal.wait()
    assert api.prompts == ["go", "my own question", "go"]
    assert not api.requests[-1].mentions("my own question")
    first, second = cron.records()
    assert (second.tokens, "Claude answered you:" in terminal.text) == (first.tokens, True)


def test_person_can_grant_a_permission(cron, api, home):
    api.replies = [TOUCH]
    terminal = cron.terminal("run", "go", "--allowed-tools", "Read")
    terminal.expect("Do you want to proceed?")
    terminal.expect("waiting for you 1m5")
    terminal.send("\r")
    assert terminal.wait() == 0
    assert (home.project / "x.txt").exists()
    assert cron.processes() == []


def test_permission_is_refused_after_the_ask_timeout(cron, api, home):
    api.replies = [TOUCH]
    terminal = cron.terminal("run", "go", "--allowed-tools", "Read", "--ask-timeout", "3s")
    terminal.expect("Do you want to proceed?")
    assert terminal.wait() == 77
    assert api.requests[1].mentions("nobody is there")
    assert not (home.project / "x.txt").exists()


@pytest.mark.since("2.1.358")
def test_person_can_trust_the_folder(cron, api, home):
    home.write_state(projects={})
    terminal = cron.terminal("run", "go")
    terminal.expect("waiting for you 1m5")
    terminal.send("\x1b[B")
    terminal.expect("❯ Yes, I trust")
    terminal.send("\r")
    assert terminal.wait() == 0
    assert api.prompts == ["go"]


def test_person_can_refuse_to_trust_it(cron, home):
    home.write_state(projects={})
    terminal = cron.terminal("run", "go")
    terminal.expect("waiting for you 1m5")
    terminal.send("\x1b")
    assert terminal.wait() == 77


def test_answer_of_a_long_lived_job_stays_on_the_screen(cron, api):
    api.replies = [say("the answer")]
    cron.job("j", "go", type="claude", mode="clear")
    terminal = cron.terminal("exec", "j")
    assert terminal.wait() == 0
    assert "the answer" in terminal.text


def test_escape_stops_the_run_and_not_the_loop(cron, api):
    api.replies = [call("Bash", command="touch started; sleep 60", description="d")]
    terminal = cron.terminal("clear", "1s", "go", "--max-runs", 2, "--allowed-tools", "Bash")
    terminal.expect((cron.home.project / "started").exists)
    terminal.send("\x1b")
    assert terminal.wait() == 0
    assert [run["outcome"] for run in cron.history()] == ["stopped", "ok"]


def test_users_own_editor_still_opens(cron, home):
    home.env["EDITOR"] = str(home.write("ed", '#!/bin/sh\nprintf edited > "$1"\n', 0o755))
    terminal = cron.terminal("clear", "1h", "go")
    terminal.expect("run 1 ok")
    terminal.send("\x07")
    terminal.expect("❯ edited")
