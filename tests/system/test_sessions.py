"""A note of a session counts only while that session is the one that we began."""

import os
import subprocess
import sys
import time

import pytest

from claude_cron.system.sessions import note_session, noted_processes

pytestmark = pytest.mark.processes


@pytest.fixture
def leader():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as process:
        yield process


@pytest.mark.parametrize(
    ("age", "is_ours"),
    [(0, True), (3600, False), (-3600, False)],
    ids=["ours", "an earlier session with the same id", "the clock was ahead"],
)
def test_a_note_must_be_as_new_as_a_member(tmp_path, leader, age, is_ours):
    note_session(tmp_path, leader.pid)
    os.utime(note := tmp_path / str(leader.pid), (time.time() - age,) * 2)
    assert [each.pid for each in noted_processes(tmp_path)] == ([leader.pid] if is_ours else [])
    assert note.exists() == is_ours


NEW_TERMINAL = """
import os, pty, psutil
from claude_cron.system.process_info import terminal_of
terminal_of(psutil.Process())
for _ in range(50):  # so that the next has a number that was not in use
    os.openpty()
pid, fd = pty.fork()
if not pid:
    print(flush=True), os.read(0, 1), os._exit(0)
os.read(fd, 1)
print(terminal_of(psutil.Process(pid)))
"""


def test_a_terminal_that_was_opened_after_the_first_look_is_seen():
    assert subprocess.check_output([sys.executable, "-c", NEW_TERMINAL]).startswith(b"/dev/")
