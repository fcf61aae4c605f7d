"""`completion`: the script with which a shell completes commands, options and job names."""

import click
from click.shell_completion import shell_complete

from claude_cron.cli.common import COMPLETION_VARIABLE


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> int:
    """Print the script that has your shell complete commands, options and job names.

    \b
      ~/.bashrc:                   eval "$(claude-cron completion bash)"
      ~/.zshrc, after compinit:    eval "$(claude-cron completion zsh)"
      ~/.config/fish/config.fish:  claude-cron completion fish | source
    """
    root = ctx.find_root().command
    return shell_complete(root, {}, "claude-cron", COMPLETION_VARIABLE, f"{shell}_source")
