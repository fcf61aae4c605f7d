"""Applying the queue in the background on Windows, where our daemon does not run."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import datetime
from html import escape
from pathlib import Path

from claude_cron.model.errors import UserError

_DEFINITION = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>Applies queued changes to Claude Desktop's scheduled tasks.</Description>
  </RegistrationInfo>
  <Triggers>
    <TimeTrigger>
      <Repetition><Interval>PT{minutes}M</Interval></Repetition>
      <StartBoundary>{start:%Y-%m-%dT%H:%M:%S}</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>P1D</ExecutionTimeLimit>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{program}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"""


def task_definition(python_args: list[str], every: float) -> str:
    return _DEFINITION.format(
        minutes=max(1, round(every / 60)),
        start=datetime.now(),
        program=escape(str(Path(sys.executable).with_name("pythonw.exe"))),  # opens no window
        arguments=escape(subprocess.list2cmdline(python_args)),
    )


def registered(name: str) -> str | None:
    """The definition of the task with that name, if there is one."""
    with suppress(UserError):
        return _schtasks("/Query", "/TN", name, "/XML").replace("\0", "")  # it may be UTF-16
    return None


def register(name: str, definition: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "task.xml")
        path.write_text(definition, "utf-16")
        _schtasks("/Create", "/TN", name, "/XML", str(path), "/F")


def unregister(name: str) -> None:
    _schtasks("/Delete", "/TN", name, "/F")


def _schtasks(*args: str) -> str:
    done = subprocess.run(["schtasks", *args], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UserError(f"schtasks {args[0]} failed: {done.stderr.strip()}; see Task Scheduler")
    return done.stdout
