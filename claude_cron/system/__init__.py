"""Processes, pseudo-terminals and the event loop. Knows nothing of Claude."""
