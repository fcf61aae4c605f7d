"""`restart`, `clear`, `compact` and `run`: a job made from flags."""

import os
import re
import sys
import time
from pathlib import Path
from typing import Any

import click

from claude_cron import __version__
from claude_cron.cli.common import (
    PromptCommand,
    Value,
    awake_option,
    base_option,
    json_option,
    verbose_option,
)
from claude_cron.model import parsers
from claude_cron.model.conflicts import refuse_conflicting_flags
from claude_cron.model.errors import UserError
from claude_cron.model.job import OPTIONS
from claude_cron.model.loop import LoopSpec
from claude_cron.model.options import Scope, flag_name
from claude_cron.model.times import parse_moment
from claude_cron.store.prompt_file import STDIN, read_prompt


class _AsTyped(Value):
    """Checks a value and leaves it as it was typed, which is how a loop is stored."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        super().convert(value, param, ctx)
        return value


def _command(name: str, scope: Scope, usage: str, example: str, help: str) -> click.Command:
    def callback(
        words: tuple[str, ...],
        prompt_file: str | None,
        passed_on: tuple[str, ...],
        base: Path,
        as_json: bool,
        verbose: bool,
        no_keep_awake: bool,
        detach: bool = False,
        **flags: Any,
    ) -> int:
        from claude_cron.cli.foreground import run_loop, run_once
        from claude_cron.views.display import Output

        positional = _Words(list(words), f"claude-cron {name} {example}")
        spec = _spec(name, positional, prompt_file, flags)._replace(claude_args=passed_on)
        output, stay_awake = Output(as_json, verbose), not no_keep_awake
        if scope is Scope.RUN:
            return run_once(spec.job(), base, output, stay_awake, spec)
        if detach:
            from claude_cron.cli.detach import run_detached

            return run_detached(spec, base, output, stay_awake)
        return run_loop(spec, base, output, stay_awake)

    params: list[click.Parameter] = [
        click.Argument(["words"], nargs=-1, metavar=f"{usage} [-- CLAUDE_ARGS]"),
        click.Option(
            ["--prompt-file"],
            metavar="FILE",
            help="Read the prompt there, for each run; - is stdin.",
        ),
        *(flag_for(key) for key, option in OPTIONS.items() if scope in option.scope),
    ]
    if scope is not Scope.RUN:
        about = "Run in the background, and outlive this terminal."
        params.insert(2, click.Option(["--detach"], is_flag=True, help=about))
    help = f"{help}\n\n\b\n  claude-cron {name} {example}"
    command = PromptCommand(name, callback=callback, params=params, help=help)
    version = click.version_option(
        __version__, "-v", "--version", message="claude-cron %(version)s"
    )
    return version(verbose_option(json_option(base_option(awake_option(command)))))


def flag_for(key: str) -> click.Option:
    parser, help, _ = OPTIONS[key]
    if parser is parsers.FLAG:
        return click.Option([flag_name(key)], is_flag=True, help=help)
    return click.Option(
        [flag_name(key)],
        type=_AsTyped(parser),
        metavar=parser.metavar,
        multiple=parser.repeatable,
        help=help,
    )


def typed_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as a LoopSpec has them."""
    given = {key: value for key, value in flags.items() if value}
    return given | {key: list(value) for key, value in given.items() if isinstance(value, tuple)}


class _Words:
    """The positional arguments. Those that are missing are asked for, on a terminal."""

    def __init__(self, words: list[str], example: str) -> None:
        self.left, self.example = words, example

    def take(self, name: str, parser: parsers.Parser, question: str) -> str:
        """The next one, checked, as it was typed."""
        if not self.left:
            if not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise UserError(f"{name} is missing; for example: {self.example}")
            import readline  # noqa: F401 (without it, a terminal cuts a long line short)

            return str(click.prompt(question, type=_AsTyped(parser), err=not sys.stdout.isatty()))
        try:
            parser.parse(self.left[0])
        except ValueError as error:
            raise UserError(f"{name} {error}") from None
        return self.left.pop(0)


def _spec(command: str, words: _Words, prompt_file: str | None, flags: dict[str, Any]) -> LoopSpec:
    options = typed_options(flags)
    if command != "run":
        options["every"] = words.take("INTERVAL", parsers.PERIOD, "Interval, such as 30m")
    if prompt_file:
        prompt = read_prompt(prompt_file := os.path.expanduser(prompt_file))
    else:
        prompt = parsers.PROMPT.parse(words.take("PROMPT", parsers.PROMPT, "Prompt"))
    if command == "restart" and len(words.left) == 1 and re.match(r"[-.\d]", words.left[0]):
        options["idle_seconds"] = words.take("IDLE_SECONDS", parsers.INTERVAL, "")
    if words.left:
        remedy = "give PROMPT or --prompt-file" if prompt_file else "put the prompt in quotes"
        raise UserError(f"{words.left[0][:40]!r} is one argument too many; {remedy}")

    workdir = os.path.abspath(os.path.expanduser(options.pop("workdir", ".")))
    if not os.path.isdir(workdir):
        raise UserError(f"there is no folder {workdir}; check --workdir")
    if os.sep in options.get("claude", ""):
        options["claude"] = os.path.abspath(os.path.expanduser(options["claude"]))
    spec = LoopSpec(command, workdir, prompt, options, _rereadable(prompt_file))
    job, now = spec.job(), time.time()
    refuse_conflicting_flags(job)
    if job.until and parse_moment(job.until, now) <= now:
        raise UserError(f"--until {job.until} has passed; give a time that is still to come")
    return spec


def _rereadable(path: str | None) -> str:
    """The absolute path, unless it is standard input or a pipe, which can be read only once."""
    if not path or path == STDIN or not os.path.isfile(path):
        return ""
    return "" if os.path.abspath(path).startswith(("/dev/", "/proc/")) else os.path.abspath(path)


restart = _command(
    "restart",
    Scope.RESTART,
    "INTERVAL PROMPT [IDLE_SECONDS]",
    '30m "triage new bug reports"',
    "Run PROMPT every INTERVAL, in a fresh Claude each time. An INTERVAL of 0 is back to back.\n\n"
    "IDLE_SECONDS (default 5) of a still screen end a turn, but only where Claude Code gives no "
    "better signal.",
)
clear = _command(
    "clear",
    Scope.RESET,
    "INTERVAL PROMPT",
    '1h "/loop 5m /add-test"',
    "Keep one Claude. Every INTERVAL, /clear it and send PROMPT again.\n\n"
    "While a /loop that PROMPT started is alive, PROMPT is not sent again.",
)
compact = _command(
    "compact",
    Scope.RESET,
    "INTERVAL PROMPT",
    '2h "carry on with the migration"',
    "Keep one Claude. Every INTERVAL, /compact it and send PROMPT again.\n\n"
    "While a /loop that PROMPT started is alive, PROMPT is not sent again.",
)
run = _command(
    "run",
    Scope.RUN,
    "PROMPT",
    '"summarise yesterday\'s commits"',
    "Run PROMPT once. The exit status tells the outcome: 0 ok, 1 failed, 75 limited, "
    "77 denied, blocked or auth, 124 timeout, 130 stopped.",
)
