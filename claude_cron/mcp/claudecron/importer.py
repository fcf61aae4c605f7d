"""claudecron's tasks.db, as paused jobs that mean the same."""

import json
import os
import shutil
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from claude_cron.mcp.claudecron.absolute_paths import anchor
from claude_cron.mcp.claudecron.masking import masked
from claude_cron.mcp.claudecron.schema import HookEventTrigger, Json, read_task
from claude_cron.mcp.claudecron.to_job import LINKS, Draft, slug, to_job, with_defaults, workdir
from claude_cron.model import front_matter
from claude_cron.model.chains import broken_chains
from claude_cron.model.errors import UserError
from claude_cron.model.text import count
from claude_cron.store.job_files import JobFiles
from claude_cron.store.store import Store
from claude_cron.store.tasks import Links, Parents, Tasks

_JSON_COLUMNS = "task_config", "trigger", "options", "conditions", "on_success", "on_failure"
_SCRIPT_TIMEOUT = "120s"


class Imported(NamedTuple):
    name: str
    draft: Draft | None
    links: Links
    problem: str = ""


def import_tasks(database: Path, files: JobFiles, dry_run: bool, say: Callable[[str], None]) -> int:
    """Returns the exit status."""
    tasks, done = read_tasks(database, files, os.getcwd(), mask=dry_run), 0
    notes = Store(files.base).tasks
    for name, draft, links, problem in tasks:
        try:
            if draft is None:
                raise UserError(problem)
            say(_write(files, notes, name, draft, links, dry_run))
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


def _write(
    files: JobFiles, notes: Tasks, name: str, draft: Draft, links: Links, dry_run: bool
) -> str:
    if files.read(name):
        return f"Kept {files.path(name)}, which was imported before"
    fields = draft.fields | {key: parents.names or None for key, parents in links.items()}
    fields["notify"] = with_defaults(fields.get("notify"))
    if dry_run:
        return f"Would write {files.path(name)}:\n{front_matter.write(fields, draft.body).rstrip()}"
    file = files.create(name, fields, draft.body)
    notes.note_creation(name, time.time())
    notes.note_parents(name, links)
    return f"Wrote {file.path}"


def read_tasks(database: Path, files: JobFiles, folder: str, mask: bool = False) -> list[Imported]:
    """`folder` stands for the one that the server ran in. `mask` is for tasks that are shown."""
    rows = _rows(database)
    names = dict(_names(rows))
    drafts: dict[str, Draft] = {}
    problems: dict[str, str] = {}
    for row in rows:
        name = names[row["id"]]
        try:
            drafts[name] = _translate(row, names, folder, mask)
            _check(files, name, drafts[name])
        except (UserError, ValueError, TypeError) as error:
            problems[name] = str(error)
    links = _links(drafts)
    parents = {
        name: tuple(parent for each in fields.values() for parent in each.names)
        for name, fields in links.items()
    }
    good = drafts.keys() - problems.keys()
    # A link is a name: with its task missing, it would lead to whichever job has that name.
    while orphans := {
        name: parent for name in good for parent in parents[name] if parent not in good
    }:
        problems |= {name: f"it follows {p}, which was not imported" for name, p in orphans.items()}
        good -= orphans.keys()
    for name, why in broken_chains({name: parents[name] for name in good}).items():
        drafts[name].lost.append(why)
    for draft in drafts.values():
        absent = (name for name in chain(*draft.followers.values()) if name not in good)
        draft.lost.extend(
            f"trigger_task: {name} is not among the imported tasks" for name in absent
        )
    return [
        Imported(name, drafts[name], links[name])
        if name in good
        else Imported(name, None, {}, problems[name])
        for name in names.values()
    ]


def _check(files: JobFiles, name: str, draft: Draft) -> None:
    job = files.preview(name, front_matter.write(draft.fields, draft.body))
    if (there := files.read(name)) and not (there.job and there.job.prompt == job.prompt):
        raise UserError(f"{there.path} is another job; rename that, and import again")


def _links(drafts: dict[str, Draft]) -> dict[str, Links]:
    links = {
        name: {key: Parents(draft.fields.get(key, []), []) for key in ("after", *LINKS.values())}
        for name, draft in drafts.items()
    }
    for name, draft in drafts.items():
        for key, followers in draft.followers.items():
            for follower in links.keys() & followers:
                links[follower][key].by_handler.append(name)
    return links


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


def _translate(row: Json, names: dict[str, str], folder: str, mask: bool) -> Draft:
    given = {key: row.get(key) for key in ("name", "description", "type")}
    given |= {key: json.loads(row.get(key) or "null") for key in _JSON_COLUMNS}
    task = read_task(masked(given) if mask else given)
    task.enabled = False
    if isinstance(task.trigger, HookEventTrigger):
        task.trigger.anywhere = True  # as it was in claudecron
    as_given, works_elsewhere = task.model_copy(deep=True), workdir(task, folder) != folder
    gates = anchor(task, folder) if works_elsewhere else []
    draft = to_job(task, names[row["id"]], folder, lambda task_id: names.get(task_id, task_id))
    fields, notes = draft.fields, draft.notes
    if gates:
        fields["enabled_if"] = gates + fields.get("enabled_if", [])
    fields["max_failures"] = 0
    if "schedule" in fields:
        fields.setdefault("timezone", "UTC")
    if not row.get("enabled"):
        notes.append("it was disabled in claudecron too")
    if task != as_given or workdir(task, folder) != workdir(task, f"{folder}/elsewhere"):
        notes.append(f"its paths start from the server's folder; check that this was {folder}")
    if task.type == "bash":
        fields.setdefault("timeout", _SCRIPT_TIMEOUT)
        return draft._replace(body=f"#!/bin/sh\n{draft.body}")
    if works_elsewhere:
        notes.append("slash commands and .mcp.json now come from its own folder, not the server's")
    if not (mode := task.task_config.sdk_options.permissionMode or task.options.permission_mode):
        draft.lost.append(
            "claudecron bypassed all permissions for it by default; give it `allowed_tools`, or "
            "set `permission_mode: bypassPermissions`"
        )
    elif mode == "bypassPermissions":
        notes.append("it bypasses all permissions, as the task asked")
    if not task.task_config.sdk_options.maxTurns:
        draft.lost.append("claudecron stopped it after 20 turns; set a `timeout` instead")
    return draft
