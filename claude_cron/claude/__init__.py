"""All that knows Claude Code: its arguments, signals, wording and files."""
