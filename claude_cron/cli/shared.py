"""Options and output that several commands have in common."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from claude_cron.core.kinds import Kind
from claude_cron.core.text import printable
from claude_cron.store.base import DEFAULT


class Value(click.ParamType[Any]):
    """One of our kinds of value, for click."""

    def __init__(self, kind: Kind) -> None:
        self.name, self._parse = kind.metavar, kind.parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _base(ctx: click.Context, _: click.Parameter, given: str | None) -> Path:
    before_command = ctx.find_root().params.get("base_dir")
    name = given or before_command or os.environ.get("CLAUDE_CRON_DIR") or DEFAULT
    return Path(name).expanduser().absolute()


base_option = click.option(
    "-b",
    "--base-dir",
    "base",
    metavar="DIR",
    callback=_base,
    help=f"Where to keep things. Default: $CLAUDE_CRON_DIR, or {DEFAULT}.",
)
job_argument = click.argument("name", metavar="JOB")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead.")
verbose_option = click.option("--verbose", is_flag=True, help="Tell each step, and its cause.")


def say(text: str, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], style: Callable[[int, int, str], str]
) -> None:
    """Aligned columns. `style(row, column, text)` may colour a cell."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    widths[-1] = 0
    lines = ["  ".join(map(str.ljust, header, widths))]
    for y, row in enumerate(rows):
        cells = (style(y, x, cell.ljust(widths[x])) for x, cell in enumerate(row))
        lines.append("  ".join(cells).rstrip())
    click.echo("\n".join(lines))
