"""Words for the gaps in the record. No rate includes them, so whoever shows a rate says so."""

from collections.abc import Sequence

from toolglass.util import clock
from toolglass.util.text import count, first_few
from toolglass_adapters.model.gap import Gap
from toolglass_adapters.wire.jsonio import JsonObject


def gap_warnings(gaps: Sequence[Gap]) -> list[str]:
    if not gaps:
        return []
    runs = sorted({gap.run for gap in gaps if gap.run})
    named = f" in run {first_few(runs, 5)}" if runs else ""
    first, last = clock.iso(min(gap.first_us for gap in gaps)), clock.iso(max(gap.last_us for gap in gaps))
    causes = "; ".join(sorted({gap.cause for gap in gaps}))
    when = f"from {first[:19]}Z to {last[:19]}Z"
    if not (lost := sum(gap.lost for gap in gaps)):
        return [f"The record may have gaps{named} {when} ({causes})."]
    return [
        f"The record has gaps{named}: at least {count(lost, 'exchange')} {when} could not be recorded "
        f"({causes}). No count or rate includes them."
    ]


def gap_as_json(gap: Gap) -> JsonObject:
    times = {"first_at": clock.iso(gap.first_us), "last_at": clock.iso(gap.last_us)}
    return {"run": gap.run, "cause": gap.cause, "lost": gap.lost, **times}
