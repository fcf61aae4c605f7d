"""`new`: writes a job file, from flags or from a loop."""

import os
import time
from pathlib import Path
from typing import Any

import click

from claude_cron.cli.common import PromptCommand, base_option, complete_loop, open_store, say
from claude_cron.cli.jobs import review
from claude_cron.engine.names import find_loop
from claude_cron.model.errors import UserError
from claude_cron.model.job_file import FIELDS
from claude_cron.model.loop_to_job import job_fields
from claude_cron.model.options import flag_name
from claude_cron.model.redaction import MASK
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.store.memory import Memory
from claude_cron.store.prompt_file import read_prompt

_TIMERS = {"schedule", "at"}
_OF_AN_INTERVAL = "every", "run_at_once", "from_end"


def _new(
    name: str,
    prompt: str | None,
    prompt_file: str | None,
    loop: str | None,
    env: tuple[str, ...],
    passed_on: tuple[str, ...],
    base: Path,
    **flags: str | None,
) -> int:
    if prompt and prompt_file:
        raise UserError("there are two prompts; give PROMPT or --prompt-file")
    if passed_on and flags["claude_args"]:
        raise UserError("give the arguments for claude after `--` or in --claude-args, not both")
    fields: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    if "workdir" in fields or not loop:
        fields["workdir"] = os.path.abspath(os.path.expanduser(fields.get("workdir", ".")))
    if env:
        fields["env"] = dict(map(_assignment, env))
    if passed_on:
        fields["claude_args"] = list(passed_on)
    if prompt_file:
        prompt = read_prompt(os.path.expanduser(prompt_file))

    if loop:
        return review(_write_loop(name, loop, fields, prompt, base), base)
    if not prompt:  # it must not run before it says what to do
        fields["enabled"] = False
    file = _write(name, fields, prompt or "Say here what is to be done.", base)
    if not prompt:
        say(f"It is paused. Next: `claude-cron edit {name}`, then `claude-cron unpause {name}`.")
    return review(file, base)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UserError("--env takes NAME=VALUE")
    return name, value


def _write(name: str, fields: dict[str, Any], prompt: str, base: Path) -> JobFile:
    file = JobFiles(base).create(
        name, {key: fields[key] for key in FIELDS if key in fields}, prompt
    )
    say(f"Wrote {file.path}")
    return file


def _write_loop(
    name: str, loop_name: str, given: dict[str, Any], prompt: str | None, base: Path
) -> JobFile:
    """Write a loop as a job. The fields and the prompt that are given overrule the loop's."""
    with open_store(base) as store:
        loop = find_loop(store, loop_name)
        spec = store.loops.spec(loop)
    fields, notes = job_fields(spec, loop.started_at, time.time())
    if given.keys() & _TIMERS:
        fields = {key: value for key, value in fields.items() if key not in _OF_AN_INTERVAL}
    if spec.prompt_file and not prompt:
        try:
            prompt = read_prompt(spec.prompt_file)
            notes.append(f"the job has its own copy of the text in {spec.prompt_file}")
        except UserError as error:
            notes.append(f"{error}; the job has the text that the loop started with")
    if spec.is_redacted:
        fields["enabled"] = False
        notes.append(
            f"it is paused, as a secret was stored as {MASK}; edit it, and then unpause it"
        )
    if not loop.is_over:
        notes.append(f"the loop still runs; `claude-cron stop {loop.pid}` ends it")

    prompt = prompt or spec.prompt
    if prompt[0].isspace() and prompt.lstrip().startswith("/"):
        problem = "a job's text cannot begin with a space, and without it this is a slash command"
        raise UserError(f"{problem}; give another PROMPT")
    file = _write(name, fields | given, prompt, base)
    Memory(base, loop.key).copy_to(Memory(base, file.name))
    for note in notes:
        say(f"Note: {note}")
    return file


new = base_option(
    PromptCommand(
        "new",
        callback=_new,
        help="""Write a job file. Without a prompt, it is a paused one for you to edit.

        \b
          claude-cron new digest --schedule "0 8 * * mon-fri" "sum up yesterday's commits"
          claude-cron new nightly --from tests
        """,
        params=[
            click.Argument(["name"]),
            click.Argument(["prompt"], required=False, metavar="[PROMPT] [-- CLAUDE_ARGS]"),
            click.Option(
                ["--from", "loop"],
                metavar="LOOP",
                shell_complete=complete_loop,
                help="Copy a running or ended loop. Other flags overrule its own.",
            ),
            click.Option(["--prompt-file"], metavar="FILE", help="Copy the prompt; - is stdin."),
            click.Option(["--env"], metavar="NAME=VALUE", multiple=True, help=FIELDS["env"].help),
            *(
                click.Option([flag_name(key)], metavar=option.parser.metavar, help=option.help)
                for key, option in FIELDS.items()
                if key != "env"
            ),
        ],
    )
)
