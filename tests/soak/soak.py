"""One soak: start everything, inject faults, let it recover, stop it, and look at what is left."""

import random
import time
from contextlib import suppress

from tests.rig.user import eventually
from tests.soak import audit
from tests.soak.faults import FORBIDDEN, Faults
from tests.soak.fleet import EVERYTHING, JOBS, Fleet
from tests.soak.memory import Memory
from tests.soak.model import Model

RECOVERY = 600  # failures in a row back off, and the machine may be busy


class Soak:
    def __init__(self, user, api, seed, interval):
        """`interval` is in seconds, and divides a minute."""
        self._user, self._chance = user, random.Random(seed)
        self._model = api.default = Model()
        self._fleet = Fleet(user, interval)
        self.faults = Faults(self._fleet, self._model, self._chance)
        self.memory = Memory(self._fleet)

    def run(self, faults, seconds):
        """Spreads that many faults over that time. Returns the violations."""
        self._fleet.start()
        began = time.time()
        for share in sorted(self._chance.random() for _ in range(faults)):
            self._watch(lambda runs: False, began + share * seconds)
            # The last daemon has to live long enough for a leak to show.
            self.faults.inject(spare_daemon=share > 0.5)
        self._watch(lambda runs: False, began + seconds)
        return [*self._recover(), *self._stop(), *self._audit(), *self.memory.leaks()]

    def _watch(self, is_done, deadline):
        while True:
            self.memory.sample(runs := self._user.records())
            if is_done(runs) or (left := deadline - time.time()) <= 0:
                return runs
            time.sleep(min(left, 1))

    def _recover(self):
        deadline = time.time() + RECOVERY
        self._watch(lambda runs: not self.faults.pending, deadline)
        calm = time.time()

        def ailing(runs):
            well = {run.job for run in runs if run.outcome == "ok" and run.started_at > calm}
            return [job for job in EVERYTHING if job not in well]

        for job in ailing(self._watch(lambda runs: not ailing(runs), deadline)):
            yield f"stuck: {job} has had no good run since the last fault"

    def _stop(self):
        for name, command in self._fleet.commands.items():
            if status := command.stop().status:
                yield f"crash: {name} exited with {status}"
        with suppress(AssertionError):  # a killed daemon's workers finish by themselves
            eventually(lambda: not self._user.processes())
        for process in self._user.processes():
            yield f"process left: {process}"
        for output in self._user.home.path.glob("command-*.err"):
            if "Traceback" in output.read_text():
                yield f"crash: there is a traceback in {output}"

    def _audit(self):
        fleet = self._fleet
        (records, states), log = fleet.stored(), self._model.log + fleet.script_log()
        for job in EVERYTHING:
            runs = [run for run in records if run.job == job]
            yield from audit.work(runs, [exchange for exchange in log if exchange.job == job])
            if job in JOBS:
                yield from audit.due_times(runs, states[job], fleet.interval)
            else:
                yield from audit.ticks(runs, fleet.loops[job].runs)
        if (self._user.home.project / FORBIDDEN).exists():
            yield "permission: a tool that is not allowed has run"
