"""The errors that a user can act on. The CLI prints each as one line, and exits with 2."""


class ToolglassError(Exception):
    """Bad usage or input. The message names the cause."""


class DatabaseUnreachableError(ToolglassError):
    """The database is down or locked. Trying again later may work."""


class NotFoundError(ToolglassError):
    """What was asked for is not stored."""
