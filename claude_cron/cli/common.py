"""Options and output that several commands have in common."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, islice
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from claude_cron.model.errors import UserError
from claude_cron.model.parsers import Parser
from claude_cron.model.text import printable
from claude_cron.store.base import DEFAULT

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from claude_cron.store.store import Store

COMPLETION_VARIABLE = "_CLAUDE_CRON_COMPLETE"  # through which a shell asks click
_IF_DAMAGED = "move it away, or start the daemon or a run, which sets it aside for you"
Style = Callable[[int, int, str], str]  # may colour a cell, given its row, column and text


class Value(click.ParamType[Any]):
    """One of our kinds of value, for click."""

    def __init__(self, parser: Parser) -> None:
        self.name, self._parse = parser.metavar, parser.parse
        self._choices = [str(word) for word in parser.schema.get("enum", ())]

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        if self.name in ("DIR", "PATH"):
            return click.Path(file_okay=self.name == "PATH").shell_complete(ctx, param, incomplete)
        return click.Choice(self._choices).shell_complete(ctx, param, incomplete)


class PromptCommand(click.Command):
    """Takes what follows `--` for Claude Code, and lets a prompt begin with a dash."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        takes_value = {
            flag
            for param in self.params
            if isinstance(param, click.Option) and not param.is_flag
            for flag in param.opts
        }
        options, words, remaining = [], [], iter(args[:end])
        for arg in remaining:
            if arg in takes_value:
                options += [arg, *islice(remaining, 1)]
            elif re.match(r"--[a-z][\w-]*(=|\Z)|-[a-zA-Z]\Z", arg):
                options.append(arg)
            else:
                words.append(arg)
        rest = super().parse_args(ctx, [*options, *(["--", *words] if words else [])])
        ctx.params["passed_on"] = tuple(args[end + 1 :])
        return rest


@contextmanager
def open_store(base: Path) -> Iterator[Store]:
    """The store, with each run and loop whose process has died marked as cut off."""
    from claude_cron.engine.cut_off import mark_cut_off
    from claude_cron.store.database import STORAGE_ERRORS, DatabaseError, is_damage
    from claude_cron.store.store import Store

    store = Store(base)
    try:
        with suppress(*STORAGE_ERRORS):  # a full disk can still be read
            if mark_cut_off(store):
                from claude_cron.notify.launcher import start_sender

                start_sender(store)
        yield store
    except (DatabaseError, PermissionError, NotADirectoryError, FileExistsError) as error:
        remedy = _IF_DAMAGED if is_damage(error) else "check --base-dir"
        raise UserError(f"cannot read {store.db.path} ({error}); {remedy}") from None


def _base(ctx: click.Context, _: click.Parameter, given: str | None) -> Path:
    before_command = ctx.find_root().params.get("base_dir")
    name = given or before_command or os.environ.get("CLAUDE_CRON_DIR") or DEFAULT
    return Path(name).expanduser().absolute()


def complete_job(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    from claude_cron.store.job_files import JobFiles

    files = JobFiles(ctx.params["base"])
    return _quoted(
        name for name in files.names() if name.startswith(incomplete) and files.read(name)
    )


def complete_loop(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    from claude_cron.store.store import Store

    store = Store(ctx.params.get("base") or _base(ctx, _, None))
    loops = store.loops.all() if store.db.path.exists() else []
    return _quoted(sorted({loop.name for loop in loops if loop.name.startswith(incomplete)}))


def _complete_either(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    return complete_job(ctx, param, incomplete) + complete_loop(ctx, param, incomplete)


def _quoted(names: Iterable[str]) -> list[str]:
    """Of the shells, only bash puts a name on the command line just as it gets it."""
    import shlex

    quote = shlex.quote if os.environ.get(COMPLETION_VARIABLE) == "bash_complete" else str
    return [quote(name) for name in names if name.isprintable()]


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
running_argument = click.argument("name", shell_complete=_complete_either)
optional_running_argument = click.argument("name", required=False, shell_complete=_complete_either)
job_option = click.option(
    "--job", metavar="NAME", shell_complete=_complete_either, help="Only this job's runs."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead.")
awake_option = click.option(
    "--no-keep-awake", is_flag=True, help="Let the machine go to sleep when it is idle."
)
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
    lines = ["  ".join(map(str.ljust, header, widths, strict=True))[:room]]
    for y, row in enumerate(rows):
        cells = (style(y, x, row[x].ljust(widths[x])[:left]) for x, left in shown)
        lines.append("  ".join(cells).rstrip())
    return lines


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], style: Style = lambda y, x, text: text
) -> None:
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    click.echo("\n".join(format_table(header, rows, style, room)))
