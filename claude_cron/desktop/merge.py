"""Applying the queue, so that neither the app nor a crash can lose a request or repeat one.

A journal lists the steps before the registry is replaced, and is removed only when they are
recorded and dequeued. A merge that finds one works out, with the app closed, what took effect.
"""

import glob
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.desktop.app import CLOSED, AppState
from claude_cron.desktop.files import Json, encode, replace
from claude_cron.desktop.journal import MergeJournal
from claude_cron.desktop.plan import MergePlan, Step, has_values
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request_queue import RequestQueue, record_ids
from claude_cron.model.errors import UserError

BACKUPS_KEPT = 20


class MergeResult(NamedTuple):
    steps: list[Step]
    app: AppState  # unless closed, what kept the rest of the queue from being applied
    unconfirmed: bool = False  # a registry may hold changes that are still in the queue


class _AppNotClosedError(Exception):
    pass


class Merger(NamedTuple):
    registries: list[Registry]
    queue: RequestQueue
    app_state: Callable[[], AppState]
    allow_bypass: bool = False

    def preview(self) -> list[Step]:
        plans = self.queue.plans(self.registries, self.allow_bypass)
        return [step for each in plans for step in each.steps]

    def has_work(self) -> bool:
        return self.is_unfinished() or any(step.dequeues for step in self.preview())

    def apply(self, wanted: Callable[[Any], bool] = lambda request: True) -> MergeResult:
        steps: list[Step] = []
        try:
            self._require_closed()
            with self.queue.locked():
                for file in self.queue.pending, self.queue.applied, self.queue.rejected:
                    file.items()  # a damaged one stops us before anything is changed
                for registry in self.registries:
                    steps += self._recover(registry)
                for each in self.queue.plans(self.registries, self.allow_bypass, wanted):
                    self._apply_plan(each)
                    steps += each.steps
        except _AppNotClosedError as error:
            return MergeResult(steps, error.args[0], self.is_unfinished())
        return MergeResult(steps, CLOSED)

    def _apply_plan(self, plan: MergePlan) -> None:
        steps = [step for step in plan.steps if step.dequeues]
        if not steps:
            return
        journal = self.queue.journal(plan.registry)
        content = encode(plan.document) if any(step.writes for step in steps) else None
        journal.open(steps, content)
        if content:
            self._write(plan, content, journal)
        self.queue.finish(steps, plan.registry)
        journal.close()

    def _write(self, plan: MergePlan, content: bytes, journal: MergeJournal) -> None:
        path = plan.registry.path
        backup = _back_up(path, plan.original)
        for prompt, text in plan.new_prompts.items():
            replace(prompt, text)
        try:
            self._require_closed()
            if path.read_bytes() != plan.original:
                raise UserError(f"another program has just changed {path}; apply again")
        except _AppNotClosedError, UserError:
            journal.close()
            raise
        journal.replace_registry()
        try:
            # An app that has started by now may have loaded either version: its exit shows which.
            self._require_closed()
            written = path.read_bytes()
        except _AppNotClosedError, OSError:
            journal.mark_unconfirmed()
            raise
        if written != content:
            journal.close()
            replace(path, plan.original)
            raise UserError(
                f"{path} did not read back as written, so it was restored from {backup.name} "
                "and the requests are still queued; check the disk, and apply again"
            )

    def _recover(self, registry: Registry) -> list[Step]:
        """Finish a merge that was cut short. What did not take effect is still in the queue."""
        journal = self.queue.journal(registry)
        if not journal.is_open:
            return []
        self._require_closed()
        steps = journal.steps()
        lost = set() if journal.took_effect else self._lost_tasks(steps, registry)
        done = [step for step in steps if step.task not in lost]
        self.queue.finish(done, registry)
        journal.close()
        return done

    def _lost_tasks(self, steps: list[Step], registry: Registry) -> set[str]:
        """The tasks that lack the values which the steps would have given them."""
        tasks, recorded = registry.tasks(), record_ids(self.queue.applied.items())
        expected: dict[str, Json] = defaultdict(dict)
        for step in steps:
            if step.writes and step.id not in recorded:
                expected[step.task] |= step.request["fields"]
        return {name for name in expected if not has_values(tasks.get(name, {}), expected[name])}

    def is_unfinished(self) -> bool:
        return any(self.queue.journal(registry).is_open for registry in self.registries)

    def _require_closed(self) -> None:
        if not (state := self.app_state()).is_closed:
            raise _AppNotClosedError(state)


def _back_up(path: Path, content: bytes) -> Path:
    """Named like Automizer's backups plus microseconds, so that only ours are ever pruned."""
    backup = path.with_name(f"{path.name}.backup-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")
    ours = sorted(path.parent.glob(f"{glob.escape(path.name)}.backup-????????-??????-??????"))
    replace(backup, content)
    for old in ours[: 1 - BACKUPS_KEPT]:
        old.unlink()
    return backup
