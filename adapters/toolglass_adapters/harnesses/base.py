"""What Toolglass knows about a harness."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Harness:
    """All that is known of one client."""

    name: str
    title: str
    session_headers: Sequence[str] = ()
    """Those that name its session, or the thread or agent inside it."""
    error_forms: Sequence[str] = ()
    """Patterns for the start of a tool result that reports an error, where general words do not show it."""
    error_endings: Sequence[str] = ()
    """The same for its end."""
