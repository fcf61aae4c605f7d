"""The files in which a follower finds all that the history has of its parent's output."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from claude_cron.engine.steps.own_files import rule_patterns
from claude_cron.model.job import Job
from claude_cron.model.run import Run
from claude_cron.store.run_log import LineKind
from claude_cron.store.store import Store
from claude_cron.system.files import open_private

_FOLDER = "parent"


def write(run: Run, store: Store, scratch: Path) -> dict[str, str]:
    """Returns the variables that name them. The history's text is redacted already."""
    if not (parent_id := int(run.event.get("parent_execution_id", 0))):
        return {}
    parent = store.history.get(parent_id)  # it may have been pruned while this run waited
    output = parent.answer if parent else run.event.get("parent_output", "")
    errors = [line.text for line in store.log.lines(parent_id) if line.kind is LineKind.STDERR]
    folder = scratch / _FOLDER
    return {
        "parent_output_file": _write_text(folder / "output.txt", output),
        "parent_stderr_file": _write_text(folder / "stderr.txt", "\n".join(errors)),
    }


def remove(scratch: Path) -> None:
    shutil.rmtree(scratch / _FOLDER, ignore_errors=True)


def with_parent_files_readable(job: Job, scratch: Path) -> Job:
    """By a rule: for a folder from `--add-dir`, the TUI asks whether to trust it."""
    if not job.parents:
        return job
    rules = [f"Read({pattern})" for pattern in rule_patterns(scratch / _FOLDER, ("*",))]
    return replace(job, claude_args=(*job.claude_args, f"--allowedTools={','.join(rules)}"))


def _write_text(path: Path, text: str) -> str:
    with open(open_private(path, os.O_WRONLY | os.O_TRUNC), "w", encoding="utf-8") as file:
        file.write(text and f"{text}\n")
    return str(path)
