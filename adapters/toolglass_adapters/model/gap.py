"""A gap in the record: exchanges that were relayed and never recorded."""

from dataclasses import dataclass

ANY_RUN = ""
"""For a gap whose run is not known. No label is empty."""


@dataclass(slots=True)
class Gap:
    run: str | None
    cause: str
    first_us: int
    last_us: int
    lost: int
    """At least. With 0, it is not known whether any was."""
