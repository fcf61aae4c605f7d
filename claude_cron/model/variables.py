"""`{{name}}` in a prompt, a script or a file's path, and the same facts in the environment.

What is filled in is never looked at again.
"""

import os
import re
from collections.abc import Mapping
from datetime import datetime

from claude_cron.model.events import CLOCK_VARIABLES, status, task_type, trigger_type
from claude_cron.model.job import Job
from claude_cron.model.lineage import without_lineage
from claude_cron.model.run import Run

PLACEHOLDER = r"\{\{\s*(?P<name>\w+)\s*\}\}"
LONGEST_VALUE = 100_000  # bytes; with much more in one variable, Linux starts no program
NAMES = "task_id", "task_name"
WORDS = *CLOCK_VARIABLES, "status", "execution_id", "task_type", "trigger_type"  # always plain
OWN_VARIABLES = "job", *NAMES, *WORDS  # nobody but the job's author has a say in these


def of_run(run: Run, job: Job | None = None) -> dict[str, str]:
    """Those that come from us. An event's come from anyone."""
    return {"job": run.job, **_identity(run, job), **_clock(run)}


def for_prompt(run: Run, job: Job) -> dict[str, str]:
    event = {name: os.fsencode(text).decode(errors="replace") for name, text in _event(run).items()}
    return event | of_run(run, job)


def as_environment(run: Run, job: Job | None = None) -> dict[str, str]:
    clock = {f"run_{name}": text for name, text in _clock(run).items()}  # `time` reads $TIME
    return exported(_event(run) | _identity(run, job) | clock)


def exported(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name.upper(): text
        for name, text in variables.items()
        if len(os.fsencode(text)) <= LONGEST_VALUE
    }


def file_list(run: Run) -> bytes:
    """A burst's paths may be too many for a variable, so a file has them too."""
    paths = filter(None, _event(run).get("file_paths", "").split("\n"))
    return os.fsencode("".join(f"{path}\n" for path in paths))


def fill(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(PLACEHOLDER, lambda match: variables.get(match["name"], match[0]), text)


def fill_script(script: str, variables: Mapping[str, str]) -> str:
    """Only with our own plain words. `{{ date }}` is left for a template that the script writes."""
    for name in *WORDS, *NAMES:
        if is_plain(text := variables.get(name, "")):
            script = script.replace(f"{{{{{name}}}}}", text)
    return script


def is_plain(text: str) -> bool:
    """Whether it can be pasted into any language, inside quotes or outside."""
    return bool(re.fullmatch(r"\w[\w.:-]*", text))


def _event(run: Run) -> dict[str, str]:
    """Without what no program can be given: NUL, and half a surrogate pair from JSON."""
    event = without_lineage(run.event)
    return {k: re.sub("[\0\ud800-\udc7f\udd00-\udfff]", "", text) for k, text in event.items()}


def _identity(run: Run, job: Job | None) -> dict[str, str]:
    return {
        "task_id": run.job,
        "task_name": (job and job.title) or run.job,
        **({"task_type": task_type(job)} if job else {}),
        "execution_id": str(run.id or ""),
        "trigger_type": trigger_type(run),
    }


def _clock(run: Run) -> dict[str, str]:
    started = datetime.fromtimestamp(run.started_at)
    times = {name: started.strftime(form) for name, form in CLOCK_VARIABLES.items()}
    return times | {"status": status(run)}
