"""Exchanges that were relayed and never recorded. No rate includes them, so whoever shows one says so."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolglass.util import clock
from toolglass.util.text import count
from toolglass_adapters.wire.jsonio import JsonObject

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

    def as_json(self) -> JsonObject:
        times = {"first_at": clock.iso(self.first_us), "last_at": clock.iso(self.last_us)}
        return {"run": self.run, "cause": self.cause, "lost": self.lost, **times}


def gap_warnings(gaps: Sequence[Gap]) -> list[str]:
    if not gaps:
        return []
    runs = sorted({gap.run for gap in gaps if gap.run})
    named = f" in run {', '.join(runs[:5])}{', …' * (len(runs) > 5)}" * bool(runs)
    first, last = clock.iso(min(gap.first_us for gap in gaps)), clock.iso(max(gap.last_us for gap in gaps))
    causes = "; ".join(sorted({gap.cause for gap in gaps}))
    when = f"from {first[:19]}Z to {last[:19]}Z"
    if not (lost := sum(gap.lost for gap in gaps)):
        return [f"The record may have gaps{named} {when} ({causes})."]
    return [
        f"The record has gaps{named}: at least {count(lost, 'exchange')} {when} could not be recorded "
        f"({causes}). No count or rate includes them."
    ]
