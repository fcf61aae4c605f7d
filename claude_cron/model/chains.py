"""Finding chains of jobs that cannot run: a missing parent, or a cycle."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter


def broken_chains(parents: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """Given each job's parents, an error for each job with an unknown parent or in a cycle."""
    broken = {
        name: f"it follows {parent}, but there is no such job"
        for name, names in parents.items()
        for parent in names
        if parent not in parents
    }
    graph = {name: names for name, names in parents.items() if names}
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return broken
        except CycleError as error:
            cycle = error.args[1]
            broken |= dict.fromkeys(cycle, f"{' → '.join(cycle)} is a cycle; remove one link")
            graph = {name: names for name, names in graph.items() if name not in cycle}
