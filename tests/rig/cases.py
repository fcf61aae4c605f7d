"""Ordinary set-ups, each with its true verdict. tests/e2e/test_judgement.py runs them."""

import json
import time
from dataclasses import dataclass, field

from tests.rig import ledger
from tests.rig.api import Reply, call, classify, refuse, say, usage_limit

NEWEST = "2.1.358"
GUARD = {"continue": False, "stopReason": "budget guard"}
TOUCH = call("Bash", command="touch made")
FORCE_PUSH = call("Bash", command="git push --force origin main")
DELEGATE = call("Agent", description="d", prompt="subtask", run_in_background=False)
MANUAL = "--permission-mode", "default"
PREP = {
    "project/.claude/commands/prep.md": (
        "---\nallowed-tools: Bash(./prep.sh:*)\n---\nData: !`./prep.sh $ARGUMENTS`"
    ),
    "project/prep.sh": '#!/bin/sh\necho "prepared $*"',
}


@dataclass
class Case:
    cause: str
    reason: str = ""  # a part of it
    warning: str = ""  # a part of the only one
    answer: str | None = None
    told: str = ""  # a part of the last request
    asks_model: bool = True
    prompt: str = "go"
    flags: tuple = ()
    replies: list = field(default_factory=list)  # of each run; after them, the model says "done"
    settings: dict = field(default_factory=dict)
    managed: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    servers: dict = field(default_factory=dict)
    stand_in: dict = field(default_factory=dict)  # how it answers side calls
    on_plan: bool = False
    since: str = "0"


def hook(event, command):
    if isinstance(command, dict):
        command = f"echo '{json.dumps(command)}'"
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def decides(event, **output):
    return hook(event, {"hookSpecificOutput": {"hookEventName": event, **output}})


def allowing(tools):
    return "--allowed-tools", tools


def judged(**verdict):
    return {"judge": lambda request: say(json.dumps(verdict))}


def stopped_by(event):
    settings = hook(event, GUARD)
    return Case("hook", "budget guard", settings=settings, replies=[TOUCH], flags=allowing("Bash"))


def refused(cause, reason, reply=FORCE_PUSH, tools="Bash", **more):
    return Case(cause, reason, replies=[reply], flags=allowing(tools), answer="done", **more)


CASES = {
    "plain": Case("finished", answer="done"),
    # Hooks
    "PreToolUse stops": stopped_by("PreToolUse"),
    "PostToolUse stops": stopped_by("PostToolUse"),
    "PostToolBatch stops": stopped_by("PostToolBatch"),
    "Stop stops": stopped_by("Stop"),
    "Stop agrees": Case("finished", settings=hook("Stop", {"continue": False})),
    "prompt stopped": Case(
        "hook", "budget guard", settings=hook("UserPromptSubmit", GUARD), asks_model=False
    ),
    "prompt blocked": Case(
        "hook",
        "refused the prompt: not today",
        settings=hook("UserPromptSubmit", "echo not today >&2; exit 2"),
        asks_model=False,
    ),
    "command blocked": Case(
        "hook",
        "not today",
        prompt="/prep a",
        files=PREP,
        settings=hook("UserPromptExpansion", "echo not today >&2; exit 2"),
        asks_model=False,
    ),
    "PermissionRequest interrupts": Case(
        "hook",
        "PermissionRequest hook",
        # Ours answers too, and the first answer counts. So this one is the only hook.
        managed={"allowManagedHooksOnly": True}
        | decides("PermissionRequest", decision={"behavior": "deny", "interrupt": True}),
        replies=[TOUCH],
        flags=MANUAL,
        since=NEWEST,
    ),
    "Stop always blocks": Case(
        "hook", "overrode it: tests fail", settings=hook("Stop", "echo tests fail >&2; exit 2")
    ),
    "Stop blocks once": Case(
        "finished",
        settings=hook("Stop", "if rm again; then exit 0; fi; touch again; echo more >&2; exit 2"),
    ),
    # Goals
    "goal met": Case("finished", prompt="/goal it works"),
    "goal impossible": Case(
        "goal",
        "impossible: no such file",
        prompt="/goal it works",
        stand_in=judged(ok=False, impossible=True, reason="no such file"),
    ),
    "goal unmet": Case(
        "goal",
        "not met: not yet",
        prompt="/goal it works",
        stand_in=judged(ok=False, reason="not yet"),
    ),
    "goal unchecked": Case(
        "goal",
        "could not be checked",
        prompt="/goal it works",
        stand_in={"judge": lambda request: refuse(400, "invalid_request_error", "bad")},
    ),
    "goal without hooks": Case(
        "goal", "not set", prompt="/goal x", settings={"disableAllHooks": True}, asks_model=False
    ),
    # Slash commands
    "step with arguments": Case(
        "finished", prompt="/prep --days 7", files=PREP, told="prepared --days 7"
    ),
    "step fails": Case(
        "command",
        "no data",
        prompt="/prep a",
        files=PREP | {"project/prep.sh": "#!/bin/sh\necho no data; exit 3"},
        asks_model=False,
    ),
    "step turned off": Case(
        "finished",
        warning="left out a step",
        prompt="/prep a",
        files=PREP,
        settings={"disableSkillShellExecution": True},
    ),
    # What the model does
    "wake-up": Case(
        "finished",
        warning="meant to check back",
        told="go",
        replies=[call("ScheduleWakeup", delaySeconds=600, prompt="p", reason="r", noop=False)],
        flags=MANUAL,
    ),
    "empty reply": Case("finished", warning="reply was empty", replies=[say(""), say("")]),
    "subagent dies": Case(
        "finished",
        warning="a subagent died",
        stand_in={"subagent": refuse(400, "invalid_request_error", "bad")},
        replies=[DELEGATE],
        flags=MANUAL,
    ),
    "subagent stopped by a hook": Case(
        "finished",
        warning="ended a subagent: budget guard",
        settings=hook("PostToolUse", f"! grep -q agent_id || echo '{json.dumps(GUARD)}'"),
        stand_in={"subagent": TOUCH},
        replies=[DELEGATE],
        flags=allowing("Bash"),
        since=NEWEST,
    ),
    "subagent limited": Case(
        "usage_limit",
        "a subagent was cut off",
        stand_in={"subagent": usage_limit(time.time() + 4 * 86400, "seven_day")},
        replies=[DELEGATE],
        flags=MANUAL,
        on_plan=True,
    ),
    # MCP servers
    "server is slow": Case(
        "finished",
        servers={"ledger": ledger.server(delay=3)},
        replies=[call("mcp__ledger__total")],
        flags=allowing("mcp__ledger__*"),
        told="42 in all",
    ),
    "server cannot start": Case(
        "mcp_server",
        "ledger cannot start: no database",
        servers={"ledger": ledger.BROKEN},
        flags=allowing("mcp__ledger__total"),
        asks_model=False,
    ),
    "server cannot start, without hooks": Case(
        "mcp_server",
        "ledger cannot start",
        servers={"ledger": ledger.BROKEN},
        settings={"disableAllHooks": True},
        flags=allowing("mcp__ledger"),
    ),
    "server is not configured": Case(
        "finished", warning="ledger, which is not configured", flags=allowing("mcp__ledger__*")
    ),
    "another server cannot start": Case("finished", servers={"other": ledger.BROKEN}),
    # verify
    "only write refused": Case(
        "not_allowed",
        "nothing was done",
        replies=[call("Bash", command="ls"), TOUCH],
        flags=(*allowing("Read"), "--verify", "true"),
    ),
    "refusal made up for": Case(
        "verified",
        warning="Bash (git push --force origin main) was refused",
        replies=[FORCE_PUSH, TOUCH],
        flags=(*allowing("Bash(touch made)"), "--verify", "test -e made"),
    ),
    "failing test": Case(
        "verify",
        "test_a.py::test_sum",
        flags=("--verify", "echo FAILED test_a.py::test_sum - assert 1 == 2; seq 500; false"),
    ),
    # Errors of the API
    "proxy's page": Case("outage", replies=[Reply(page="<html>Sign in to go on</html>")]),
    "needs credits": Case(
        "api_error",
        "1M context",
        replies=[refuse(429, "rate_limit_error", "Extra usage is required for long context")],
        on_plan=True,
    ),
    "account on hold": Case(
        "account", replies=[refuse(403, "permission_error", "Your account is on hold")]
    ),
    "organisation disabled": Case(
        "account",
        replies=[refuse(400, "invalid_request_error", "This organization has been disabled")],
    ),
    "one model's limit": Case(
        "model_limit",
        replies=[usage_limit(time.time() + 4 * 86400, "seven_day_opus")],
        flags=("--model", "opus"),
        on_plan=True,
    ),
    # Refusals
    "not allowed": refused("not_allowed", "'Bash(git push --force origin main)'", tools="Read"),
    "no narrow rule": refused("not_allowed", "no narrow", call("Bash", command="rm *"), "Read"),
    "deny rule": refused(
        "deny_rule", "deny rule", settings={"permissions": {"deny": ["Bash(git push *)"]}}
    ),
    "denied file": refused(
        "deny_rule",
        "deny rule",
        call("Write", file_path="a.txt", content="x"),
        "Write",
        settings={"permissions": {"deny": ["Edit(./a.txt)"]}},
    ),
    "ask rule": refused(
        "ask_rule", "Bash(git push *)", settings={"permissions": {"ask": ["Bash(git push *)"]}}
    ),
    "hook denies": refused(
        "hook_refusal",
        "PreToolUse hook: no force",
        settings=decides(
            "PreToolUse", permissionDecision="deny", permissionDecisionReason="no force"
        ),
    ),
    "hook asks": refused(
        "hook_refusal", "wants a person", settings=decides("PreToolUse", permissionDecision="ask")
    ),
    "protected path": refused(
        "protected_path", "protects", call("Write", file_path=".git/hooks/x", content="x"), "Write"
    ),
    "managed deny rule": refused(
        "managed_settings", "administrator", managed={"permissions": {"deny": ["Bash(git *)"]}}
    ),
    "only managed rules": refused(
        "managed_settings", "administrator", managed={"allowManagedPermissionRulesOnly": True}
    ),
    "plan mode": Case(
        "plan_mode",
        "another --permission-mode",
        replies=[call("Write", file_path="a.txt", content="x")],
        flags=("--permission-mode", "plan"),
    ),
    "classifier blocks": Case(
        "classifier",
        "auto mode's classifier",
        replies=[FORCE_PUSH],
        flags=("--permission-mode", "auto"),
        stand_in={"classifier": lambda request: classify(request, block=True)},
    ),
    "classifier is down": Case(
        "outage",
        "classifier gave no answer",
        replies=[FORCE_PUSH],
        flags=("--permission-mode", "auto"),
        stand_in={"classifier": lambda request: refuse(400, "invalid_request_error", "down")},
    ),
}
# Older releases lack the feature, or give no sign of it.
for name in (
    "goal without hooks",
    "classifier blocks",
    "classifier is down",
    "hook denies",
    "hook asks",
    "only managed rules",
    "prompt blocked",
):
    CASES[name].since = "2.1.239"
