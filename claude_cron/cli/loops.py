"""`restart`, `clear`, `compact` and `run`: a job made from flags."""

import os
import re
import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import click

from claude_cron import __version__
from claude_cron.cli.common import Value, base_option, json_option, verbose_option
from claude_cron.model import parsers
from claude_cron.model.errors import UserError
from claude_cron.model.job import OPTIONS, Job
from claude_cron.model.options import Scope
from claude_cron.model.text import MAX_FILE_BYTES, decode
from claude_cron.model.times import parse_moment


class JobCommand(click.Command):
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
        ctx.params["claude_args"] = tuple(args[end + 1 :])
        return rest


def _command(name: str, scope: Scope, usage: str, example: str, help: str) -> click.Command:
    def callback(
        words: tuple[str, ...],
        prompt_file: str | None,
        base: Path,
        as_json: bool,
        verbose: bool,
        **options: Any,
    ) -> int:
        from claude_cron.cli.foreground import run_loop, run_once

        given = {key: value for key, value in options.items() if value not in (None, ())}
        positional = _Words(list(words), f"claude-cron {name} {example}")
        job = _job(name, positional, prompt_file, given)
        if job.every:
            return run_loop(job, base, as_json, verbose, job.every)
        return run_once(job, base, as_json, verbose)

    params: list[click.Parameter] = [
        click.Argument(["words"], nargs=-1, metavar=f"{usage} [-- CLAUDE_ARGS]"),
        click.Option(["--prompt-file"], metavar="FILE", help="Read the prompt there; - is stdin."),
        *(_flag(key) for key, option in OPTIONS.items() if scope in option.scope),
    ]
    help = f"{help}\n\n\b\n  claude-cron {name} {example}"
    command = JobCommand(name, callback=callback, params=params, help=help)
    version = click.version_option(
        __version__, "-v", "--version", message="claude-cron %(version)s"
    )
    return version(verbose_option(json_option(base_option(command))))


def _flag(key: str) -> click.Option:
    parser, help, _ = OPTIONS[key]
    flag = [f"--{key.replace('_', '-')}"]
    if parser is parsers.FLAG:
        return click.Option(flag, is_flag=True, help=help)
    return click.Option(
        flag, type=Value(parser), metavar=parser.metavar, multiple=parser.repeatable, help=help
    )


class _Words:
    """The positional arguments. Those that are missing are asked for, on a terminal."""

    def __init__(self, words: list[str], example: str) -> None:
        self.left, self.example = words, example

    def take(self, name: str, parser: parsers.Parser, question: str) -> Any:
        if not self.left:
            if not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise UserError(f"{name} is missing; for example: {self.example}")
            import readline  # noqa: F401 (without it, a terminal cuts a long line short)

            return click.prompt(question, type=Value(parser), err=not sys.stdout.isatty())
        try:
            return parser.parse(self.left.pop(0))
        except ValueError as error:
            raise UserError(f"{name} {error}") from None


def _job(command: str, words: _Words, prompt_file: str | None, options: dict[str, Any]) -> Job:
    if command != "run":
        options["mode"] = command
        options["every"] = words.take("INTERVAL", parsers.INTERVAL, "Interval, such as 30m")
    prompt = _read(prompt_file) if prompt_file else words.take("PROMPT", parsers.PROMPT, "Prompt")
    if command == "restart" and len(words.left) == 1 and re.match(r"[-.\d]", words.left[0]):
        options["idle_seconds"] = words.take("IDLE_SECONDS", parsers.INTERVAL, "")
    if words.left:
        remedy = "give PROMPT or --prompt-file" if prompt_file else "put the prompt in quotes"
        raise UserError(f"{words.left[0][:40]!r} is one argument too many; {remedy}")

    for key in options.keys() & {key for key in OPTIONS if OPTIONS[key].parser.repeatable}:
        options[key] = sum(options[key], ())
    options["workdir"] = os.path.abspath(os.path.expanduser(options.get("workdir", ".")))
    if not os.path.isdir(options["workdir"]):
        raise UserError(f"there is no folder {options['workdir']}; check --workdir")
    if options.get("driver") == "print" and "max_usage" in options:
        raise UserError("--max-usage needs the TUI; leave out --driver print")
    if "until" in options and parse_moment(options["until"], time.time()) <= time.time():
        raise UserError(f"--until {options['until']} has passed; give a time that is still to come")
    gist = "-".join(re.findall(r"\w+", prompt[:200].lower())[:4])[:32]
    return Job(
        prompt=prompt, loop_id="loop", ask_summary=False, **{"name": f"{command}:{gist}", **options}
    )


def _read(name: str) -> str:
    try:
        with click.open_file(os.path.expanduser(name), "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        return str(parsers.PROMPT.parse(decode(content)))
    except OSError as error:
        raise UserError(f"cannot read {name} ({error.strerror}); check --prompt-file") from None
    except ValueError as error:
        raise UserError(f"the prompt in {'stdin' if name == '-' else name} {error}") from None


restart = _command(
    "restart",
    Scope.RESTART,
    "INTERVAL PROMPT [IDLE_SECONDS]",
    '30m "triage new bug reports"',
    "Run PROMPT every INTERVAL, in a fresh Claude each time.\n\n"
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
