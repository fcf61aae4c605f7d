"""Whatever fails between fork and exec, only one of us goes on."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.processes

# In a process of its own: a child that ran on would otherwise be a second pytest.
STARTER = """
import math, os, sys
from pathlib import Path
from claude_cron.system.broadcast import Broadcast
from claude_cron.system.child import Child
from claude_cron.system.reactor import Reactor

reactor = Reactor()
usual = dict(command=["/bin/true"], cwd=".", env={}, viewer=Broadcast(reactor, Path(), None))
try:
    child = Child(reactor, **usual | eval(sys.argv[1]))
    reactor.wait(lambda: child.exit_status is not None, math.inf)
    print(child.exit_status, *child.screen.lines)
except OSError as error:
    print(error)
finally:
    with open("went-on", "a") as file:
        print(os.getpid(), file=file)
"""


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ("dict(cwd='gone')", "No such file or directory: 'gone'"),
        ("dict(cwd='/dev/null')", "Not a directory: '/dev/null'"),
        ("dict(stdin=Path('gone'))", "No such file or directory: 'gone'"),
        ("dict(env={'A': '\\0'})", "embedded null byte"),
        ("dict(env={'A=B': 'C'})", "illegal environment variable name"),
        ("dict(env={'A': '\\ud800'})", "can't encode"),
        ("dict(command=['/bin/true', 'x' * 3_000_000])", "Argument list too long"),
        ("dict(command=['/no/such', 'x'])", "/no/such"),
    ],
)
def test_failure_to_start_is_told_by_the_parent_alone(tmp_path, changes, told):
    command = [sys.executable, "-c", STARTER, changes]
    assert told in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert len((tmp_path / "went-on").read_text().split()) == 1
