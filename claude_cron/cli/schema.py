"""`schema`: a job's fields, for editors and for people."""

import json

import click

from claude_cron.model.job_file import FIELDS
from claude_cron.model.options import Scope, flag_name

_INTRODUCTION = """\
# Fields

<!-- Made by `claude-cron schema --markdown`. -->

The header of a [job file](jobs.md) takes these. Those with a flag are options of the
[loops](loops.md) too.

| Field | Flag | Value | Meaning |
|---|---|---|---|"""


@click.command()
@click.option("--markdown", is_flag=True, help="Print the reference page instead.")
def schema(markdown: bool) -> None:
    """Print the JSON Schema of a job file's header."""
    if not markdown:
        properties = {
            k: parser.schema | {"description": help} for k, (parser, help, _) in FIELDS.items()
        }
        dialect = "https://json-schema.org/draft/2020-12/schema"
        header = {"$schema": dialect, "title": "claude-cron job", "type": "object"}
        click.echo(json.dumps(header | {"properties": properties}, indent=2))
        return
    click.echo(_INTRODUCTION)
    for key, (parser, help, scope) in FIELDS.items():
        flag = f"`{flag_name(key)}`" if scope & Scope.COMMANDS else ""
        value = parser.metavar.replace("|", ", ")
        click.echo(f"| `{key}` | {flag} | {value} | {help.replace('*', '&ast;')} |")
