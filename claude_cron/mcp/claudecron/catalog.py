"""The job files, read and changed as tasks. Every check comes before the first write."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.engine.control import Control, describe_links
from claude_cron.mcp.claudecron.from_job import from_job
from claude_cron.mcp.claudecron.masking import unmasked
from claude_cron.mcp.claudecron.privileges import Guard
from claude_cron.mcp.claudecron.schema import Json, Task, read_task
from claude_cron.mcp.claudecron.to_job import LINKS, Draft, slug, to_job, with_defaults
from claude_cron.mcp.claudecron.updates import updated
from claude_cron.model import front_matter
from claude_cron.model.chains import broken_chains
from claude_cron.model.errors import UserError
from claude_cron.model.holidays import holiday_at
from claude_cron.model.job import Job
from claude_cron.model.job_file import FIELDS
from claude_cron.model.target import TargetKind
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.store.store import Store
from claude_cron.store.tasks import Links, Parents

# Fields in which a person may have written entries that a task does not show.
_OPEN_LISTS = "enabled_if", "claude_args", "notify"


class Edit(NamedTuple):
    name: str
    changes: Json
    parents: Links
    body: str | None = None


class Catalog:
    def __init__(self, store: Store, folder: str, allow_privileged: bool) -> None:
        self.files, self._store, self._tasks = JobFiles(store.base), store, store.tasks
        self._folder, self._allow_privileged = folder, allow_privileged
        self._read: dict[str, tuple[tuple[int, ...], JobFile | None]] = {}

    def refresh(self) -> None:
        """Once for each request. Only the files that have changed are read again."""
        known = self._read
        self._read = {
            name: known[name]
            if name in known and known[name][0] == stamp
            else (stamp, self.files.read(name))
            for name, stamp in self.files.stamps().items()
        }

    def __iter__(self) -> Iterator[JobFile]:
        return (file for _, file in self._read.values() if file)

    def newest_first(self) -> list[JobFile]:
        return sorted(self, key=lambda file: self._read[file.name][0], reverse=True)

    def task(self, name: str) -> Json:
        job = self.files.get(name).valid()
        task = from_job(self._tasks.without_handlers(job))
        for handlers, key in LINKS.items():
            triggered = self._triggered(job.name, key)
            task[handlers] += [{"type": "trigger_task", "task_id": each} for each in triggered]
        return task

    def add(self, task: Task) -> tuple[JobFile, list[str]]:
        unmasked(task.model_dump(), before={})  # a copy of a task would get masks for values
        draft, now = self._draft(task, name := slug(task.name)), time.time()
        notify = with_defaults(draft.fields.get("notify"))
        fields, links = draft.fields | {"notify": notify}, self._relink(name, draft.followers)
        self._check(self.files.preview(name, front_matter.write(fields, draft.body)), fields, links)
        file = self.files.create(name, fields, draft.body)
        self._tasks.note_creation(name, now)
        self._tasks.note_parents(name, dict.fromkeys(LINKS.values(), Parents([], [])))
        return file, draft.notes + self._apply(links)

    def update(self, name: str, updates: Mapping[str, Any]) -> tuple[JobFile, list[str]]:
        """Only what differs is written, so the rest of the file stays as a person left it."""
        file = self.files.get(name)
        self.guard().check(job := file.valid())
        before = self.task(job.name)
        old = to_job(read_task(before), job.name, self._folder)
        after = read_task(unmasked(updated(before, updates), before))
        new = self._draft(after, job.name, job.workdir, old.lost)
        edit, links = self._difference(file, old, new), self._relink(job.name, new.followers)
        self._check(self._preview(edit), edit.changes, links)
        return self._write(edit), new.notes + self._apply(links)

    def delete(self, name: str) -> tuple[Path, list[str]]:
        """Returns where its file is kept, and what has changed in the jobs that followed it."""
        file = self.files.get(name)
        if file.job:
            self.guard().check(file.job)
        elif not self._allow_privileged:  # there is no telling what it has
            raise UserError("\n".join([*file.errors, f"mend it, or run `claude-cron rm {name}`"]))
        return Control(self._store).remove(file.name, among=self)

    def guard(self) -> Guard:
        return Guard((file.job for file in self if file.job), self._allow_privileged)

    def _draft(
        self, task: Task, name: str, folder: str | None = None, excused: list[str] | None = None
    ) -> Draft:
        draft = to_job(task, name, folder or self._folder)
        if lost := [what for what in draft.lost if what not in (excused or ())]:
            raise UserError(f"nothing was written, as this cannot be honoured: {'; '.join(lost)}")
        return draft

    def _difference(self, file: JobFile, old: Draft, new: Draft) -> Edit:
        job = file.valid()
        changes = {
            key: new.fields.get(key)
            for key in old.fields | new.fields
            if old.fields.get(key) != new.fields.get(key)
        }
        for key in changes.keys() & _OPEN_LISTS:
            changes[key] = [*self._unshown(file, key, old), *(changes[key] or ())] or None
        if entries := changes.get("notify"):
            if job.notify is None:
                changes["notify"] = with_defaults(entries)
            elif entries == [TargetKind.DEFAULTS]:
                changes["notify"] = None
        edit = Edit(job.name, changes, {}, new.body if new.body != old.body else None)
        for key in changes.keys() & {"after", "after_any"}:
            parents = self._tasks.parents(job, key)
            unshown = [name for name in parents.own if name not in old.fields.get(key, ())]
            _link(edit, job, key, parents._replace(own=unshown + (changes.pop(key) or [])))
        return edit

    def _followers(self, name: str, key: str) -> list[Job]:
        return [file.job for file in self if file.job and name in getattr(file.job, key)]

    def _triggered(self, name: str, key: str) -> list[str]:
        """The followers that its own handlers asked for."""
        followers = self._followers(name, key)
        return [job.name for job in followers if name in self._tasks.parents(job, key).by_handler]

    def _relink(self, name: str, wanted: Mapping[str, list[str]]) -> list[Edit]:
        """A task triggers another by being named in the other's file."""
        edits: dict[str, Edit] = {}
        for key, followers in wanted.items():
            for other in sorted(set(followers) ^ set(self._triggered(name, key))):
                if other == name:
                    raise UserError(f"{name} would trigger itself for ever; use `retry` instead")
                self.guard().check(job := self.files.get(other).valid())
                own, by_handler = self._tasks.parents(job, key)
                others = [each for each in by_handler if each != name]
                parents = Parents(own, [*others, name] if other in followers else others)
                _link(edits.setdefault(other, Edit(other, {}, {})), job, key, parents)
        return list(edits.values())

    def _check(self, job: Job, written: Json, links: list[Edit]) -> None:
        self.guard().check(job, "would have")
        holiday_at(job, 0)
        if written.get("at") and not job.next_start(now := time.time(), now):
            raise UserError(f"{job.name}: trigger.at, {job.at}, has passed; give a later time")
        before = {file.name: file.parents for file in self}
        after = before | {each.name: each.parents for each in (job, *map(self._preview, links))}
        for name, why in broken_chains(after).items() - broken_chains(before).items():
            raise UserError(f"{name}: {why}")

    def _preview(self, edit: Edit) -> Job:
        return self.files.preview(edit.name, self.files.edited(edit.name, edit.changes, edit.body))

    def _write(self, edit: Edit) -> JobFile:
        file = self.files.update(edit.name, edit.changes, edit.body)
        self._tasks.note_parents(edit.name, edit.parents)
        return file

    def _apply(self, links: list[Edit]) -> list[str]:
        for edit in links:
            self._write(edit)
        return [line for edit in links for line in describe_links(edit.name, edit.changes)]

    def _unshown(self, file: JobFile, key: str, shown: Draft) -> list[Any]:
        """The entries of a list in the file, as written, that the task says nothing of."""
        parse = FIELDS[key].parser.parse
        written = self.files.written(file.name).get(key) or []
        if not isinstance(written, list):
            written = list(parse(written)) if key == "claude_args" else [written]
        (entry,) = front_matter.read(
            front_matter.write({key: shown.fields.get(key, [])}, "")
        ).entries
        return [item for item in written if parse([item])[0] not in parse(entry.value)]


def _link(edit: Edit, job: Job, key: str, parents: Parents) -> None:
    edit.parents[key] = parents
    if set(parents.names) != set(getattr(job, key)):
        edit.changes[key] = parents.names or None
