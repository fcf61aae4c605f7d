"""claudecron's tasks.db, as paused jobs that mean the same."""

import json
import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.core import front_matter
from claude_cron.core.chains import broken_chains
from claude_cron.core.errors import UserError
from claude_cron.core.text import count
from claude_cron.store.jobs import JobFiles
from claude_cron.tasks.shapes import Json, read_task
from claude_cron.tasks.to_job import Draft, slug, to_job

_JSON_COLUMNS = "task_config", "trigger", "options", "conditions", "on_success", "on_failure"
_SCRIPT_TIMEOUT = "120s"


class Imported(NamedTuple):
    name: str
    draft: Draft | None
    problem: str = ""


def import_tasks(database: Path, files: JobFiles, dry_run: bool, say: Callable[[str], None]) -> int:
    """Returns the exit status."""
    tasks, done = read_tasks(database, os.getcwd()), 0
    for name, draft, problem in tasks:
        try:
            if draft is None:
                raise UserError(problem)
            say(_write(files, name, draft, dry_run))
        except UserError as error:
            say(f"Could not import {name}: {error}")
            continue
        done += 1
        for label, lines in ("Not carried over", draft.lost), ("Note", draft.notes):
            for line in dict.fromkeys(lines):
                say(f"  {label}: {line}")
    say(f"{'Would import' if dry_run else 'Imported'} {done} of {count(len(tasks), 'task')}.")
    if done and not dry_run:
        say("Each is paused: disable it in claudecron, read it, then `claude-cron unpause` it.")
    return int(done < len(tasks))


def _write(files: JobFiles, name: str, draft: Draft, dry_run: bool) -> str:
    text, path = front_matter.write(draft.fields, draft.body), files.path(name)
    job = files.preview(name, text)
    if (there := files.read(name)) and there.job and there.job.prompt == job.prompt:
        return f"Kept {path}, which was imported before"
    if there:
        raise UserError(f"{path} is another job; rename that, and import again")
    if dry_run:
        return f"Would write {path}:\n{text.rstrip()}"
    return f"Wrote {files.create(name, draft.fields, draft.body).path}"


def read_tasks(database: Path, folder: str) -> list[Imported]:
    """`folder` stands for the one that the server ran in."""
    rows = _rows(database)
    names = dict(_names(rows))
    tasks = {names[row["id"]]: _translate(row, names, folder) for row in rows}
    drafts = {name: task.draft for name, task in tasks.items() if task.draft}
    for name, draft in drafts.items():
        for key, followers in draft.followers.items():
            for follower in followers:
                if follower in drafts:
                    drafts[follower].fields.setdefault(key, []).append(name)
                else:
                    draft.lost.append(f"trigger_task: {follower} is not among the imported tasks")
    parents = {
        name: tuple(p for key in ("after", *d.followers) for p in d.fields.get(key, ()))
        for name, d in drafts.items()
    }
    for name, why in broken_chains(parents).items():
        drafts[name].lost.append(why)
    return list(tasks.values())


def _rows(database: Path) -> list[Json]:
    """From a copy: even a reader leaves files beside a database that has a write-ahead log."""
    if not database.is_file():
        raise UserError(f"there is no file {database}; give the path of claudecron's tasks.db")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(database, f"{folder}/db")
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{database.resolve()}-wal", f"{folder}/db-wal")
        try:
            with closing(sqlite3.connect(f"{folder}/db")) as db:
                db.row_factory = sqlite3.Row
                return list(
                    map(dict, db.execute("SELECT * FROM tasks ORDER BY created_at, name, id"))
                )
        except sqlite3.Error as error:
            raise UserError(f"{database} is not claudecron's tasks.db ({error})") from None


def _names(rows: list[Json]) -> Iterator[tuple[str, str]]:
    taken: Counter[str] = Counter()
    for row in rows:
        name = "task"
        with suppress(UserError):
            name = slug(str(row["name"]))
        taken[name] += 1  # no slug has a dot, so a number after one clashes with none
        yield row["id"], name if taken[name] == 1 else f"{name}.{taken[name]}"


def _translate(row: Json, names: dict[str, str], folder: str) -> Imported:
    name = names[row["id"]]
    try:
        given = {key: row.get(key) for key in ("name", "description", "type")}
        task = read_task(given | {key: json.loads(row.get(key) or "null") for key in _JSON_COLUMNS})
        task.enabled = False
        draft = to_job(task, name, folder, lambda task_id: names.get(task_id, task_id))
    except (UserError, ValueError, TypeError) as error:
        return Imported(name, None, str(error))
    fields, notes = draft.fields, draft.notes
    fields["max_failures"] = 0
    if "schedule" in fields:
        fields.setdefault("timezone", "UTC")
    if not row.get("enabled"):
        notes.append("it was disabled in claudecron too")
    if not (task.task_config.cwd or task.task_config.sdk_options.cwd):
        notes.append(f"it ran in the server's folder; check that this was {folder}")
    if task.type == "bash":
        fields.setdefault("timeout", _SCRIPT_TIMEOUT)
        return Imported(name, draft._replace(body=f"#!/bin/sh\n{draft.body}"))
    if not (mode := task.task_config.sdk_options.permissionMode or task.options.permission_mode):
        draft.lost.append(
            "claudecron bypassed all permissions for it by default; give it `allowed_tools`, or "
            "set `permission_mode: bypassPermissions`"
        )
    elif mode == "bypassPermissions":
        notes.append("it bypasses all permissions, as the task asked")
    if not task.task_config.sdk_options.maxTurns:
        draft.lost.append("claudecron stopped it after 20 turns; set a `timeout` instead")
    return Imported(name, draft)
