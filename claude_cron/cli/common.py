"""Options and output that several commands have in common."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from claude_cron.model.parsers import Parser
from claude_cron.model.text import printable
from claude_cron.store.base import DEFAULT

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMPLETION_VARIABLE = "_CLAUDE_CRON_COMPLETE"  # through which a shell asks click
Style = Callable[[int, int, str], str]  # may colour a cell, given its row, column and text


class Value(click.ParamType[Any]):
    """One of our kinds of value, for click."""

    def __init__(self, parser: Parser) -> None:
        self.name, self._parse = parser.metavar, parser.parse
        self._choices = parser.schema.get("enum")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list["CompletionItem"]:
        if self.name in ("DIR", "PATH"):
            return click.Path(file_okay=self.name == "PATH").shell_complete(ctx, param, incomplete)
        return click.Choice(self._choices or []).shell_complete(ctx, param, incomplete)


def _base(ctx: click.Context, _: click.Parameter, given: str | None) -> Path:
    before_command = ctx.find_root().params.get("base_dir")
    name = given or before_command or os.environ.get("CLAUDE_CRON_DIR") or DEFAULT
    return Path(name).expanduser().absolute()


def complete_job(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    import shlex

    from claude_cron.store.job_files import JobFiles

    files = JobFiles(ctx.params["base"])
    names = [name for name in files.names() if name.startswith(incomplete) and name.isprintable()]
    # Of the shells, only bash puts a name on the command line just as it gets it.
    quote = shlex.quote if os.environ.get(COMPLETION_VARIABLE) == "bash_complete" else str
    return [quote(name) for name in names if files.read(name)]


base_option = click.option(
    "-b",
    "--base-dir",
    "base",
    metavar="DIR",
    callback=_base,
    shell_complete=click.Path(file_okay=False).shell_complete,
    help=f"Where to keep things. Default: $CLAUDE_CRON_DIR, or {DEFAULT}.",
)
job_argument = click.argument("name", metavar="JOB", shell_complete=complete_job)
optional_job_argument = click.argument(
    "name", metavar="[JOB]", required=False, shell_complete=complete_job
)
job_option = click.option(
    "--job", metavar="NAME", shell_complete=complete_job, help="Only this job's runs."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead.")
verbose_option = click.option("--verbose", is_flag=True, help="Tell each step, and its cause.")


def say(text: str, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], style: Style, room: int | None = None
) -> list[str]:
    """Aligned columns, cut off where the room ends."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    starts = list(accumulate((width + 2 for width in widths[:-1]), initial=0))
    shown = [(x, room and room - start) for x, start in enumerate(starts) if start < (room or inf)]
    widths[-1] = 0
    lines = ["  ".join(map(str.ljust, header, widths))[:room]]
    for y, row in enumerate(rows):
        cells = (style(y, x, row[x].ljust(widths[x])[:left]) for x, left in shown)
        lines.append("  ".join(cells).rstrip())
    return lines


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], style: Style = lambda y, x, text: text
) -> None:
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    click.echo("\n".join(format_table(header, rows, style, room)))
