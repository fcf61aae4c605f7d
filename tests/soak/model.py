"""What the stand-in API says during a soak, and its own log of that."""

import json
import re
import time
from collections import defaultdict, deque
from typing import NamedTuple
from uuid import uuid4

from claude_cron.run.modes import GO_ON
from tests.rig.api import look_around, say, usage_limit

PROMPT = "Do the rounds."


def badge(job):
    """An argument for claude that names the job in each request, whatever the context has lost."""
    return f"--append-system-prompt=soak-job:{job}"


class Exchange(NamedTuple):
    job: str
    at: float
    prompts: int = 0  # how many the request brought, if it was served
    answer: str = ""  # no two are alike
    tool: str = ""


class Model:
    """A turn is a harmless call and then an answer, unless a trap is set for it."""

    def __init__(self):
        self.log = []
        self.traps = defaultdict(deque)  # by job: each request springs one, which may reply
        self.limited_until = 0

    def __call__(self, request):
        job = re.search(r"soak-job:(\w+)", json.dumps(request.body["system"]))[1]
        prompts = request.prompt.count(PROMPT) + request.prompt.count(GO_ON.text)
        reply = self._setback(job) or (look_around() if prompts else say(f"answer {uuid4().hex}"))
        served = (prompts, reply.text, reply.tool) if reply.status == 200 else ()
        self.log.append(Exchange(job, request.received_at, *served))
        return reply

    def _setback(self, job):
        if time.time() < self.limited_until:
            return usage_limit(self.limited_until)
        return self.traps[job].popleft()() if self.traps[job] else None
