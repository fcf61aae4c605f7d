"""The `desktop` commands, for the scheduled tasks of Claude Desktop."""
