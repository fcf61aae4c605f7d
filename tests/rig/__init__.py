"""What the tests, the demo and the benchmark need to run the real Claude Code with no account."""
