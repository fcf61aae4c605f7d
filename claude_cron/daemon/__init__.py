"""Fires jobs. It decides what runs when, and leaves the running to worker processes."""
