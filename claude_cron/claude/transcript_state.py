"""Gathers a transcript's rows into the facts of the current turn and the usage of the run."""

import re
from collections.abc import Callable
from typing import Any

from claude_cron.claude import hook_rows, tools
from claude_cron.claude.hook_channel import NOBODY_IS_THERE
from claude_cron.claude.inner_loop import InnerLoop
from claude_cron.claude.ownership import is_typed
from claude_cron.claude.program import version_numbers
from claude_cron.claude.rows import Row, blocks_of, text_of, timestamp
from claude_cron.claude.screen_parser import UNKNOWN_COMMAND
from claude_cron.claude.surroundings import Surroundings
from claude_cron.claude.turn_facts import ApiError, Denial, TurnFacts
from claude_cron.model.run import CallResult, Run, ToolCall, Usage
from claude_cron.model.text import one_line, printable
from claude_cron.model.times import format_duration
from claude_cron.workspace.checkouts import counterpart

_USAGE_KEYS = "input", "output", "cache_read_input", "cache_creation_input"
_LOCAL_OUTPUT = re.compile(r"<local-command-std(out|err)>(.*)</local-command-std", re.DOTALL)
_SKIPPED_STEP = re.compile(r"\[(shell command (?:not run|execution disabled)[^.\]]*)")
_REFUSAL_WORDS = NOBODY_IS_THERE, "Permission to use ", "The user doesn't want to proceed"
_DENIED_FILE = "is denied by your permission settings"
_DENIED_AGENT = "has been denied by permission rule"
_FIRST_TO_MARK_DENIALS = 2, 1, 239


class TranscriptState:
    def __init__(self, trace: Callable[[str], None]) -> None:
        self._trace = trace
        self.windows: dict[str, tuple[float, float]] = {}  # of the plan: percent used, and reset
        self.facts = TurnFacts()
        self.loop = InnerLoop()
        self.surroundings = Surroundings()
        self.version: str | None = None
        self.context_tokens = 0
        self.context_window = 200_000
        self.cost: float | None = None
        self._model: str | None = None
        self._usage: dict[str, Usage] = {}  # by message, since each of its rows repeats it
        self._calls: dict[str, ToolCall] = {}
        self._inputs: dict[str, dict[str, Any]] = {}
        self._asked_by_hook: set[str] = set()  # ids of calls
        self._answer_id = ""
        # Older releases can write a quick reply before the row that it answers, and the reverse.
        self._early_results: dict[str, tuple[Row, Row]] = {}
        self._replied_at = self._credits_until = 0.0
        self.first_reply_at = 0.0  # in the current process
        self.checkpoint()

    @property
    def marks_denials(self) -> bool:
        """Whether this release says in its transcript which calls were refused."""
        return version_numbers(self.version or "") >= _FIRST_TO_MARK_DENIALS

    def add_cost(self, dollars: float) -> None:
        self.cost = (self.cost or 0) + dollars

    def note_credits(self, resets_at: float | None, now: float) -> None:
        """Note that usage credits pay now. If no reset time is known, assume an hour."""
        self._credits_until = max(resets_at, now + 60) if resets_at else now + 3600

    def forget_limits(self) -> None:
        self.windows, self._credits_until = {}, 0

    def full_until(self, now: float) -> float | None:
        """When the plan pays again, if it is used up."""
        resets = [reset for used, reset in self.windows.values() if used >= 100 and reset > now]
        return max(resets, default=self._credits_until if self._credits_until > now else None)

    def checkpoint(self) -> None:
        """Mark the usage so far as the run's, for `roll_back` to return to."""
        self._checkpoint = self.cost, self._model, set(self._usage), set(self._calls)

    def roll_back(self) -> None:
        """Forget the usage and tool calls since the checkpoint, which belong to no run."""
        self.cost, self._model, messages, calls = self._checkpoint
        self._usage = {key: usage for key, usage in self._usage.items() if key in messages}
        self._calls = {key: call for key, call in self._calls.items() if key in calls}

    def folder_worked_in(self, workdir: str) -> str:
        """The folder in which the turn made its last change, or else the one it ended in."""
        facts = self.facts
        return counterpart(workdir, facts.worktree if facts.acted else self.surroundings.worktree)

    def record_usage(self, run: Run) -> None:
        """Move the tokens, cost and tool calls since the last call into the run's record."""
        run.usage = Usage.total(self._usage.values())
        run.cost_usd = None if self.cost is None else round(self.cost, 6)
        run.tools = list(self._calls.values())
        run.model, run.claude_version = self._model, self.version
        self.cost = self._model = None
        self._usage, self._calls, self._inputs, self._asked_by_hook = {}, {}, {}, set()
        self.checkpoint()

    def add(self, row: Row, agent: str = "") -> None:
        """Take a row of the main conversation, or of the subagent with that name."""
        self.version = row.get("version", self.version)
        kind, text = row.get("type"), text_of(row)
        if kind == "assistant" and not row.get("isApiErrorMessage"):
            self._add_usage(row.get("message") or {}, agent)
        if call_id := hook_rows.call_asked_about(row):
            self._asked_by_hook.add(call_id)
        if not agent:
            self._add_main(kind, text, row)
        elif kind == "assistant":
            self._subagent_said(agent, text, row)
        else:
            hook_rows.add_of_subagent(row, self.facts)
        for block in blocks_of(row):
            if block.get("type") == "tool_use":
                self._called(block, row, agent)
            elif block.get("type") == "tool_result":
                self._returned(block, row)

    def _add_main(self, kind: str | None, text: str, row: Row) -> None:
        self.surroundings.add(row)
        if kind == "assistant":
            self._model_said(text, row)
        elif kind in ("user", "system"):
            self._add_input_or_notice(text, row)
        elif kind == "queue-operation":
            self.facts.more_may_come = True
        hook_rows.add(row, text, self.facts)
        if self.facts.refusing:  # the turn that our Esc has ended goes on with our explanation
            self.facts.complete = self.facts.interrupted = False

    def _add_usage(self, message: Row, agent: str) -> None:
        stated = message.get("usage") or {}
        usage = Usage(*(stated.get(f"{key}_tokens") or 0 for key in _USAGE_KEYS))
        self._usage[message.get("id", "")] = usage
        if usage.tokens and not agent:
            self.context_tokens = usage.tokens
        if usage.tokens and not (agent and self._model):
            self._model = message.get("model")

    def _model_said(self, text: str, row: Row) -> None:
        facts, message = self.facts, row["message"]
        stop_reason = message.get("stop_reason")
        facts.rows += 1
        facts.interrupted = facts.stop_hooks_recorded = False
        facts.hook_ending, facts.stop_blocked = "", None
        facts.error = _api_error(text, row)
        facts.worked |= not facts.error
        facts.model_ended = not facts.error and stop_reason != "tool_use"
        facts.complete = bool(facts.error) or stop_reason not in (None, "tool_use")
        same_message = message.get("id") == self._answer_id and facts.answer
        facts.answer = f"{facts.answer}\n{text}".strip() if same_message else text
        self._answer_id, self._replied_at = message.get("id", ""), timestamp(row)
        self.first_reply_at = self.first_reply_at or self._replied_at

    def _subagent_said(self, agent: str, text: str, row: Row) -> None:
        if error := _api_error(text, row):
            self.facts.subagent_errors[agent] = error
        else:
            self.facts.subagent_errors.pop(agent, None)
            self.facts.worked = True

    def _add_input_or_notice(self, text: str, row: Row) -> None:
        facts, by_user, subtype = self.facts, row["type"] == "user", row.get("subtype")
        if subtype == "compact_boundary":
            self.context_tokens = 0
        elif subtype == "turn_duration" and facts.rows:
            facts.complete = facts.stop_hooks_recorded = True
        elif "fallbackModel" in row:
            facts.warnings.append(one_line(text))
        elif not by_user and "continue automatically" in text.lower():
            facts.will_continue = True
        elif not by_user and re.match(UNKNOWN_COMMAND, text):
            facts.unknown_command, facts.complete = text, True
            facts.rows += 1
        elif by_user and text.startswith("[Request interrupted by user"):
            facts.interrupted = facts.complete = True
            facts.rows += 1
        elif local := _LOCAL_OUTPUT.match(text):
            self._command_said(printable(local[2]), local[1] == "err", row)
        elif by_user and not text.startswith(("<local-command-caveat>", "<command-name>/clear")):
            self._model_was_told(text, row)

    def _command_said(self, output: str, is_error: bool, row: Row) -> None:
        if not output or row.get("commandRun", {}).get("command") == "clear":
            return
        facts = self.facts
        facts.rows += 1
        facts.answer, facts.complete, facts.ran_command = output, True, True
        declined = row.get("commandOutcome", {}).get("kind", "").startswith(("fail", "unavailable"))
        facts.command_error = output if is_error or declined else ""

    def _model_was_told(self, text: str, row: Row) -> None:
        facts = self.facts
        facts.rows += 1
        facts.last_request_at = timestamp(row)
        if facts.last_request_at >= self._replied_at:
            facts.complete = facts.model_ended = facts.ran_command = False
        if text.strip() == NOBODY_IS_THERE:
            facts.refusing = False
        facts.was_typed |= is_typed(row)
        for task in self.loop.folder_tasks:
            if task in text:
                warning = (
                    f"a task of the folder's, not of this job, has fired: {one_line(task, 80)}"
                )
                facts.warnings.append(warning)
                facts.own_answer = facts.whole_answer
        if row.get("isMeta"):  # such as the text of a slash command
            for step in _SKIPPED_STEP.findall(text):
                facts.warnings.append(f"Claude Code left out a step of the command ({step})")
        elif text and not text.startswith("<"):
            facts.prompts.append(text)

    def _called(self, block: Row, row: Row, agent: str) -> None:
        name, facts = block["name"], self.facts
        given = self._inputs[block["id"]] = block.get("input") or {}
        self._calls[block["id"]] = ToolCall(name, tools.detail(given), timestamp(row))
        self._trace(f"{name}({tools.detail(given)})")
        facts.wanted_wakeup |= name in tools.SCHEDULERS
        if not agent:
            facts.earlier_answer = facts.whole_answer if tools.is_ours(name) else ""
            facts.answer, facts.model_ended = "", False
        if early := self._early_results.pop(block["id"], None):
            self._returned(*early)

    def _returned(self, block: Row, row: Row) -> None:
        key = block.get("tool_use_id", "")
        if (call := self._calls.get(key)) is None:
            self._early_results = {key: (block, row)}
            return
        given = self._inputs.pop(key, {})
        state = CallResult.ERROR if block.get("is_error") else CallResult.OK
        if state is CallResult.OK:
            self._succeeded(call.name, given, row.get("toolUseResult"))
        elif self._is_denial(call.name, block, row):
            state = CallResult.DENIED
            denial = Denial(
                call.name,
                given,
                kind=row.get("toolDenialKind", ""),
                code=row.get("permissionDecision", {}).get("reasonCode", ""),
                words=str(block.get("content")),
                hook_asked=key in self._asked_by_hook,
                in_plan_mode=self.surroundings.mode == "plan",
            )
            self.facts.denials.append(denial)
        self.facts.mcp_call_failed |= state is CallResult.ERROR and call.name.startswith("mcp__")
        duration = round(max(timestamp(row) - call.started_at, 0), 3)
        self._calls[key] = call._replace(duration_s=duration, result=state)
        self._trace(f"{call.name}({call.detail}): {state}, {format_duration(duration)}")

    def _succeeded(self, tool: str, given: dict[str, Any], result: Any) -> None:
        facts = self.facts
        facts.started_loop |= self.loop.tool_used(tool, given, result)
        launched = isinstance(result, dict) and {"backgroundTaskId", "isAsync"} & result.keys()
        facts.more_may_come |= bool(launched)
        # A refusal is void once the same call has got through, as when the classifier is back.
        facts.denials = [each for each in facts.denials if (each.tool, each.given) != (tool, given)]
        self.surroundings.tool_used(tool)
        if tools.does_more_than_read(tool, given) and self.surroundings.mode != "plan":
            facts.acted, facts.worktree = True, self.surroundings.worktree

    def _is_denial(self, tool: str, block: Row, row: Row) -> bool:
        words = str(block.get("content"))
        if tool == "Agent" and _DENIED_AGENT in words:
            return True
        if words.startswith("<tool_use_error>"):  # refused before any check of its permission
            is_disabled = f"{tool} is disabled" in words and tool not in tools.SCHEDULERS
            return is_disabled or _DENIED_FILE in words
        if "toolDenialKind" in row or self.marks_denials:
            return row.get("toolDenialKind") not in (None, "interrupted", "cancelled")
        return words.startswith(_REFUSAL_WORDS)


def _api_error(text: str, row: Row) -> ApiError | None:
    if not row.get("isApiErrorMessage"):
        return None
    return ApiError(
        row.get("error", "unknown"),
        text,
        code=row.get("apiError", ""),
        status=row.get("apiErrorStatus"),
        resets_at=(row.get("quotaLimits") or {}).get("resetsAt"),
        limited_model=(row.get("apiErrorParams") or {}).get("limit_model", ""),
    )
