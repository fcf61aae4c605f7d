"""What the rows of a transcript say: of the current turn, and of the run so far."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from claude_cron.claude.inner_loop import InnerLoop
from claude_cron.claude.spool import NOBODY_IS_THERE
from claude_cron.claude.wording import UNKNOWN_COMMAND
from claude_cron.core.record import Run, ToolCall, Usage
from claude_cron.core.text import one_line, printable
from claude_cron.core.times import format_duration

Row = dict[str, Any]
_USAGE_KEYS = "input", "output", "cache_read_input", "cache_creation_input"
_DETAIL_KEYS = "command", "file_path", "url", "pattern", "query", "description", "prompt"
_LOCAL_OUTPUT = re.compile(r"<local-command-std(out|err)>(.*)</local-command-std", re.DOTALL)
_REFUSAL_WORDS = NOBODY_IS_THERE, "Permission to use ", "The user doesn't want to proceed"
_FIRST_TO_MARK_DENIALS = 2, 1, 239


class Denial(NamedTuple):
    tool: str
    given: dict[str, Any]
    by_rule: bool = False  # a deny rule or a hook of the user's, which no allow rule overrides


class Notes:
    """What is known of one turn."""

    def __init__(self) -> None:
        self.rows = 0
        self.complete = False
        self.more_may_come = False
        self.prompts: list[str] = []
        self.answer: str | None = None
        self.error = ""
        self.error_status: int | None = None
        self.resets_at: float | None = None
        self.will_continue = False  # by itself, when the usage limit resets
        self.interrupted = False
        self.unknown_command = ""
        self.started_loop = False
        self.worked = False  # the model has said or done something
        self.denials: list[Denial] = []
        self.suggested_rules: dict[str, list[str]] = {}  # by the call's detail


class Account:
    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self.windows: dict[str, tuple[float, float]] = {}  # of the plan: percent used, and reset
        self.notes = Notes()
        self.loop = InnerLoop()
        self.version: str | None = None
        self.context_tokens = 0
        self.context_window = 200_000
        self.cost: float | None = None
        self._usage: dict[str, Usage] = {}  # by message, since each of its rows repeats it
        self._calls: dict[str, ToolCall] = {}
        self._inputs: dict[str, dict[str, Any]] = {}
        self._answer_id = ""

    def add_cost(self, dollars: float) -> None:
        self.cost = (self.cost or 0) + dollars

    def bill(self, run: Run) -> None:
        """Move all that has been spent and done since the last bill to the run."""
        run.usage = Usage.total(self._usage.values())
        run.cost_usd = None if self.cost is None else round(self.cost, 6)
        run.tools = list(self._calls.values())
        run.claude_version = self.version
        self.cost, self._usage, self._calls, self._inputs = None, {}, {}, {}

    def add(self, row: Row, main: bool = True) -> None:
        """Take a row of the main conversation or of a subagent's."""
        self.version = row.get("version", self.version)
        kind, message = row.get("type"), row.get("message") or {}
        content = message.get("content", row.get("content")) or ""
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        text = "\n".join(block["text"] for block in blocks if block.get("type") == "text")
        for block in blocks:
            if block.get("type") == "tool_use":
                self._called(block, row)
            elif block.get("type") == "tool_result":
                self._returned(block, row)
        if kind == "assistant" and not row.get("isApiErrorMessage"):
            self._count(message, main)
        if not main:
            return
        if kind == "assistant":
            self._model_said(text, message, row)
        elif kind in ("user", "system"):
            self._noted(text, row)
        elif kind == "queue-operation":
            self.notes.more_may_come = True

    def _count(self, message: Row, main: bool) -> None:
        stated = message.get("usage") or {}
        usage = Usage(*(stated.get(f"{key}_tokens") or 0 for key in _USAGE_KEYS))
        self._usage[message.get("id", "")] = usage
        if main and usage.tokens:
            self.context_tokens = usage.tokens

    def _model_said(self, text: str, message: Row, row: Row) -> None:
        notes = self.notes
        notes.rows += 1
        notes.interrupted = False
        notes.error = row.get("error", "unknown") if row.get("isApiErrorMessage") else ""
        notes.worked |= not notes.error
        notes.error_status = row.get("apiErrorStatus")
        notes.resets_at = (row.get("quotaLimits") or {}).get("resetsAt")
        notes.complete = bool(notes.error) or message.get("stop_reason") not in (None, "tool_use")
        same_message = message.get("id") == self._answer_id and notes.answer
        notes.answer = f"{notes.answer}\n{text}".strip() if same_message else text
        self._answer_id = message.get("id", "")

    def _noted(self, text: str, row: Row) -> None:
        notes, by_user = self.notes, row["type"] == "user"
        if row.get("subtype") == "compact_boundary":
            self.context_tokens = 0
        elif row.get("subtype") == "turn_duration" and notes.rows:
            notes.complete = True
        elif not by_user and "continue automatically" in text.lower():
            notes.will_continue = True
        elif not by_user and re.match(UNKNOWN_COMMAND, text):
            notes.unknown_command, notes.complete = text, True
            notes.rows += 1
        elif by_user and text.startswith("[Request interrupted by user"):
            notes.interrupted = notes.complete = True
            notes.rows += 1
        elif local := _LOCAL_OUTPUT.match(text):
            if row.get("commandRun", {}).get("command") != "clear" and local[2]:
                notes.answer, notes.complete = printable(local[2]), True
                notes.error = "command" if local[1] == "err" else ""
                notes.rows += 1
        elif by_user and not text.startswith(("<local-command-caveat>", "<command-name>/clear")):
            notes.rows += 1
            notes.complete = False
            if text and not text.startswith("<") and not row.get("isMeta"):
                notes.prompts.append(text)

    def _called(self, block: Row, row: Row) -> None:
        given = self._inputs[block["id"]] = block.get("input") or {}
        self._calls[block["id"]] = ToolCall(block["name"], detail(given), timestamp(row))
        self._log(f"{block['name']}({detail(given)})")

    def _returned(self, block: Row, row: Row) -> None:
        key, result = block.get("tool_use_id", ""), row.get("toolUseResult")
        if (call := self._calls.get(key)) is None:
            return
        given = self._inputs.pop(key, {})
        state = "error" if block.get("is_error") else "ok"
        if state == "ok":
            self.notes.started_loop |= self.loop.tool_used(call.name, given, result)
            launched = isinstance(result, dict) and {"backgroundTaskId", "isAsync"} & result.keys()
            self.notes.more_may_come |= bool(launched)
        elif self._is_denial(block, row):
            state = "denied"
            by_rule = row.get("permissionDecision", {}).get("reasonCode", "").startswith("rule:")
            self.notes.denials.append(Denial(call.name, given, by_rule))
        duration = round(max(timestamp(row) - call.started_at, 0), 3)
        self._calls[key] = call._replace(duration_s=duration, result=state)
        self._log(f"{call.name}({call.detail}): {state}, {format_duration(duration)}")

    def _is_denial(self, block: Row, row: Row) -> bool:
        release = tuple(map(int, re.findall(r"\d+", self.version or "")[:3]))
        if "toolDenialKind" in row or release >= _FIRST_TO_MARK_DENIALS:
            return row.get("toolDenialKind") not in (None, "interrupted", "cancelled")
        return str(block.get("content")).startswith(_REFUSAL_WORDS)


def detail(given: dict[str, Any]) -> str:
    """What a tool was asked to do, in a line."""
    return one_line(str(next((given[key] for key in _DETAIL_KEYS if key in given), "")))


def timestamp(row: Row) -> float:
    return datetime.fromisoformat(row["timestamp"]).timestamp() if "timestamp" in row else 0
