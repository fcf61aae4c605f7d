"""Runs jobs: the daemon and its triggers, the worker, and the commands that control them."""
