"""`mcp`: manage jobs from inside Claude."""

import json
import os
import subprocess
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from claude_cron.cli.common import base_option

SERVER = "claudecron"
_privileged_option = click.option(
    "--allow-privileged",
    is_flag=True,
    help="Let the model give jobs bypassPermissions, and change jobs that have it or secrets.",
)


@click.group(invoke_without_command=True)
@_privileged_option
@base_option
@click.pass_context
def mcp(ctx: click.Context, allow_privileged: bool, base: Path) -> None:
    """Serve the tools that manage jobs, over standard input and output."""
    if ctx.invoked_subcommand is None:
        from claude_cron.mcp.server import build

        build(base, allow_privileged).run()
    elif allow_privileged or ctx.get_parameter_source("base") is ParameterSource.COMMANDLINE:
        ctx.fail(f"put the options after `{ctx.invoked_subcommand}`")


@mcp.command()
@click.option("--print", "only_print", is_flag=True, help="Show Claude Desktop's configuration.")
@click.option("--claude", metavar="PATH", default="claude", help="The claude program.")
@_privileged_option
@base_option
def install(only_print: bool, claude: str, allow_privileged: bool, base: Path) -> int:
    """Register the server with Claude Code, for all your projects."""
    from claude_cron.claude.program import find_claude

    arguments = ["-P", "-m", "claude_cron", "mcp", f"--base-dir={base}"]
    if allow_privileged:
        arguments.append("--allow-privileged")
    if only_print:
        server = {"command": sys.executable, "args": arguments}
        click.echo(json.dumps({"mcpServers": {SERVER: server}}, indent=2))
        return 0
    add = [find_claude(claude, os.environ), "mcp", "add", "--scope=user", SERVER]
    if status := subprocess.run([*add, "--", sys.executable, *arguments]).returncode:
        click.echo(f"To replace one, first run `claude mcp remove {SERVER}`.", err=True)
    return status
