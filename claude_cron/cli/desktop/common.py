"""What the commands for Claude Desktop have in common: which files they work on."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from claude_cron.cli.common import print_table, say
from claude_cron.desktop import app, locations
from claude_cron.desktop.merge import Merger
from claude_cron.desktop.queueing import registry_of
from claude_cron.desktop.registry import STORES, Registry
from claude_cron.desktop.request_queue import RequestQueue
from claude_cron.model.errors import UserError
from claude_cron.model.text import one_line


class Selection(NamedTuple):
    """The queue and the registries that a command's options select."""

    queue: RequestQueue
    found: list[Registry]
    given: list[Path]
    store: str | None

    def flags(self) -> list[str]:
        """The flags that make another command work on the same files."""
        registries = [word for path in self.given for word in ("--registry", str(path))]
        store = ["--store", self.store] if self.store else []
        return [*registries, "--care-dir", str(self.queue.folder), *store]

    def registries(self) -> list[Registry]:
        if not self.found:
            raise UserError(
                "found no task registry; create a task in Claude Desktop first, or give "
                "--registry (`claude-cron desktop paths` shows where it is looked for)"
            )
        return locations.require_one_account(self.found, bool(self.given))

    def registry_of(self, task: str) -> Registry:
        return registry_of(task, self.registries(), self.queue)

    def merger(self, allow_bypass: bool = False) -> Merger:
        return Merger(self.registries(), self.queue, self.app_state, allow_bypass)

    def app_state(self) -> app.AppState:
        return app.current_state(registry.path for registry in self.found)


def with_selection(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the options that say where the files are, and passes them on as `selection`."""

    @click.option(
        "--registry",
        "given",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The scheduled-tasks.json to use. Repeat it for the other store.",
    )
    @click.option(
        "--care-dir",
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder with the queue. New Cowork prompts go into its parent.",
    )
    @click.option("--store", type=click.Choice(STORES), help="Only this store.")
    @functools.wraps(command)
    def located(
        given: tuple[Path, ...], care_dir: Path | None, store: str | None, **options: Any
    ) -> int | None:
        folder = care_dir.expanduser().resolve() if care_dir else locations.default_care_dir()
        paths = [path.absolute() for path in given]
        found = [r for r in locations.find_registries(paths, folder) if store in (None, r.store)]
        if given and not found:
            problem = f"that registry is not in the {store} store's folder"
            raise UserError(f"{problem}; leave out --store")
        return command(selection=Selection(RequestQueue(folder), found, paths, store), **options)

    return located


def say_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str) -> None:
    if rows:
        cells = [[one_line(str(cell), 500) for cell in row] for row in rows]
        print_table(header, cells)
    else:
        say(if_empty)
