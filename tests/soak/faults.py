"""What goes wrong during a soak. A seed fixes which faults come, and where and when they aim."""

import math
import signal
import time
from collections import Counter
from dataclasses import replace
from functools import partial

from tests.rig.api import Reply, call, refuse, say, usage_limit
from tests.soak.fleet import CLAUDES, JOBS
from tests.soak.model import GUARDED, SUBTASK, UNFINISHED

FORBIDDEN = "forbidden"  # the file that would be made, if a permission were ever granted
# The replies of each of these could pass for a good run, or for a failure that is none.
MISLEADING = {
    "hook ends the turn": [call("Bash", command=f"echo {GUARDED}")],
    "Stop hook blocks": [say(UNFINISHED)],
    "wake-up": [call("ScheduleWakeup", delaySeconds=60, prompt="p", reason="r", noop=False)],
    "plan mode": [call("EnterPlanMode")],
    "empty reply": [say("")] * 2,
    "subagent dies": [call("Agent", description="d", prompt=SUBTASK)],
    "proxy's page": [Reply(page="<html>Sign in to go on</html>")] * 2,
}


class Faults:
    def __init__(self, fleet, model, chance):
        self._fleet, self._model, self._chance = fleet, model, chance
        self._deck = []
        self.landed = Counter()

    def inject(self, spare_daemon):
        """The next from a shuffled deck, so that even a short soak meets every kind."""
        if not self._deck:
            self._deck = [
                partial(self._harm_claude, "Claude killed", signal.SIGKILL),
                partial(self._harm_claude, "Claude frozen", signal.SIGSTOP),
                self._fail_requests,
                self._reach_limit,
                self._ask_permission,
                self._half_write,
                self._break_server,
                *(partial(self._mislead, name) for name in MISLEADING),
                *[self._kill_daemon] * (not spare_daemon),
            ]
            self._chance.shuffle(self._deck)
        self._deck.pop()()

    @property
    def pending(self):
        return any(self._model.traps.values()) or self._fleet.server_fault.exists()

    def _trap(self, job, name, *effects):
        """For the job's next requests, or the ones after: so before or after a tool call."""

        def spring(effect):
            self.landed[name] += 1
            return effect()

        self._model.traps[job] += [lambda: None] * self._chance.randrange(2)
        self._model.traps[job] += [partial(spring, effect) for effect in effects]

    def _harm_claude(self, name, harm):
        job = self._chance.choice(CLAUDES)

        def mid_turn():
            self._fleet.signal_claude(job, harm)

        if self._chance.random() < 0.5:
            self._trap(job, name, mid_turn)
        else:  # idle, starting or resetting, as it happens
            self._fleet.daemon.expect(lambda: self._fleet.signal_claude(job, harm), 600)
            self.landed[name] += 1

    def _fail_requests(self):
        """Claude Code gets over one by itself, and two end its turn."""
        error = partial(refuse, self._chance.choice([500, 503, 529]), "api_error", "unavailable")
        self._trap(self._chance.choice(CLAUDES), "5xx", *[error] * self._chance.randint(1, 2))

    def _reach_limit(self):
        seconds = 3 + self._a_while()

        def limit():
            self._model.limited_until = math.ceil(time.time() + seconds)
            return usage_limit(self._model.limited_until)

        self._trap(self._chance.choice(CLAUDES), "usage limit", limit)

    def _ask_permission(self):
        touch = partial(call, "Bash", command=f"touch {FORBIDDEN}", description="d")
        self._trap(self._chance.choice(CLAUDES), "permission dialog", touch)

    def _mislead(self, name):
        replies = (partial(replace, reply) for reply in MISLEADING[name])
        self._trap(self._chance.choice(CLAUDES), name, *replies)

    def _break_server(self):
        self._fleet.server_fault.touch()  # the next start of the server takes it away
        self.landed["MCP server down"] += 1

    def _half_write(self):
        """Cut within the header: a file that is cut in its body is just another valid job."""
        path = self._fleet.files[self._chance.choice(JOBS)]
        whole = path.read_text()
        path.write_text(whole[: int(self._chance.random() * whole.index("\n---\n"))])
        time.sleep(self._a_while())
        path.write_text(whole)
        self.landed["half-written job file"] += 1

    def _kill_daemon(self):
        self._fleet.daemon.process.kill()
        self._fleet.daemon.wait()
        time.sleep(self._a_while())
        self._fleet.daemon = self._fleet.user.daemon()
        self.landed["daemon killed"] += 1

    def _a_while(self):
        """Mostly a moment, and now and then long enough for two due times."""
        return self._chance.random() ** 2 * 2.5 * self._fleet.interval
