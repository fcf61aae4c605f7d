"""Where a worker gets its runs: from a loop's timer, from one command, or from the daemon."""
