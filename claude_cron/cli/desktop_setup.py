"""`desktop skill`, `install` and `uninstall`."""

import json
import re
import shlex
import subprocess
import sys
from importlib.resources import files
from string import Template

import click

from claude_cron.cli.desktop_shared import Site, say, with_site
from claude_cron.core.errors import UserError
from claude_cron.desktop import places
from claude_cron.desktop.files import replace
from claude_cron.desktop.plan import this_host

ON_WINDOWS = sys.platform == "win32"
_print_option = click.option("--print", "only_print", is_flag=True, help="Show it instead.")


@click.command()
@_print_option
@click.option("--force", is_flag=True, help="Replace a copy that differs.")
@with_site
def skill(site: Site, only_print: bool, force: bool) -> None:
    """Install a skill for tasks that look after the others."""
    template = files("claude_cron.desktop").joinpath("skill.md").read_text("utf-8")
    flags = (subprocess.list2cmdline if ON_WINDOWS else shlex.join)(site.flags())
    text = Template(template).substitute(
        care=site.care.folder, flags=flags, host=json.dumps(this_host())
    )
    if only_print:
        say(text.rstrip())
        return
    # Cowork sees only granted folders, and the care folder may be synced between machines.
    guide = site.care.folder / "GUIDE-{}.md".format(re.sub(r"\W", "-", this_host()))
    paths = [places.claude_config() / "skills/desktop-task-care/SKILL.md", guide]
    for path in paths:
        if not force and path.exists() and path.read_bytes() != text.encode():
            raise UserError(f"{path} differs from this version; --force replaces it")
    for path in paths:
        replace(path, text.encode())
        say(f"Wrote {path}")
    say(f'A maintenance task\'s prompt can now be: "Follow {guide} in the role task-care."')
