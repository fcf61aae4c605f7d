"""Which runs have led to a run, and the brake for runs that keep starting each other.

An event carries its run's ancestors: the runs that may have caused it, with their own ancestors.
A job that is among its ancestors has come round a cycle, once for each time that it is there.

No system tells us who wrote a file, so a cycle may really be a person who saves during each run.
The brake therefore waits first. A person saves again meanwhile, which is an event with no
ancestors and ends the wait. Only a job that comes round again after a whole wait is skipped.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import NamedTuple

from claude_cron.model.run import Run

KEY = "lineage"  # in an event; it is no variable
WAIT = 60
MOST_LAPS = 3
# By the number of laps, how many runs are too many: a long cycle gets fewer laps.
_MOST_RUNS = {1: 9, 2: 6}


class Ancestor(NamedTuple):
    id: int
    job: str
    waited: bool  # the brake had it wait, and nothing ended the wait


class Lineage(NamedTuple):
    ancestors: frozenset[Ancestor] = frozenset()
    waits_until: float = 0  # if the brake has had the run wait


class Brake(Enum):
    OFF = auto()
    WAIT = auto()
    SKIP = auto()


def of_run(run: Run) -> Lineage:
    if KEY not in run.event:
        return Lineage()
    ancestors, waits_until = json.loads(run.event[KEY])
    return Lineage(frozenset(Ancestor(*each) for each in ancestors), waits_until)


def with_lineage(event: dict[str, str], lineage: Lineage) -> dict[str, str]:
    if not lineage.ancestors:
        return without_lineage(event)
    return event | {KEY: json.dumps([sorted(lineage.ancestors), lineage.waits_until])}


def without_lineage(event: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in event.items() if name != KEY}


def ancestors_through(causes: Iterable[Run]) -> frozenset[Ancestor]:
    """The ancestors of a run that these runs have caused."""
    found: set[Ancestor] = set()
    for run in causes:
        lineage = of_run(run)
        # A run that a worker had been handed already starts without its wait.
        waited = 0 < lineage.waits_until <= run.started_at
        found |= {*lineage.ancestors, Ancestor(run.id or 0, run.job, waited)}
    return frozenset(found)


def brake(job: str, ancestors: Collection[Ancestor]) -> Brake:
    """What is to become of a new run of the job, which has these ancestors."""
    laps = sorted(each for each in ancestors if each.job == job)
    if not laps:
        return Brake.OFF
    if any(lap.waited for lap in laps):
        return Brake.SKIP
    if any(each.waited and each.id > laps[-1].id for each in ancestors):
        return Brake.OFF  # another job has just waited, and what it starts gets to finish
    if len(laps) >= MOST_LAPS or len(_cycle(job, ancestors)) >= _MOST_RUNS[len(laps)]:
        return Brake.WAIT
    return Brake.OFF


def why_waiting(run: Run) -> str:
    """Empty unless the brake has this queued run wait."""
    ancestors, waits_until = of_run(run)
    if not waits_until:
        return ""
    return f"{_suspicion(run.job, ancestors)}, so it waits a minute, or until your next change"


def why_skipped(job: str, ancestors: Collection[Ancestor]) -> str:
    return (
        f"{_suspicion(job, ancestors)}; to keep it from starting itself, remove a link, or leave "
        'out the files that runs write, like watch: ["src/**", "!src/made/**"]'
    )


def _suspicion(job: str, ancestors: Collection[Ancestor]) -> str:
    others = sorted({each.job for each in _cycle(job, ancestors)} - {job})
    way = f", by way of {', '.join(others)}" if others else ""
    return f"its own runs seem to keep starting it{way}"


def _cycle(job: str, ancestors: Collection[Ancestor]) -> list[Ancestor]:
    """The ancestors from the first run of this job on, or of another that has come round."""
    runs = Counter([job, *(each.job for each in ancestors)])
    first = min(each.id for each in ancestors if runs[each.job] > 1)
    return [each for each in ancestors if each.id >= first]
