"""What starts a run other than the time: changed files, hook events and other runs."""
