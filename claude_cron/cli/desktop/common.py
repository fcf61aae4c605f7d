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
from claude_cron.desktop.registry import STORES, Registry
from claude_cron.desktop.request_queue import Care
from claude_cron.model.errors import UserError
from claude_cron.model.text import one_line


class Site(NamedTuple):
    care: Care
    found: list[Registry]
    given: list[Path]
    store: str | None

    def flags(self) -> list[str]:
        """Those that make another command work on the same files."""
        registries = [word for path in self.given for word in ("--registry", str(path))]
        store = ["--store", self.store] if self.store else []
        return [*registries, "--care-dir", str(self.care.folder), *store]

    def registries(self) -> list[Registry]:
        if not self.found:
            raise UserError(
                "found no task registry; create a task in Claude Desktop first, or give "
                "--registry (`claude-cron desktop paths` shows where it is looked for)"
            )
        return locations.of_one_account(self.found, bool(self.given))

    def merger(self) -> Merger:
        return Merger(self.registries(), self.care, self.look_for_app)

    def look_for_app(self) -> app.AppState:
        return app.look(registry.path for registry in self.found)


def with_site(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the options that say where the files are, and passes them on as `site`."""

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
        return command(site=_locate(given, care_dir, store), **options)

    return located


def _locate(given: Sequence[Path], care_dir: Path | None, store: str | None) -> Site:
    folder = care_dir.expanduser().resolve() if care_dir else locations.default_care_dir()
    paths = [path.absolute() for path in given]
    found = [r for r in locations.find_registries(paths, folder) if store in (None, r.store)]
    if given and not found:
        raise UserError(f"that registry is not in the {store} store's folder; leave out --store")
    return Site(Care(folder), found, paths, store)


def say_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str) -> None:
    if rows:
        cells = [[one_line(str(cell), 500) for cell in row] for row in rows]
        print_table(header, cells, lambda y, x, text: text)
    else:
        say(if_empty)
