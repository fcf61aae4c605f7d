"""Text is UTF-8 in every locale, and a job's own programs get the locale as it is."""

import subprocess
import sys

import pytest

from tests.rig.api import call, say

WORD = "żółw-日本-é"
SECRET = "pässwörd-秘密-0123"


@pytest.fixture(autouse=True, params=["ASCII", "Latin-1"])
def legacy_locale(request, home):
    home.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    if request.param == "Latin-1":
        home.env["LC_ALL"] = "en_US.ISO8859-1"  # which macOS has, and Linux has to build
        if sys.platform == "linux":
            build_latin_1(home)
    home.write(".claude/cron/.env", f"TOKEN={SECRET}\n", 0o600)


def build_latin_1(home):
    """From a character map and a definition of our own, since few systems have the sources."""
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(256))
    charmap = home.write("map", f"<code_set_name> ISO-8859-1\nCHARMAP\n{characters}END CHARMAP\n")
    source = home.write("source", "LC_CTYPE\nEND LC_CTYPE\n")
    target = home.path / home.env["LC_ALL"]
    subprocess.run(["localedef", "-c", "-f", charmap, "-i", source, target], capture_output=True)
    home.env["LOCPATH"] = str(home.path)
    home.shell('test "$(locale charmap)" = ISO-8859-1')


def shell_job(cron, home, **fields):
    (folder := home.project / WORD).mkdir()
    script = f'echo "$TOKEN $GREETING $CLAUDE_CRON_JOB {WORD}" | tee seen; echo $PYTHONUTF8 $LC_ALL'
    cron.job(WORD, script, workdir=str(folder), secrets="TOKEN", env={"GREETING": WORD}, **fields)
    return folder


def test_script_gets_its_secret_variables_and_folder(cron, home):
    folder = shell_job(cron, home)
    done = cron("exec", WORD)
    assert (folder / "seen").read_text() == f"{SECRET} {WORD} {WORD} {WORD}\n"
    assert done.out.endswith(f" {WORD} {WORD} {WORD}\n0 {home.env['LC_ALL']}\n")
    assert SECRET not in done.out
    for command in ["status"], ["history"], ["logs", 1]:
        assert WORD in cron(*command).out
    assert f"{WORD}s" in cron("exec", f"{WORD}s").err


def test_daemons_worker_and_sender_do_too(cron, home):
    told = home.path / "told"
    target = {"run": f'echo "$TOKEN {WORD}" > {told}.new; mv {told}.new {told}', "on": "result"}
    folder = shell_job(cron, home, every="1s", max_runs=1, notify=[target])
    daemon = cron.daemon()
    daemon.expect(told.exists)
    assert (folder / "seen").read_text() == f"{SECRET} {WORD} {WORD} {WORD}\n"
    assert told.read_text() == f"{SECRET} {WORD}\n"
    assert f"{WORD}: run 1 started" in daemon.stop().err


def test_claude_gets_its_prompt_and_secret(cron, api, home):
    home.write(".claude/commands/greet.md", "Greet $ARGUMENTS")
    api.replies = [call("Bash", command="printenv TOKEN > seen", description="d"), say(WORD)]
    cron.job("j", f"/greet {WORD}", type="claude", secrets="TOKEN", allowed_tools="Bash")
    assert cron.execute("j")["answer"] == WORD
    assert api.prompts[0].strip() == f"Greet {WORD}"
    assert (home.project / "seen").read_text() == f"{SECRET}\n"


def test_loop_gets_its_prompt_from_the_command_line(cron, api):
    assert cron.loop("clear", "1s", WORD, "--max-runs", 2).wait().outcomes == ["ok", "ok"]
    assert api.prompts == [WORD, WORD]


def test_run_tools_find_the_jobs_memory(cron, api):
    cron.job("żółw", "go", type="claude", memory=5)
    api.replies = [call("mcp__ccron__memory_summary_write", content=WORD), say("done")]
    assert [cron.execute("żółw")["outcome"] for _ in range(2)] == ["ok", "ok"]
    assert api.requests[-1].mentions(WORD)


def test_prompt_in_another_encoding_is_refused(cron, api):
    done = cron("run", "caf\udce9")
    assert (done.status, api.requests) == (2, [])
    assert "is not UTF-8 text" in done.err
