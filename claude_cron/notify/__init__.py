"""Getting results to the user. A process of its own does it, so that no target delays a run."""
