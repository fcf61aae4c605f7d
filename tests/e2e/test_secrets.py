"""No secret is in anything that we store or send, whether the job has named it or not."""

import json

import pytest

from claude_cron.claude.redacted_transcript import redact_transcript
from claude_cron.model.redaction import Redactor
from tests.rig.api import call, say
from tests.rig.home import DUMMY_KEY

NAMED, UNNAMED = 'pa"ss', "a-long-unnamed-token"


@pytest.fixture(autouse=True)
def env_file(home):
    lines = f"NAMED='{NAMED}'\nDEBUG=1\nOTHER={UNNAMED}\n"
    return home.write(".claude/cron/.env", lines, 0o600)


def stored(home):
    files = [path for path in (home.config / "cron").rglob("*") if path.is_file()]
    files += [*home.project.glob("told*")]
    return b"".join(path.read_bytes() for path in files if path.name != ".env").decode("latin-1")


@pytest.mark.parametrize("driver", ["tui", "print"])
def test_run_that_prints_secrets_leaves_none_and_can_be_resumed(cron, home, api, driver):
    said = f"1: {NAMED} {UNNAMED} {DUMMY_KEY}"
    home.write("project/leak", said + "\n" + "padding\n" * 20_000)
    fields = {"secrets": ["NAMED"], "memory": 5, "notify": {"file": "told"}, "driver": driver}
    cron.job("a", "go", type="claude", allowed_tools=["Bash"], **fields)
    api.replies = [
        call("Bash", command="cat leak"),  # so long that Claude Code keeps it in a file
        call("mcp__ccron__memory_log_write", content=said),
        say(said),
    ]
    assert cron.execute("a")["answer"] == "1: *** *** ***"
    everything = stored(home)
    assert "padding" in everything
    for secret in NAMED, json.dumps(NAMED)[1:-1], UNNAMED, DUMMY_KEY:
        assert secret not in everything

    assert cron("resume", 1, "--", "-p", "and now?").status == 0
    assert api.requests[-1].mentions("1: *** *** ***")


def test_script_that_names_no_secret_is_redacted_even_if_the_file_is_faulty(cron, home, env_file):
    env_file.write_text(f"not a binding\nOTHER={UNNAMED}\n")
    env_file.chmod(0o644)
    cron.job("a", f"cut -d= -f2 {env_file} | tail -1; echo $ANTHROPIC_API_KEY")
    assert cron.execute("a")["answer"] == "***\n***"


def test_event_from_a_hook_is_stored_without_secrets(cron, home):
    cron.job("a", 'echo "$PROMPT"', hook={"event": "UserPromptSubmit"})
    daemon = cron.daemon()
    event = {"hook_event_name": "UserPromptSubmit", "prompt": f"use {UNNAMED}"}
    home.write("event", json.dumps(event)).rename(home.config / "cron/events/1.json")
    daemon.expect(lambda: cron.outcomes() == ["ok"])
    assert cron.records()[0].event["prompt"] == "use ***"


def test_transcript_of_a_killed_run_is_redacted_too(cron, home, api):
    api.replies = [call("Bash", command=f"echo {UNNAMED} $NAMED"), say("never", delay=60)]
    cron.job("a", "go", type="claude", secrets=["NAMED"], allowed_tools=["Bash"])
    killed = cron.start("exec", "a")
    killed.expect(
        lambda: any(UNNAMED in p.read_text() for p in home.config.glob("projects/*/*.jsonl"))
    )
    killed.expect(lambda: len(api.requests) == 2)
    killed.process.kill()
    killed.wait()
    cron.run("next")
    assert len(list(home.config.glob("cron/transcripts/*.jsonl"))) == 2
    assert UNNAMED not in stored(home)
    assert json.dumps(NAMED)[1:-1] not in stored(home)


def test_thinking_that_held_a_secret_loses_its_signature(tmp_path):
    blocks = [
        {"type": "thinking", "thinking": "\x1b[1mfine", "signature": "s"},
        {"type": "thinking", "thinking": f"it is {UNNAMED}", "signature": "s"},
    ]
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"content": blocks}) + f'\n{{"{UNNAMED}')
    redact_transcript(path, Redactor([UNNAMED]))
    row, unfinished = path.read_text().splitlines()
    assert json.loads(row)["content"] == [blocks[0], {"type": "text", "text": "it is ***"}]
    assert unfinished == '{"***'
