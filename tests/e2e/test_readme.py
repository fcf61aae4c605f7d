"""The README's command lines work as they stand, in the permission mode that users start in."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.rig.api import call, classify, say

README = (Path(__file__).parents[2] / "README.md").read_text()
LOOPS, NIGHT, DAEMON = (
    [shlex.split(line, comments=True)[1:] for line in re.findall(r"(?m)^claude-cron .*", block)]
    for block in re.findall(r"(?s)```sh\n(.*?)```", README.replace("\\\n", ""))
)


@pytest.fixture(autouse=True)
def as_users_have_it(home):
    del home.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]


@pytest.mark.since("2.1.358")
@pytest.mark.parametrize("words", LOOPS, ids=lambda words: words[0])
def test_loops_in_auto_mode(cron, home, api, words):
    judged = []
    api.classifier = lambda request: judged.append(request) or classify(request, block=False)
    api.replies = [call("Bash", command='python3 -c \'open("made", "w")\''), say("all done")]
    if is_loop := "/loop" in words[-1]:
        api.replies.insert(0, call("CronCreate", cron="*/5 * * * *", prompt="/add-test"))
    terminal = cron.terminal(*words)
    terminal.expect("the loop is running" if is_loop else "run 1 ok")
    terminal.send("\x03")
    terminal.wait()
    assert [(run.outcome, run.answer) for run in cron.records()] == [("ok", "all done")]
    assert judged
    assert (home.project / "made").exists()


@pytest.mark.since("2.1.358")
def test_the_night_in_auto_mode(cron, home, api):
    home.write("bin/pytest", "#!/bin/sh\n", 0o755)
    home.make_repository()
    api.replies = [call("Bash", command="touch test_new.py"), say("Add a test")]
    loop, review = (cron(*words) for words in NIGHT)
    assert "3 runs in a row changed nothing" in loop.err
    assert "1 commit on claude-cron/tests, for main" in review.out


def test_daemon_lines(cron, home):
    for manager in "systemctl", "launchctl":
        home.write(f"bin/{manager}", "#!/bin/sh\n", 0o755)
    done = {words[0]: cron(*words) for words in DAEMON}
    assert [name for name, command in done.items() if command.status] == ["doctor"]
    assert "1 ok" in done["report"].out
    # No service manager runs here, and the service would not get this shell's dummy key.
    checks = json.loads(cron("doctor", "--json").out)["checks"]
    assert {each["check"] for each in checks if each["level"] == "failed"} == {"service", "daemon"}
