"""All that knows git: a job's worktree, its branch, and what a run has changed."""
