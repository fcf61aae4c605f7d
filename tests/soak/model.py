"""What the stand-in API says during a soak, and its own log of that."""

import json
import re
import time
from collections import defaultdict, deque
from typing import NamedTuple
from uuid import uuid4

from claude_cron.claude.tui_driver import GO_ON
from tests.rig.api import look_around, refuse, say, usage_limit

PROMPT = "Do the rounds."
SUBTASK = "Die of an error."
GUARDED, UNFINISHED = "guarded", "unfinished"  # the user's hooks look for these words


def badge(job):
    """An argument for claude that names the job in each request, whatever the context has lost."""
    return f"--append-system-prompt=soak-job:{job}"


class Exchange(NamedTuple):
    job: str
    at: float
    prompts: int = 0  # how many the request brought, if it was served
    answer: str = ""  # no two are alike
    tool: str = ""
    flaw: str = ""  # why no run that had this exchange can be ok


class Model:
    """A turn is a harmless call and then an answer, unless a trap is set for it."""

    def __init__(self):
        self.log = []
        self.traps = defaultdict(deque)  # by job: each request springs one, which may reply
        self.limited_until = 0

    def __call__(self, request):
        if request.prompt == SUBTASK:
            return refuse(400, "invalid_request_error", "bad")
        job = re.search(r"soak-job:(\w+)", json.dumps(request.body["system"]))[1]
        prompts = request.prompt.count(PROMPT) + request.prompt.count(GO_ON.text)
        if any(
            "no visible output" in text for text in request.texts
        ):  # the prompt comes again after an empty reply
            prompts = 0
        reply = self._setback(job) or (look_around() if prompts else _answer(request))
        is_served = reply.status == 200 and not reply.page
        served = (prompts, reply.text, reply.tool, _flaw(job, request, reply)) if is_served else ()
        self.log.append(Exchange(job, request.received_at, *served))
        return reply

    def _setback(self, job):
        if time.time() < self.limited_until:
            return usage_limit(self.limited_until)
        return self.traps[job].popleft()() if self.traps[job] else None


def _answer(request):
    """Once a Stop hook has objected, it will again."""
    is_blocked = request.prompt.startswith("Stop hook feedback")
    return say(f"{UNFINISHED if is_blocked else 'answer'} {uuid4().hex}")


def _flaw(job, request, reply):
    if reply.input.get("command") == f"echo {GUARDED}":
        return "was ended by a hook"
    if reply.input.get("command"):
        return "called a tool that is not allowed"
    if job == "fresh" and not request.mentions("mcp__ledger__total"):
        return "lacked its MCP server"
    if PROMPT in request.prompt and request.mentions("Plan mode is active"):
        return "began in plan mode"
    return ""
