"""Runs and loops: when to start, what to check, what to record and show."""
