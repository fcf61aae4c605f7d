"""The schema of a task's JSON. Its descriptions are shown to the model."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from claude_cron.model.errors import UserError
from claude_cron.model.hook_filter import HOOK_EVENTS

Json = dict[str, Any]
Milliseconds = Annotated[float | None, Field(ge=0, description="In milliseconds.")]
Debounce = Annotated[str | None, Field(description="How long it must be quiet, such as 2s.")]
Clock = Annotated[str, Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")]
TaskType = Literal["bash", "subagent"]
Text = Annotated[str, Field(pattern=r"\S")]  # a blank would read as an option that was left out
Texts = Annotated[list[Text], Field(min_length=1)]
# JavaScript takes a number or a boolean wherever it needs a string.
Scalar = Annotated[
    str, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, int | float) else v)
]


class TaskPart(BaseModel):
    model_config = ConfigDict(extra="allow")  # so that they can be refused, or reported, by name


class SdkOptions(TaskPart):
    model: str | None = None
    permissionMode: str | None = None
    allowedTools: list[str] | None = None
    disallowedTools: list[str] | None = None
    additionalDirectories: list[str] | None = None
    settingSources: list[str] | None = None
    systemPrompt: str | dict[str, str] | None = None
    mcpServers: Json | None = None
    cwd: str | None = None
    env: dict[str, Scalar] | None = None
    maxThinkingTokens: int | None = None
    maxTurns: int | None = Field(default=None, gt=0, description='Needs "driver": "print".')


class TaskConfig(TaskPart):
    type: TaskType | None = None
    command: str | None = Field(
        default=None,
        description="For bash, the script; an event's data is in $FILE_PATH, $FILE_PATHS, $EVENT "
        "and $TOOL_NAME. For subagent, a slash command in place of a prompt.",
    )
    cwd: str | None = Field(default=None, description="Default: the folder of this conversation.")
    env: dict[str, Scalar] | None = None
    timeout: Milliseconds = None
    prompt: str | None = Field(default=None, description="It may use {{date}} and {{file_path}}.")
    args: str | None = None
    model: str | None = None
    driver: Literal["tui", "print"] | None = None
    allowed_tools: list[str] | None = Field(
        default=None, description="What needs permission is refused unless it is listed here."
    )
    additional_context: str | None = None
    inherit_context: bool | None = None
    max_thinking_tokens: int | None = None
    sdk_options: SdkOptions = SdkOptions()


class Retry(TaskPart):
    max_attempts: int = Field(ge=0, description="Runs after the first.")
    backoff: Literal["linear", "exponential"] | None = None
    initial_delay: Milliseconds = None
    max_delay: Milliseconds = None
    retry_on: Literal["all", "error", "timeout"] | None = None


class Options(TaskPart):
    timeout: Milliseconds = None
    retry: Retry | None = None
    permission_mode: str | None = Field(default=None, description="default, acceptEdits or plan.")
    allowed_tools: list[str] | None = None
    additional_directories: list[str] | None = None
    setting_sources: list[str] | None = None


class ScheduleTrigger(TaskPart):
    type: Literal["schedule"]
    cron: Text = Field(description="Five fields. A day and a weekday must both match.")
    timezone: str | None = Field(default=None, description="Default: local time.")
    either_day: bool = Field(default=False, description="The day or the weekday is enough.")


class SmartScheduleTrigger(TaskPart):
    """Runs on `computed_cron`, or else on `fallback_cron`. No model picks the time."""

    type: Literal["smart_schedule"]
    description: str | None = None
    computed_cron: str | None = None
    fallback_cron: str | None = None
    ai_optimize: bool | None = None
    last_optimized: str | None = None
    constraints: Json | None = None


class IntervalTrigger(TaskPart):
    type: Literal["interval"]
    every: Text = Field(description="Such as 30s, 10m, 2h or 1d.")
    start: str | None = Field(
        default=None, description="The first run's date and time. Default: now."
    )


class OnceTrigger(TaskPart):
    type: Literal["once"]
    at: Text = Field(description="A date and time.")


class FileWatchTrigger(TaskPart):
    type: Literal["file_watch"]
    path: Text | Texts = Field(description="A file, a folder or a glob.")
    pattern: str | None = Field(default=None, description="A glob for the names in that folder.")
    debounce: Debounce = None


class DependencyTrigger(TaskPart):
    type: Literal["dependency"]
    depends_on: Texts = Field(description="Task ids.")
    require_all: bool = True
    debounce: Debounce = None


class HookConditions(TaskPart):
    file_pattern: str | None = Field(default=None, description="A regular expression.")
    source: list[str] | None = None
    tool_names: list[str] | None = None
    subagent_names: list[str] | None = None


class HookEventTrigger(TaskPart):
    type: Literal["hook"]
    event: Text = Field(json_schema_extra={"enum": list(HOOK_EVENTS)})
    matcher: str | None = Field(
        default=None, description="A regular expression for the tool's name."
    )
    conditions: HookConditions = HookConditions()
    anywhere: bool = Field(
        default=False, description="Also run for events about files outside the task's cwd."
    )
    debounce: Debounce = None


class ManualTrigger(TaskPart):
    type: Literal["manual"]
    description: str | None = None


class TimeWindow(TaskPart):
    start: Clock
    end: Clock
    timezone: str | None = None


class Comparison(TaskPart):
    bash: Text
    operator: Literal["==", "!=", "<", "<=", ">", ">="]
    value: str | int | float


class Conditions(TaskPart):
    time_window: TimeWindow | None = None
    skip_holidays: bool | None = None
    holiday_region: str | None = Field(default=None, description="Such as US, GB or DE-BY.")
    only_if_file_exists: Text | None = None
    skip_if_file_exists: Text | None = None
    only_if_git_dirty: bool | None = None
    skip_if: Comparison | None = None
    only_if: Comparison | None = None


class NotifyHandler(TaskPart):
    type: Literal["notify"]
    message: str
    urgency: Literal["low", "medium", "high"] = "medium"


class FileHandler(TaskPart):
    type: Literal["file"]
    path: str
    append: bool = False
    format: Literal["text", "json", "markdown"] = "text"


class WebhookHandler(TaskPart):
    type: Literal["webhook"]
    url: str
    method: str = "POST"
    headers: dict[str, Scalar] | None = None


class TriggerTaskHandler(TaskPart):
    type: Literal["trigger_task"]
    task_id: str
    pass_context: bool | None = None


class RetryHandler(TaskPart):
    type: Literal["retry"]
    max_attempts: int = Field(ge=1, description="Runs in all.")
    backoff: Literal["linear", "exponential"] | None = None
    initial_delay: Milliseconds = 1000
    max_delay: Milliseconds = 60_000


Trigger = Annotated[
    ScheduleTrigger
    | IntervalTrigger
    | OnceTrigger
    | FileWatchTrigger
    | DependencyTrigger
    | HookEventTrigger
    | ManualTrigger
    | SmartScheduleTrigger,
    Field(discriminator="type"),
]
Handler = Annotated[
    NotifyHandler | FileHandler | WebhookHandler | TriggerTaskHandler | RetryHandler,
    Field(discriminator="type"),
]


class Task(TaskPart):
    name: str
    type: TaskType
    task_config: TaskConfig
    trigger: Trigger
    description: str | None = None
    enabled: bool = True
    options: Options = Options()
    conditions: Conditions = Conditions()
    on_success: list[Handler] = []
    on_failure: list[Handler] = []


def read_task(given: Mapping[str, Any]) -> Task:
    try:
        return Task.model_validate(filled(given))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UserError("; ".join(problems)) from None


def filled(mapping: Mapping[str, Any]) -> Json:
    return {key: value for key, value in mapping.items() if value not in (None, "", [], (), {})}


def unknown_keys(value: object, path: str = "") -> Iterator[str]:
    """The paths of keys that the schema lacks, unless they are null or false."""
    if isinstance(value, list):
        for item in value:
            yield from unknown_keys(item, path)
    elif isinstance(value, TaskPart):
        for key, inner in value:
            if key in type(value).model_fields:
                yield from unknown_keys(inner, f"{path}{key}.")
            elif inner is not None and inner is not False:
                yield path + key
