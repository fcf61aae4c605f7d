"""Errors that are the user's to fix. Each message says what happened and what to do."""


class UserError(Exception):
    exit_status = 2


class ProbeError(UserError):
    """The command in `when_changed` has failed."""


class ClaudeNotFoundError(UserError):
    exit_status = 127


class BusyError(UserError):
    exit_status = 1
