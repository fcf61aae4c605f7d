"""Errors that are the user's to fix. Each message says what happened and what to do."""


class UserError(Exception):
    exit_status = 2


class ProbeError(UserError):
    """The command in `when_changed` has failed."""


class BrokenCheckError(UserError):
    """The check cannot run in the worktree, so no run could pass."""


class UnsavedError(UserError):
    """A run's work could not be saved, so the worktree has not been reset."""

    exit_status = 1


class ClaudeNotFoundError(UserError):
    exit_status = 127


class BusyError(UserError):
    exit_status = 1
