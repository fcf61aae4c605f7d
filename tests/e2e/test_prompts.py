"""The model receives the prompt as written, once, as the user's own words."""

import json
from unicodedata import normalize

import pytest

from tests.rig.api import look_around, say

AWKWARD = {
    "lines and tabs": "first\n\tsecond\n\n  third\tend\nfourth",
    "200 KB": "a line of the report, with a\ttab\n" * 6500 + "end",
    "scripts": "日本語 עברית می\u200cخواهم हिन्दी e\u0301 👨\u200d👩\u200d👧 ❤️",
    "bang": "!touch ran.txt",
    "dash": "--help me with this",
    "subcommand": "update",
    "backslash": "C:\\temp\\",
    "emoji code": "well done :smile",
    "mention": "look at @no",
    "path": "/tmp is full",
    "no letters": "???",
}


@pytest.mark.parametrize("prompt", AWKWARD.values(), ids=AWKWARD)
def test_arrives_exactly_in_a_new_and_in_a_running_claude(cron, api, home, prompt):
    given = [prompt] if len(prompt) < 1000 else ["--prompt-file", "-"]
    loop = cron.loop("clear", "1s", *given, "--max-runs", 2, stdin=prompt).wait()
    assert loop.outcomes == ["ok", "ok"]
    assert api.prompts in ([prompt, prompt], [prompt, normalize("NFC", prompt)])  # older releases
    assert loop.err.count("started Claude Code") == 1
    assert not any(request.mentions("pasted_content") for request in api.requests)
    assert not (home.project / "ran.txt").exists()


@pytest.mark.parametrize(
    ("mode", "arguments"), [("restart", " a"), ("clear", " a\tb\nc\nd\ne"), ("compact", "")]
)
def test_slash_command_runs_with_its_arguments(cron, api, home, mode, arguments):
    home.write(".claude/commands/greet.md", "Greet <$ARGUMENTS>")
    loop = cron.loop(mode, "1s", f"/greet{arguments}", "--max-runs", 2).wait()
    assert loop.outcomes == ["ok", "ok"]
    assert [prompt.strip() for prompt in api.prompts] == [f"Greet <{arguments.strip()}>"] * 2


def test_unknown_command_is_named(cron, api):
    run = cron.run("/add something")
    assert (run["outcome"], run["status"]) == ("failed", 1)
    assert "no command /add;" in run["reason"]
    assert not api.requests


@pytest.mark.since("2.1.358")
def test_invisible_characters_do_not_hold_up_delivery(cron, api):
    loop = cron.loop("clear", "1s", "zero\u200bwidth", "--max-runs", 2).wait()
    assert loop.outcomes == ["ok", "ok"]
    assert len(api.requests) == 2


def test_prompt_is_not_in_claudes_arguments(cron, api):
    api.replies = [say("done", delay=60)]
    running = cron.start("run", "--prompt-file", "-", stdin="confidential words")
    running.expect(lambda: api.requests)
    assert "confidential" not in " ".join(cron.claudes()[0].cmdline())


def test_prompt_file_saved_on_windows(cron, api, home):
    (home.project / "p.md").write_bytes("\ufeffone\r\ntwo\r\n".encode())
    assert cron.run("--prompt-file", "p.md")["outcome"] == "ok"
    assert api.prompts == ["one\ntwo"]


def rebind(home, bindings):
    keys = {"bindings": [{"context": "Chat", "bindings": bindings}]}
    home.write(".claude/keybindings.json", json.dumps(keys))


@pytest.mark.parametrize(
    ("mode", "customise"),
    [
        ("clear", lambda home: home.write_settings(editorMode="vim")),
        ("compact", lambda home: home.write_settings(tui="default")),
        ("clear", lambda home: rebind(home, {"enter": "chat:newline"})),
        ("clear", lambda home: rebind(home, {"ctrl+g": None})),
        ("compact", lambda home: rebind(home, {"ctrl+g": None})),
    ],
    ids=["vim", "classic renderer", "Enter rebound", "no Ctrl+G, clear", "no Ctrl+G, compact"],
)
def test_arrives_whatever_the_users_setup(cron, api, home, customise, mode):
    customise(home)
    api.replies = [look_around()]
    prompt = "\n".join(f"line {n}" for n in range(60))
    assert cron.loop(mode, "1s", prompt, "--max-runs", 2).wait().outcomes == ["ok", "ok"]
    assert api.prompts == [prompt, prompt]
    assert len(api.compactions) == (mode == "compact")
