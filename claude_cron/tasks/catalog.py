"""The job files, read and changed as tasks. Every check comes before the first write."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from claude_cron.core import front_matter
from claude_cron.core.chains import broken_chains
from claude_cron.core.errors import UserError
from claude_cron.core.holidays import holiday_at
from claude_cron.core.job import Job
from claude_cron.core.job_file import FIELDS
from claude_cron.store.jobs import JobFile, JobFiles
from claude_cron.tasks.from_job import from_job
from claude_cron.tasks.privileges import privilege
from claude_cron.tasks.shapes import Json, Task, read_task
from claude_cron.tasks.to_job import LINKS, Draft, slug, to_job

# Fields in which a person may have written entries that a task does not show.
_OPEN_LISTS = "enabled_if", "claude_args", "notify"


class Edit(NamedTuple):
    name: str
    changes: Json
    body: str | None = None


class Catalog:
    def __init__(self, files: JobFiles, folder: str, allow_privileged: bool) -> None:
        self.files, self._folder, self._allow_privileged = files, folder, allow_privileged
        self._read: dict[str, tuple[tuple[int, ...], JobFile | None]] = {}

    def __iter__(self) -> Iterator[JobFile]:
        """Only the files that have changed are read again."""
        known = self._read
        self._read = {
            name: known[name]
            if name in known and known[name][0] == stamp
            else (stamp, self.files.read(name))
            for name, stamp in self.files.stamps().items()
        }
        return (file for _, file in self._read.values() if file)

    def newest_first(self) -> list[JobFile]:
        return sorted(self, key=lambda file: self._read[file.name][0], reverse=True)

    def task(self, name: str) -> Json:
        task = from_job(job := self.files.get(name).valid())
        for handlers, key in LINKS.items():
            followers = self._followers(job.name, key)
            task[handlers] += [{"type": "trigger_task", "task_id": each} for each in followers]
        return task

    def add(self, task: Task) -> tuple[JobFile, list[str]]:
        draft = self._draft(task, name := slug(task.name))
        links = self._relink(name, draft.followers)
        self._check(self.files.preview(name, front_matter.write(draft.fields, draft.body)), links)
        file = self.files.create(name, draft.fields, draft.body)
        return file, draft.notes + self._apply(links)

    def update(self, name: str, updates: Mapping[str, Any]) -> tuple[JobFile, list[str]]:
        """Only what differs is written, so the rest of the file stays as a person left it."""
        file = self.files.get(name)
        self.guard(job := file.valid(), "has")
        before = self.task(job.name)
        old = to_job(read_task(before), job.name, self._folder)
        new = self._draft(read_task(before | dict(updates)), job.name, job.workdir, old.lost)
        changes = {
            key: new.fields.get(key)
            for key in old.fields | new.fields
            if old.fields.get(key) != new.fields.get(key)
        }
        for key in changes.keys() & _OPEN_LISTS:
            changes[key] = [*self._unshown(file, key, old), *(changes[key] or ())] or None
        edit = Edit(job.name, changes, new.body if new.body != old.body else None)
        links = self._relink(job.name, new.followers)
        self._check(self._preview(edit), links)
        return self.files.update(*edit), new.notes + self._apply(links)

    def delete(self, name: str) -> list[str]:
        file = self.files.get(name)
        if file.job:
            self.guard(file.job, "has")
        elif not self._allow_privileged:  # there is no telling what it has
            raise UserError("\n".join([*file.errors, f"mend it, or run `claude-cron rm {name}`"]))
        if waiting := self._followers(file.name, "after"):
            raise UserError(f"{', '.join(waiting)} cannot run without {name}; change that first")
        links = self._relink(file.name, {key: [] for key in LINKS.values()})
        kept = self.files.remove(file.name)
        return [f"its file is now {kept}, and its executions stay", *self._apply(links)]

    def guard(self, job: Job, verb: str) -> None:
        if what := self.withheld(job):
            remedy = "edit its file, or start `claude-cron mcp` with --allow-privileged"
            raise UserError(f"{job.name} {verb} {what}, which is up to the user: they can {remedy}")

    def withheld(self, job: Job) -> str | None:
        return None if self._allow_privileged else privilege(job)

    def _draft(
        self, task: Task, name: str, folder: str | None = None, excused: list[str] | None = None
    ) -> Draft:
        draft = to_job(task, name, folder or self._folder)
        if lost := [what for what in draft.lost if what not in (excused or ())]:
            raise UserError(f"nothing was written, as this cannot be honoured: {'; '.join(lost)}")
        return draft

    def _followers(self, name: str, key: str) -> list[str]:
        return [file.name for file in self if file.job and name in getattr(file.job, key)]

    def _relink(self, name: str, wanted: Mapping[str, list[str]]) -> list[Edit]:
        """A task triggers another by being named in the other's file."""
        edits: dict[str, Edit] = {}
        for key, followers in wanted.items():
            for other in sorted(set(followers) ^ set(self._followers(name, key))):
                if other == name:
                    raise UserError(f"{name} would trigger itself for ever; use `retry` instead")
                self.guard(job := self.files.get(other).valid(), "has")
                parents = [parent for parent in getattr(job, key) if parent != name]
                parents += [name] * (other in followers)
                edits.setdefault(other, Edit(other, {})).changes[key] = parents or None
        return list(edits.values())

    def _check(self, job: Job, links: list[Edit]) -> None:
        self.guard(job, "would have")
        holiday_at(job, 0)
        before = {file.name: file.parents for file in self}
        after = before | {each.name: each.parents for each in (job, *map(self._preview, links))}
        for name, why in broken_chains(after).items() - broken_chains(before).items():
            raise UserError(f"{name}: {why}")

    def _preview(self, edit: Edit) -> Job:
        return self.files.preview(edit.name, self.files.edited(*edit))

    def _apply(self, links: list[Edit]) -> list[str]:
        for edit in links:
            self.files.update(*edit)
        return [
            f"{edit.name} now has {key}: {json.dumps(parents or [])}"
            for edit in links
            for key, parents in edit.changes.items()
        ]

    def _unshown(self, file: JobFile, key: str, shown: Draft) -> list[Any]:
        """The entries of a list in the file, as written, that the task says nothing of."""
        parse = FIELDS[key].kind.parse
        written = self.files.written(file.name).get(key) or []
        if not isinstance(written, list):
            written = list(parse(written)) if key == "claude_args" else [written]
        (entry,) = front_matter.read(
            front_matter.write({key: shown.fields.get(key, [])}, "")
        ).entries
        return [item for item in written if parse([item])[0] not in parse(entry.value)]
