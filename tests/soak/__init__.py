"""The daemon and the three loops under random faults: for scripts/soak, and briefly as a test."""
