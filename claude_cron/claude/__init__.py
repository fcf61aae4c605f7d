"""All code that knows Claude Code: its arguments, hooks, screens and files, and the drivers."""
