"""The errors that a user can act on. The CLI prints each as one line, and exits with 2.

ToolglassError                 bad usage or input
    NotFoundError
    DatabaseUnreachableError
    MissingExtraError
    PluginError
    IncompleteError
    NotBetterError             the CLI exits with 1
KeyboardInterrupt
    Interrupted
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """A parameter that a message names. Each front end spells it in its own way, the CLI as a flag."""

    name: str
    metavar: str = ""
    """What follows it on a command line."""


class ToolglassError(Exception):
    """Bad usage or input. The message names the cause."""

    def __init__(self, *parts: str | Option) -> None:
        super().__init__(*parts)

    def worded(self, spell: Callable[[Option], str]) -> str:
        """The message, with each parameter spelled by the front end."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.args)

    def __str__(self) -> str:
        return self.worded(lambda option: f"`{option.name}`")


class NotFoundError(ToolglassError):
    """What was asked for is not stored."""


class DatabaseUnreachableError(ToolglassError):
    """The database is down or locked. Trying again later may work."""


class MissingExtraError(ToolglassError):
    """A feature needs a package that is not installed."""


class PluginError(ToolglassError):
    """An installed plug-in cannot be loaded, or is broken."""


class IncompleteError(ToolglassError):
    """An upstream was down, or lacked the key or the model. All that was sent is stored."""

    def __init__(self, *parts: str | Option, result: Any = None) -> None:
        super().__init__(*parts)
        self.result = result
        """What the operation would have returned, as far as it got."""


class NotBetterError(ToolglassError):
    """`train` stopped, since the teacher is not clearly better, or the trained model is worse."""

    def __init__(self, *parts: str | Option, result: Any = None) -> None:
        super().__init__(*parts)
        self.result = result
        """What `train` had measured."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped an operation that sends requests, or trains. All that it had done is kept."""

    def __init__(self, result: Any = None) -> None:
        super().__init__()
        self.result = result
        """What the operation would have returned, as far as it got."""
