"""Converting a task into the fields and body of a job file."""

import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from claude_cron.mcp.claudecron import dialect, schema, templates
from claude_cron.mcp.claudecron.gates import as_gates
from claude_cron.mcp.claudecron.schema import Json, Task, filled
from claude_cron.model.errors import UserError
from claude_cron.model.globs import has_wildcard
from claude_cron.model.hook_filter import FILTERED_EVENTS
from claude_cron.model.target import TargetKind

LINKS = {"on_success": "after_any", "on_failure": "after_failure"}  # in the follower's file
OCCASIONS = {"on_success": "result", "on_failure": "failure"}
RETRY_ON = {"all": "any", "error": "failed", "timeout": "timeout"}
AT_ONCE = "1s"


class Draft(NamedTuple):
    fields: Json
    body: str
    followers: dict[str, list[str]]  # the tasks that it triggers, by their field
    lost: list[str]  # what the task asks for that a job cannot do
    notes: list[str]


def slug(name: str) -> str:
    """A task's id, which names its file."""
    if not (words := re.findall(r"\w+", name.lower())):
        raise UserError(f"{name[:60]!r} cannot name a task; use letters, digits and dashes")
    return "-".join(words)[:60].rstrip("-")


def with_defaults(handlers: list[Any] | None) -> list[Any] | None:
    """A job's `notify` replaces the targets in config.yaml, but a task's handlers add to them."""
    return [*handlers, TargetKind.DEFAULTS] if handlers else None


def workdir(task: Task, folder: str) -> str:
    config = task.task_config
    return within(folder, config.sdk_options.cwd or config.cwd or "")


def within(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def to_job(task: Task, job_name: str, folder: str, resolve: Callable[[str], str] = str) -> Draft:
    """`folder` is what paths are relative to, and `resolve` gives the job for a task's id."""
    config, options = task.task_config, task.options
    if config.type not in (None, task.type):
        raise UserError(f"type is {task.type}, but task_config.type is {config.type}; give one")
    lost = [f"{key}: there is no such option here" for key in schema.unknown_keys(task)]
    draft = Draft({}, "", {}, lost, [])
    for handlers, key in LINKS.items():
        links = (h for h in getattr(task, handlers) if isinstance(h, schema.TriggerTaskHandler))
        draft.followers[key] = [resolve(link.task_id) for link in links]
    conditions = task.conditions
    region = (conditions.holiday_region or "US") if conditions.skip_holidays else None
    try:
        body, work = _script(task, job_name, draft) if task.type == "bash" else _prompt(task, draft)
        fields = {
            "title": task.name if task.name != job_name else None,
            "description": task.description or getattr(task.trigger, "description", None),
            "type": "shell" if task.type == "bash" else None,
            "workdir": workdir(task, folder),
            **_trigger(task.trigger, draft, resolve),
            "enabled": None if task.enabled else False,
            "enabled_if": list(as_gates(conditions)),
            "skip_holidays": region,
            **work,
            "timeout": _duration(config.timeout or options.timeout),
            **_retries(task, draft),
            "notify": list(_targets(task, draft)),
        }
    except ValueError as error:
        raise UserError(f"{job_name}: {error}") from None
    return draft._replace(fields=filled(fields), body=body)


def _script(task: Task, job_name: str, draft: Draft) -> tuple[str, Json]:
    config = task.task_config
    if not config.command:
        raise ValueError("a bash task needs task_config.command")
    usable = {"type", "command", "cwd", "env", "timeout", "retry"}
    for part, shape in ("task_config", config), ("options", task.options):
        given = filled(shape.model_dump(exclude_defaults=True)).keys() & type(shape).model_fields
        draft.lost.extend(f"{part}.{key}: a bash task has no use for it" for key in given - usable)
    names = {"task_id": job_name, "task_name": task.name}
    script, unsafe = templates.our_script(config.command, names)
    draft.lost.extend(unsafe)
    return script, {"env": config.env}


def _prompt(task: Task, draft: Draft) -> tuple[str, Json]:
    config, options, sdk = task.task_config, task.options, task.task_config.sdk_options
    if config.command:
        prompt = f"/{config.command.removeprefix('/')} {config.args or ''}"
    elif config.prompt:
        prompt = config.prompt + (f"\n\nArguments: {config.args}" if config.args else "")
    else:
        raise ValueError("a subagent task needs task_config.prompt or task_config.command")
    if re.search("!`[^`]+`", prompt):
        draft.notes.append("each !`command` in its prompt is run, and replaced by its output")
    thinking = config.max_thinking_tokens or sdk.maxThinkingTokens
    lists = sdk.allowedTools, options.allowed_tools, config.allowed_tools
    tools = next((each for each in lists if each is not None), None)
    # A job cannot list no tools, but this is the mode that a list implies.
    implied_mode = "default" if tools == [] else None
    env = (config.env or {}) | (sdk.env or {})
    return prompt, {
        "env": env | filled({"MAX_THINKING_TOKENS": thinking and str(thinking)}),
        "driver": config.driver,
        "model": dialect.our_model(sdk.model or config.model or ""),
        "permission_mode": sdk.permissionMode or options.permission_mode or implied_mode,
        "allowed_tools": tools,
        "claude_args": list(_claude_args(task, draft)),
    }


def _claude_args(task: Task, draft: Draft) -> Iterator[str]:
    """Each flag and its value are one word, so that no value can pass for a flag."""
    config, options, sdk = task.task_config, task.options, task.task_config.sdk_options
    sources = options.setting_sources if sdk.settingSources is None else sdk.settingSources
    if sources is not None or config.inherit_context is False:
        yield f"--setting-sources={','.join(sources or ())}"
    for folder in sdk.additionalDirectories or options.additional_directories or ():
        yield f"--add-dir={os.path.expanduser(folder)}"
    if sdk.maxTurns and config.driver != "print":
        remedy = 'set "driver": "print" in task_config'
        draft.lost.append(f"sdk_options.maxTurns: the TUI has no limit on turns; {remedy}")
    system = sdk.systemPrompt
    appended = system.get("append") if isinstance(system, dict) else None
    values = {
        "disallowedTools": ",".join(sdk.disallowedTools or ()),
        "system-prompt": system if isinstance(system, str) else None,
        "append-system-prompt": appended or config.additional_context,
        "mcp-config": sdk.mcpServers and json.dumps({"mcpServers": sdk.mcpServers}),
        "max-turns": sdk.maxTurns if config.driver == "print" else None,
    }
    yield from (f"--{flag}={value}" for flag, value in filled(values).items())


def _trigger(trigger: schema.Trigger, draft: Draft, resolve: Callable[[str], str]) -> Json:
    match trigger:
        case schema.ScheduleTrigger():
            schedule = dialect.our_cron(trigger.cron, trigger.either_day)
            return {"schedule": schedule, "timezone": trigger.timezone}
        case schema.SmartScheduleTrigger():
            if not (cron := trigger.computed_cron or trigger.fallback_cron):
                raise ValueError("a smart_schedule needs fallback_cron: no model picks its times")
            which = "computed_cron" if trigger.computed_cron else "fallback_cron"
            draft.notes.append(f"it always runs on its {which}, {cron}: no model picks its times")
            return {"schedule": dialect.our_cron(cron)}
        case schema.IntervalTrigger():
            return {"every": trigger.every, "start": trigger.start or AT_ONCE}
        case schema.OnceTrigger():
            return {"at": trigger.at}
        case schema.FileWatchTrigger():
            return {"watch": list(_globs(trigger)), "debounce": trigger.debounce}
        case schema.DependencyTrigger():
            key = "after" if trigger.require_all else "after_any"
            return {key: list(map(resolve, trigger.depends_on)), "debounce": trigger.debounce}
        case schema.HookEventTrigger(conditions=conditions):
            hook = {
                "event": trigger.event,
                "tools": conditions.tool_names,
                "matcher": dialect.our_pattern(trigger.matcher or ""),
                "path": dialect.our_pattern(conditions.file_pattern or ""),
                "source": conditions.source,
                "agents": conditions.subagent_names,
                "anywhere": trigger.anywhere or None,
            }
            if trigger.event in FILTERED_EVENTS["path"] and not trigger.anywhere:
                remedy = 'for all files, give its trigger "anywhere": true'
                draft.notes.append(f"it hears only of files in its cwd; {remedy}")
            return {"hook": filled(hook), "debounce": trigger.debounce}
    return {}


def _globs(trigger: schema.FileWatchTrigger) -> Iterator[str]:
    for path in [trigger.path] if isinstance(trigger.path, str) else trigger.path:
        folder = path.rstrip("/")
        yield f"{folder}/**/{trigger.pattern}" if trigger.pattern and path[:1] != "!" else path
        if isinstance(trigger.path, str) and not has_wildcard(path):
            yield f"!{folder}/**/.*"


def _retries(task: Task, draft: Draft) -> Json:
    """The retry fields, from `options.retry` or a retry handler, whichever allows more runs."""
    forms: list[tuple[int, schema.Retry | schema.RetryHandler]] = [
        (h.max_attempts - 1, h) for h in task.on_failure if isinstance(h, schema.RetryHandler)
    ]
    if task.options.retry:
        forms.insert(0, (task.options.retry.max_attempts, task.options.retry))
    if any(isinstance(handler, schema.RetryHandler) for handler in task.on_success):
        draft.lost.append("on_success.retry: only a failure is retried")
    if not forms:
        return {}
    retries, form = max(forms, key=lambda each: each[0])
    if len(forms) > 1:
        draft.notes.append(f"its retry settings do not add up: the larger count, {retries}, holds")
    return {
        "retries": retries,
        "retry_delay": _delay(form.initial_delay),
        "retry_backoff": form.backoff,
        "retry_max_delay": _delay(form.max_delay),
        "retry_on": RETRY_ON.get(getattr(form, "retry_on", None) or ""),
    }


def _targets(task: Task, draft: Draft) -> Iterator[Json]:
    for handlers, occasion in OCCASIONS.items():
        for handler in getattr(task, handlers):
            target: Json
            match handler:
                case schema.NotifyHandler():
                    target = {"run": templates.our_notice(handler.message, handler.urgency)}
                    draft.notes.append("a notify message goes to the system's log")
                case schema.FileHandler():
                    how = {"append": handler.append, "format": handler.format}
                    target = {"file": handler.path, **how}
                case schema.WebhookHandler():
                    target = {"webhook": handler.url, "headers": handler.headers}
                    draft.notes.append("a webhook gets the run as `history --json` prints it")
                    if handler.method != "POST":
                        draft.lost.append(f"{handlers}.method: a webhook is always a POST")
                    if "{{" in handler.url:
                        draft.lost.append(f"{handlers}.url: a webhook's URL takes no {{{{name}}}}")
                case _:
                    continue
            yield filled(target) | {"on": [occasion]}


def _delay(milliseconds: float | None) -> str | None:
    """A job's delay cannot be zero, so zero becomes 1 ms."""
    return None if milliseconds is None else _duration(max(milliseconds, 1))


def _duration(milliseconds: float | None) -> str | None:
    return f"{milliseconds / 1000:f}".rstrip("0").rstrip(".") + "s" if milliseconds else None
