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
