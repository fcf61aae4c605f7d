"""For a command that does no run, but may run a job's check or clear up after a killed one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from claude_cron.cli.common import say
from claude_cron.engine.display import Display
from claude_cron.engine.process import WorkerProcess
from claude_cron.system.reactor import Reactor, Stop


class _Notes(Display):
    def note(self, text: str) -> None:
        say(text, err=True)


@contextmanager
def open_process(base: Path) -> Iterator[WorkerProcess]:
    with closing(WorkerProcess(base, "", Reactor(), _Notes())) as process:
        try:
            yield process
        except Stop:
            raise click.Abort from None
