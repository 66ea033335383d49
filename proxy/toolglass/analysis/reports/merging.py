"""Merges the findings that have one cause and one fix, on whichever set-ups."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from toolglass.analysis.reports.findings import Finding
from toolglass.util import clock
from toolglass.util.text import count, first_few, full_stop

_PARTICULARS = re.compile(r"`http[^`]*`|\b(?:[0-9a-f]{8}|\d[\d,]*)\b")
"""URLs, ids and sizes, which do not make a fix another one."""
_OTHERS_NAMED = 3


class MergedFinding(NamedTuple):
    worst: Finding
    others: list[Finding]

    @property
    def turns_lost(self) -> int:
        return sum(one.turns_lost for one in (self.worst, *self.others))

    @property
    def when(self) -> str:
        """Since when it has been seen, or that it has ended."""
        seen = [at for one in (self.worst, *self.others) for at in (one.first_seen, one.last_seen) if at]
        if not seen:
            return ""
        first, last = (clock.as_shown(clock.stored_us(at))[:-3] for at in (min(seen), max(seen)))
        span = f"at {first}" if first == last else f"from {first} to {last}"
        return f"Seen {span} UTC." if self.worst.ongoing else f"Ended. It was seen {span} UTC."

    @property
    def message(self) -> str:
        if not self.others:
            return self.worst.message
        shares = [f"{one.setup} ({one.count or one.avoided:,} of {one.total:,})" for one in self.others]
        named = first_few(shares, _OTHERS_NAMED, "; ")
        return full_stop(f"{self.worst.message} So too on {count(len(self.others), 'more set-up')}: {named}")


def _likeness(finding: Finding) -> tuple[object, ...]:
    """What follows a fix's first sentence is about the channel that the set-up used."""
    fix = _PARTICULARS.sub("", (finding.fix or "").partition(". ")[0]).removesuffix(".")
    is_repaired = bool(finding.repaired or finding.avoided)
    return finding.cause, finding.blame, finding.is_cause, is_repaired, finding.tool, finding.ongoing, fix


def merged(findings: Iterable[Finding]) -> list[MergedFinding]:
    """`findings` come worst first, and so does the result, but for those that have ended."""
    alike = defaultdict(list)
    for finding in findings:
        alike[_likeness(finding)].append(finding)
    found = [MergedFinding(worst, others) for worst, *others in alike.values()]
    return sorted(found, key=lambda one: (not one.worst.ongoing, -one.turns_lost))
