"""The queue of requests and their history, in the `_care` folder as Automizer lays it out."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from claude_cron.desktop import locations
from claude_cron.desktop.address import address_of
from claude_cron.desktop.files import Json, ListFile, text_of
from claude_cron.desktop.journal import MergeJournal
from claude_cron.desktop.machine import this_machine
from claude_cron.desktop.plan import MergePlan, Step, plan
from claude_cron.desktop.registry import Registry
from claude_cron.model.errors import UserError
from claude_cron.model.text import one_line
from claude_cron.system.files import private_folder

_LOCK_TIMEOUT = 60


class RequestQueue:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pending = ListFile(folder / "pending/pending-tasks.json", "pending")
        self.applied = ListFile(folder / "pending/applied-tasks.json", "applied")
        self.rejected = ListFile(folder / "pending/rejected-tasks.json", "rejected")
        self.log = folder / "CARE-LOG.md"

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout  # slow to import, and reading needs no lock

        path = private_folder(self.pending.path.parent) / ".lock"
        try:
            with FileLock(path, timeout=_LOCK_TIMEOUT):
                yield
        except Timeout:
            raise UserError(f"another claude-cron holds {path}; try again when it ends") from None

    def journal(self, registry: Registry) -> MergeJournal:
        return MergeJournal(self.pending.path.parent, registry.path)

    def plans(
        self,
        chosen: list[Registry],
        allow_bypass: bool,
        wanted: Callable[[Any], bool] = lambda request: True,
    ) -> list[MergePlan]:
        """What the queue would do to each of these registries."""
        # Route among all registries, so that choosing fewer does not redirect a request.
        everywhere = locations.with_all_others(chosen, self.folder)
        requests = list(filter(wanted, self.pending.items()))
        return plan(chosen, everywhere, requests, self.applied.objects(), allow_bypass)

    def finish(self, steps: list[Step], registry: Registry) -> None:
        """Record the steps, then dequeue their requests. Safe to repeat after a crash."""
        if not steps:
            return
        now, address = timestamp(), address_of(registry)
        applied = [
            _entry(step, appliedAt=now, previousValues=step.before) | address
            for step in steps
            if step.writes
        ]
        rejected = [
            address | _entry(step, rejectedAt=now, rejectedBecause=step.why)  # as it was written
            for step in steps
            if step.is_rejected
        ]
        _record(self.applied, applied)
        _record(self.rejected, rejected)
        self._write_log(steps)
        self._dequeue([step.request for step in steps])

    def _write_log(self, steps: list[Step]) -> None:
        with self.log.open("a+b") as file:
            file.seek(0)
            if steps[0].id.encode() not in file.read():
                file.write(f"\n{markdown_report(steps, f'merge {steps[0].id}')}".encode())

    def _dequeue(self, requests: list[Any]) -> None:
        """The queue is read afresh: people and other tools add to it without the lock."""
        done = Counter(map(_fingerprint, requests))
        with self.pending.editing() as pending:
            kept = []
            for request in pending:
                key = _fingerprint(request)
                done[key] -= 1
                if done[key] < 0:
                    kept.append(request)
            pending[:] = kept


def timestamp() -> str:
    return datetime.now().isoformat(timespec="seconds")


def markdown_report(steps: list[Step], title: str) -> str:
    lines = [f"## {timestamp()} {one_line(this_machine().name)}: {title}", ""]
    for step in steps:
        reason = one_line(text_of(step.request, "reason"))
        lines.append(f"- {step}" + (f" ({reason})" if reason else ""))
    return "\n".join(lines) + "\n"


def record_ids(entries: list[Any]) -> set[str]:
    return {text_of(entry, "recordId") for entry in entries}


def _entry(step: Step, **outcome: Any) -> Json:
    request = step.request if isinstance(step.request, dict) else {"request": step.request}
    return request | outcome | {"recordId": step.id}


def _record(file: ListFile, entries: list[Json]) -> None:
    if entries:
        with file.editing() as recorded:
            known = record_ids(recorded)
            recorded += [entry for entry in entries if entry["recordId"] not in known]


def _fingerprint(request: Any) -> str:
    return json.dumps(request, sort_keys=True)
