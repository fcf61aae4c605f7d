"""A job, from the text of its file."""

import re
from typing import Any, NamedTuple

from claude_cron.model import front_matter
from claude_cron.model.conflicts import field_conflicts
from claude_cron.model.front_matter import Entry, LineError
from claude_cron.model.job import OPTIONS, Job
from claude_cron.model.options import JobType, Scope

FIELDS = {key: option for key, option in OPTIONS.items() if Scope.FILE in option.scope}
_OTHER_NAMES = {
    "cron": "schedule",
    "interval": "every",
    "cwd": "workdir",
    "tools": "allowed_tools",
    "tz": "timezone",
    "disabled": "enabled",
    "paused": "enabled",
    "depends_on": "after",
}


class Problem(NamedTuple):
    line: int
    message: str


class Reading(NamedTuple):
    job: Job | None
    errors: list[Problem]
    warnings: list[Problem]
    lines: dict[str, int]  # of each field


def field_name(key: str) -> str:
    """`allowed-tools`, `allowedTools` and `Allowed_Tools` are all `allowed_tools`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-\s]+", "_", key.strip()).lower()


def read_job(name: str, text: str) -> Reading:
    try:
        document = front_matter.read(text)
    except LineError as error:
        return Reading(None, [Problem(error.line, str(error))], [], {})
    values: dict[str, Any] = {}
    reading = Reading(None, [], [], {})
    for entry in document.entries:
        _read_field(entry, values, reading)
    job = Job(name=name, prompt=document.body.strip(), **values)
    if not job.prompt:
        reading.errors.append(Problem(document.body_line, "nothing follows the header"))
    if "\0" in job.prompt:
        reading.errors.append(Problem(document.body_line, "the body holds a NUL character"))
    if not reading.errors:
        conflicts = field_conflicts(job, values)
        reading.errors.extend(Problem(reading.lines.get(key, 1), why) for key, why in conflicts)
    for variable, value in job.env.items():
        if re.search(r"\$\{\w+\}", value):
            problem = f"`env` gives {variable} its ${{…}} as written, with nothing filled in"
            remedy = "to take a value from .env, name it in `secrets` instead"
            reading.warnings.append(Problem(reading.lines["env"], f"{problem}; {remedy}"))
    if "workdir" not in values:
        job.workdir = "~"
        if job.hook:  # the job has named no folder to keep to
            job.hook = job.hook._replace(anywhere=True)
    job.script_may_stall = "stall_timeout" not in values
    job.queue = values.get("queue", job.is_continuous)
    job.run_at_once = values.get("run_at_once", job.is_continuous)
    if job.type is JobType.SHELL and not values.keys() & {"schedule", "every", "max_failures"}:
        job.max_failures = 0  # a check that fails on three saves is still wanted for the fourth
    return reading if reading.errors else reading._replace(job=job)


def _read_field(entry: Entry, values: dict[str, Any], reading: Reading) -> None:
    key = field_name(entry.key)
    if re.fullmatch(r"(disallow|den[yi]|block|forbid)[a-z]*(_tools?)?", key):
        remedy = 'write claude_args: ["--disallowedTools=Bash"], or list the `allowed_tools`'
        reading.errors.append(Problem(entry.line, f"there is no field `{key}`; {remedy}"))
    elif key not in FIELDS:
        from difflib import get_close_matches  # seldom needed

        near = _OTHER_NAMES.get(key) or next(iter(get_close_matches(key[:50], FIELDS, 1, 0.8)), "")
        unknown = f"there is no field `{entry.key[:50]}`"
        if near:
            reading.errors.append(Problem(entry.line, f"{unknown}; did you mean `{near}`?"))
        else:
            reading.warnings.append(Problem(entry.line, f"{unknown}; it is ignored"))
    elif key in reading.lines:
        reading.errors.append(Problem(entry.line, f"`{key}` is on line {reading.lines[key]} too"))
    else:
        reading.lines[key] = entry.line
        try:
            if entry.value not in (None, ""):
                values[key] = FIELDS[key].parser.parse(entry.value)
            elif key == "allowed_tools":  # leaving it out would allow more than any list does
                raise ValueError("is empty; list some tools, or leave it out")
        except ValueError as error:
            reading.errors.append(Problem(entry.line, f"`{key}` {error}"))
