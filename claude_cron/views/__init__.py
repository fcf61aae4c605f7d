"""What people read: the live display, logs, status, doctor and the report."""
