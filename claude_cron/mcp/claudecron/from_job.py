"""Converting a job into a task. Fields that a task cannot express are left out."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from claude_cron.claude.prompts import slash_command
from claude_cron.mcp.claudecron import dialect, templates
from claude_cron.mcp.claudecron.gates import as_conditions
from claude_cron.mcp.claudecron.schema import Json, filled
from claude_cron.mcp.claudecron.to_job import AT_ONCE, OCCASIONS, RETRY_ON
from claude_cron.model.events import task_type
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName, JobType
from claude_cron.model.target import TargetKind


def from_job(job: Job) -> Json:
    flags: dict[str, list[str]] = {}
    for flag, equals, value in (word.partition("=") for word in job.claude_args):
        if equals:
            flags.setdefault(flag.removeprefix("--"), []).append(value)
    options = {
        "permission_mode": job.permission_mode,
        "additional_directories": flags.get("add-dir"),
        "retry": _retry(job),
    }
    holidays = {"skip_holidays": True, "holiday_region": job.skip_holidays}
    task = {
        "name": job.title or job.name,
        "description": job.description,
        "type": task_type(job),
        "enabled": job.enabled,
        "task_config": filled(_config(job, {flag: values[-1] for flag, values in flags.items()})),
        "trigger": trigger(job),
        "options": filled(options),
        "conditions": as_conditions(job.enabled_if) | (holidays if job.skip_holidays else {}),
    }
    return task | {key: list(_handlers(job, occasion)) for key, occasion in OCCASIONS.items()}


def trigger(job: Job) -> Json:
    """The job's trigger, or its first if it has several."""
    found: Json = {"type": "manual"}
    if job.schedule:
        cron, either_day = dialect.their_cron(job.schedule)
        found = {"type": "schedule", "cron": cron, "timezone": job.timezone}
        return filled(found | {"either_day": either_day or None})
    if job.every is not None:
        start = None if job.start == AT_ONCE else job.start
        return filled({"type": "interval", "every": _duration(job.every), "start": start})
    if job.at:
        return {"type": "once", "at": job.at}
    if job.watch:
        found = {"type": "file_watch", **_watched_path(job.watch)}
    elif hook := job.hook:
        lists = {"tool_names": hook.tools, "source": hook.source, "subagent_names": hook.agents}
        conditions = {key: list(names) for key, names in lists.items()}
        found = {"type": "hook", "event": hook.event, "matcher": hook.matcher}
        found["conditions"] = filled(conditions | {"file_pattern": hook.path})
        found["anywhere"] = hook.anywhere or None
    elif parents := job.after or job.after_any:
        found = {"type": "dependency", "depends_on": list(parents), "require_all": bool(job.after)}
    if job.debounce is not None and found["type"] != "manual":
        found["debounce"] = _duration(job.debounce)
    return filled(found)


def _config(job: Job, flags: dict[str, str]) -> Json:
    config: Json = {"type": task_type(job), "cwd": job.workdir, "env": job.env}
    config["timeout"] = _milliseconds(job.timeout)
    if job.type is JobType.SHELL:
        return config | {"command": job.prompt}
    if command := slash_command(job.prompt):
        config |= {"command": command, "args": job.prompt.removeprefix(command).strip()}
    else:
        config["prompt"] = job.prompt
    sdk: Json = {
        "disallowedTools": _split(flags.get("disallowedTools", "")),
        "settingSources": _split(flags.get("setting-sources", "")),
        "systemPrompt": flags.get("system-prompt"),
    }
    with suppress(KeyError, ValueError):
        sdk["mcpServers"] = json.loads(flags["mcp-config"])["mcpServers"]
    with suppress(KeyError, ValueError):
        sdk["maxTurns"] = int(flags["max-turns"])
    return config | {
        "model": job.model,
        "driver": job.driver if job.driver is not DriverName.TUI else None,
        "allowed_tools": list(job.allowed_tools),
        "additional_context": flags.get("append-system-prompt"),
        "inherit_context": False if flags.get("setting-sources") == "" else None,
        "sdk_options": filled(sdk),
    }


def _watched_path(globs: tuple[str, ...]) -> Json:
    if len(globs) == 2 and (dotless := re.fullmatch(r"!(.*)/\*\*/\.\*", globs[1])):
        if globs[0].rstrip("/") == dotless[1]:
            return {"path": globs[0]}
        if globs[0].startswith(prefix := f"{dotless[1]}/**/"):
            return {"path": dotless[1] or "/", "pattern": globs[0].removeprefix(prefix)}
    return {"path": globs[0] if len(globs) == 1 else list(globs)}


def _retry(job: Job) -> Json | None:
    retry = {
        "max_attempts": job.retries,
        "backoff": job.retry_backoff,
        "initial_delay": _milliseconds(job.retry_delay),
        "max_delay": _milliseconds(job.retry_max_delay),
        "retry_on": next(theirs for theirs, ours in RETRY_ON.items() if ours == job.retry_on),
    }
    return retry if job.retries else None


def _handlers(job: Job, occasion: str) -> Iterator[Json]:
    for target in job.notify or ():
        if target.on != (occasion,):
            continue
        if target.kind is TargetKind.FILE:
            how = {"append": target.append, "format": target.format}
            yield {"type": "file", "path": target.address, **how}
        elif target.kind is TargetKind.WEBHOOK:
            headers = dict(target.headers)
            yield filled({"type": "webhook", "url": target.address, "headers": headers})
        elif target.kind is TargetKind.RUN and (notice := templates.read_notice(target.address)):
            yield {"type": "notify", **notice}


def _split(names: str) -> list[str]:
    return list(filter(None, names.split(",")))


def _milliseconds(seconds: float | None) -> int | None:
    return round(seconds * 1000) if seconds else None


def _duration(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds and seconds % size == 0:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.10g}s"
