"""The rows of a transcript that tell what the user's hooks, and a `/goal`, have done to a turn."""

import re
from typing import Any

from claude_cron.claude.turn_facts import Goal, TurnFacts
from claude_cron.model.text import one_line

_FEEDBACK = "Stop hook feedback:"
_REFUSED_PROMPT = re.compile(
    r"\w* ?operation (?:blocked|stopped) by hook:?(.*?)(?:\n\s*Original prompt:|\Z)",
    re.I | re.DOTALL,
)


def add(row: dict[str, Any], text: str, facts: TurnFacts) -> None:
    """Take a row of the main conversation."""
    if row.get("type") == "attachment":
        _add_attachment(row["attachment"], facts)
    elif row.get("subtype") == "stop_hook_summary" and facts.rows:
        facts.stop_hooks_recorded = True
    elif row.get("isMeta") and text.startswith(_FEEDBACK):
        facts.stop_blocked = _words(text.removeprefix(_FEEDBACK))
    elif row.get("type") == "system" or (row.get("type") == "user" and len(facts.prompts) > 1):
        add_notice(text, facts)


def add_of_subagent(row: dict[str, Any], facts: TurnFacts) -> None:
    attachment = row.get("attachment") or {}
    if attachment.get("type") == "hook_stopped_continuation":
        sentence = f"a {attachment.get('hookEvent')} hook ended a subagent"
        facts.warnings.append(quoting(sentence, _words(attachment.get("message", ""))))


def add_notice(text: str, facts: TurnFacts) -> None:
    """Take something that Claude Code has told the user."""
    if refusal := _REFUSED_PROMPT.match(text):
        facts.hook_ending = quoting("a hook refused the prompt", _words(refusal[1]))
        facts.complete = True
        facts.rows += 1


def call_asked_about(row: dict[str, Any]) -> str | None:
    """The id of the tool call for which a PreToolUse hook wants a person's consent."""
    attachment = row.get("attachment") or {}
    asks = re.search(r'"permissionDecision"\s*:\s*"ask"', str(attachment.get("stdout")))
    return attachment.get("toolUseID") if asks else None


def quoting(sentence: str, words: str) -> str:
    """The sentence, followed by the words that it quotes if there are any."""
    return f"{sentence}: {words}" if words else sentence


def _add_attachment(attachment: dict[str, Any], facts: TurnFacts) -> None:
    kind, event = attachment.get("type"), attachment.get("hookEvent")
    if kind == "hook_stopped_continuation":
        words = _words(attachment.get("message", ""))
        # Without words of its own, a Stop hook only agrees with the model that the turn is over.
        if words != "Stop hook prevented continuation":
            facts.hook_ending = quoting(f"a {event} hook ended the turn", words)
        facts.complete, facts.stop_blocked = True, None
    elif kind == "hook_deferred_tool":
        facts.hook_ending = f"a {event} hook deferred {attachment.get('toolName')}, which never ran"
    elif kind == "hook_additional_context" and event == "Stop":
        facts.stop_blocked = _words(" ".join(attachment.get("content", [])))
    elif kind == "goal_status":
        met, impossible = bool(attachment.get("met")), bool(attachment.get("failed"))
        facts.goal = Goal(met, impossible, one_line(attachment.get("reason", ""), 300))
    elif facts.goal and attachment.get("stderr", "").startswith("Hook evaluator"):
        facts.goal = facts.goal._replace(judge_error=one_line(attachment["stderr"], 300))


def _words(text: str) -> str:
    """What a hook said, without its own command, which Claude Code puts in front."""
    return one_line(re.sub(r"(?s)\A\s*\[.*?\]: ", "", text), 300)
