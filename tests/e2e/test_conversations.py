"""A `compact` job's conversation outlasts its worker, and a slash command gets the job's memory."""

import json
import re
from itertools import count

import pytest

from tests.rig.api import answer_loops, call, look_around, loops_started, say
from tests.rig.user import eventually

SUMMARY = "What happened so far"  # what the stand-in compacts a conversation to
TOUCH = call("Bash", command="touch made")
MEMORY = ".claude/cron/memory/j/summary.md"


class GatedJob:
    """A job that is always due, and whose gate lets through one run for each call of `run`."""

    def __init__(self, cron):
        self._cron, self._edits = cron, count()

    def write(self, body="go", **fields):
        self._ticket = self._cron.home.path / f"ticket-{next(self._edits)}"
        usual = {"type": "claude", "mode": "compact", "every": "1s"}
        self._cron.job("j", body, enabled_if=f"rm {self._ticket}", **usual | fields)

    def run(self):
        """Let one run through, and return its record."""
        before = len(self._ended())
        self._ticket.touch()
        (ended,) = eventually(lambda: self._ended()[before:])
        return next(run for run in self._cron.history() if run["id"] == ended.id)

    def _ended(self):
        others = "running", "skipped", "missed"
        return [run for run in self._cron.records("j") if run.outcome not in others]


@pytest.fixture
def job(cron):
    return GatedJob(cron)


def transcripts(home, folder):
    return list(home.config.glob(f"{folder}/*.jsonl"))


def prompt_modes(home):
    """The permission mode of each prompt, by Claude Code's own transcript."""
    (transcript,) = transcripts(home, "cron/transcripts")
    rows = map(json.loads, transcript.read_text().splitlines())
    return [r["permissionMode"] for r in rows if r["type"] == "user" and "permissionMode" in r]


@pytest.mark.parametrize("gap", ["pause", "restart", "edit"])
def test_conversation_is_kept_and_its_past_does_not_count(cron, api, home, job, gap):
    api.replies = [look_around(), say("first", input_tokens=100_000)]
    job.write()
    daemon = cron.daemon()
    first = job.run()
    if gap == "pause":
        cron("pause", "j")
    elif gap == "restart":
        daemon.stop()
    else:
        job.write("go on", model="sonnet")
    eventually(lambda: transcripts(home, "cron/transcripts"))
    assert cron.claudes() == []
    if gap == "pause":
        cron("unpause", "j")
    elif gap == "restart":
        cron.daemon()
    second = job.run()
    assert (second["outcome"], second["warnings"]) == ("ok", [])
    assert second["session_id"] == first["session_id"]
    assert api.requests[-1].mentions(SUMMARY)
    assert (second["tokens"], second["tools"]) == (120, [])
    assert 0 < second["cost_usd"] < first["cost_usd"] / 10


def test_conversation_is_kept_though_its_prompts_were_redacted(cron, api, home, job):
    home.write(".claude/cron/.env", "TOKEN=a-long-secret-value\n", 0o600)
    job.write("use !`echo $TOKEN`", secrets=["TOKEN"])
    sessions = set()
    for _ in range(3):
        api.replies = [look_around()]
        daemon = cron.daemon()
        sessions.add(job.run()["session_id"])
        daemon.stop()
    assert len(sessions) == 1
    assert transcripts(home, "projects/*") == []


def test_transcript_that_is_gone_gives_a_new_conversation_and_a_warning(cron, home, job):
    job.write()
    daemon = cron.daemon()
    first = job.run()
    daemon.stop()
    transcripts(home, "cron/transcripts")[0].unlink()
    cron.daemon()
    second = job.run()
    assert second["outcome"] == "ok"
    assert second["session_id"] != first["session_id"]
    assert "is gone" in second["warnings"][0]


def test_conversation_that_the_user_has_written_in_is_left_to_them(cron, home, job):
    job.write()
    daemon = cron.daemon()
    first = job.run()
    daemon.stop()
    assert cron("resume", first["id"], "--", "--print", "my own question").status == 0
    (theirs,) = transcripts(home, "projects/*")
    content = theirs.read_bytes()
    daemon = cron.daemon()
    second = job.run()
    daemon.stop()
    assert (second["outcome"], second["warnings"]) == ("ok", [])
    assert second["session_id"] != first["session_id"]
    assert theirs.read_bytes() == content


@pytest.mark.parametrize("wide", ["bypassPermissions", "acceptEdits"])
def test_permission_mode_that_is_edited_away_does_not_come_back(cron, api, home, job, wide):
    home.env["IS_SANDBOX"] = "1"  # or else root may not bypass permissions
    home.write_settings(skipDangerousModePermissionPrompt=True, disableAutoMode="disable")
    api.replies = [look_around(), say("first"), TOUCH]
    job.write(permission_mode=wide)
    daemon = cron.daemon()
    job.run()
    job.write()
    assert job.run()["outcome"] == "denied"
    daemon.stop()
    assert prompt_modes(home) == [wide, "default"]
    assert not (home.project / "made").exists()


def test_resumed_conversation_has_the_mode_of_the_users_settings(cron, api, home, job):
    home.write_settings(permissions={"defaultMode": "dontAsk"})
    api.replies = [look_around()]
    job.write(permission_mode="acceptEdits")
    daemon = cron.daemon()
    job.run()
    job.write()
    job.run()
    daemon.stop()
    assert prompt_modes(home) == ["acceptEdits", "dontAsk"]


@pytest.mark.parametrize(
    "detour", [call("EnterPlanMode"), call("EnterWorktree", name="w")], ids=lambda reply: reply.tool
)
def test_resumed_conversation_starts_in_the_jobs_own_mode_and_folder(cron, api, home, job, detour):
    home.make_repository()
    home.write_settings(permissions={"allow": ["Bash"]})
    api.replies = [detour, say("first"), TOUCH]
    job.write()
    daemon = cron.daemon()
    job.run()
    daemon.stop()
    cron.daemon()
    assert job.run()["outcome"] == "ok"
    assert (home.project / "made").exists()
    assert api.requests[-1].mentions(SUMMARY)
    assert not api.requests[-1].mentions("Plan mode is active")


@pytest.mark.parametrize(("prompt", "loops"), [("/loop 1m tick", 1), ("/loop 1m tack", 2)])
def test_loop_comes_back_unless_the_prompt_has_changed(cron, api, prompt, loops):
    def sessions():
        return [run.session_id for run in cron.records("j") if run.outcome == "ok"]

    answer_loops(api)
    fields = {"type": "claude", "mode": "compact", "every": "2s", "permission_mode": "default"}
    cron.job("j", "/loop 1m tick", **fields)
    daemon = cron.daemon()
    daemon.expect(sessions)
    daemon.stop()
    before = len(sessions())
    cron.job("j", prompt, **fields)
    cron.daemon().expect(lambda: len(sessions()) > before)
    assert loops_started(api) == len(set(sessions())) == loops


@pytest.fixture
def command(home):
    home.write("project/.claude/commands/check.md", "Check <$ARGUMENTS>.")
    return "/check the frost"


def mentions(request, text):
    return json.dumps(request.body["messages"]).count(text)


@pytest.mark.parametrize(
    ("mode", "driver"), [("restart", "print"), ("clear", "tui"), ("compact", "tui")]
)
def test_slash_command_gets_the_current_memory_once(cron, api, home, job, command, mode, driver):
    job.write(command, memory=5, mode=mode, driver=driver)
    cron.daemon()
    processes = set()
    for word in "Apples", "Pears":
        home.write(MEMORY, f"{word} freeze first.")
        api.replies = [look_around()]
        run = job.run()
        assert (run["outcome"], run["warnings"]) == ("ok", [])
        assert api.requests[-1].mentions("Check <the frost>.")
        assert mentions(api.requests[-1], "freeze first") == mentions(api.requests[-1], word) == 1
        processes |= {process.pid for process in cron.claudes()}
    assert len(processes) == (1 if driver == "tui" else 0)
    assert not any(request.mentions("Pears") for request in api.compactions)


@pytest.mark.parametrize(("mode", "driver"), [("restart", "print"), ("clear", "tui")])
def test_long_memory_arrives_whole(cron, api, home, job, command, mode, driver):
    job.write(command, memory=5, mode=mode, driver=driver)
    cron.daemon()
    for lines, filler in (1, "x"), (1000, "x"), (1000, "🍐"):
        home.write(MEMORY, "".join(f"row-{n} {filler * 42}\n" for n in range(lines)))
        assert job.run()["warnings"] == []
        sent = json.dumps(api.requests[-1].body["messages"], ensure_ascii=False)
        assert sorted(map(int, re.findall(rf"row-(\d+) {filler}{{42}}", sent))) == [*range(lines)]


@pytest.mark.parametrize("prompt", ["/goal it is checked", "/loop 1m tick"])
def test_built_in_command_gets_the_memory(cron, api, home, job, prompt):
    home.write(MEMORY, "Apples freeze first.")
    job.write(prompt, memory=5, mode="restart")
    cron.daemon()
    assert job.run()["warnings"] == []
    assert mentions(api.requests[0], "Apples") == 1


@pytest.mark.parametrize("driver", ["tui", "print"])
def test_memory_that_cannot_be_given_without_hooks_is_warned_of(cron, home, job, command, driver):
    home.write_settings(disableAllHooks=True)
    home.write(MEMORY, "Apples freeze first.")
    job.write(command, memory=5, mode="restart", driver=driver)
    cron.daemon()
    run = job.run()
    assert run["outcome"] == "ok"
    assert "disableAllHooks" in run["warnings"][0]
