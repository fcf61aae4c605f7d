"""What becomes of a run's changes: they are judged, kept or set aside, and reviewed."""
