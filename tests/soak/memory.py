"""The size of the processes that live on, taken after good runs so that like meets like."""

from collections import defaultdict
from contextlib import suppress

import psutil

from tests.soak.fleet import LOOPS

MOST_GROWTH = 5  # MB; SQLite's page cache alone may fill up by 2


class Memory:
    def __init__(self, fleet):
        self._fleet, self._seen = fleet, set()
        self._sizes = defaultdict(list)  # in MB, by name and process

    def sample(self, runs):
        for run in runs:
            if run.outcome == "ok" and run.id not in self._seen:
                self._seen.add(run.id)
                if run.job == "script":
                    self._measure("daemon", self._fleet.daemon.process.pid)
                elif run.job in (*LOOPS, "resident"):
                    self._measure(run.job, int(run.owner.partition("-")[0]))

    def longest_lived(self):
        lives = sorted(self._sizes.items(), key=lambda life: len(life[1]))
        return {name: sizes for (name, _), sizes in lives}

    def leaks(self):
        for (name, _), sizes in self._sizes.items():
            if sizes[-1] - sizes[0] > MOST_GROWTH:
                yield f"memory: {name} grew from {sizes[0]:.1f} to {sizes[-1]:.1f} MB"

    def _measure(self, name, pid):
        with suppress(psutil.Error):
            if size := psutil.Process(pid).memory_info().rss:  # a zombie has none
                self._sizes[name, pid].append(size / 1e6)
