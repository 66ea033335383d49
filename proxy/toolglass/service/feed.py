"""One line for each exchange, or a summary when they come too fast to read."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from toolglass.analysis.detail.highlight import against_gold
from toolglass.store.db.rows import ExchangeRows, recorded_values
from toolglass.util.clock import SHORT_ID
from toolglass.util.text import count, one_line
from toolglass_adapters.wire.jsonio import JsonObject

_LINES_AT_ONCE = 40
_LINES_A_SECOND = 4
_SUMMARY_EVERY_S = 2


def _time(at_s: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(at_s))


def line_of(row: JsonObject) -> str:
    """The line for a row of `v_exchanges` with its `flags`."""
    started = row["started_at"]
    at_s = (datetime.fromisoformat(started) if isinstance(started, str) else started).timestamp()
    subject = row["model"] or f"{row['method']} {row['path']}"
    took = "" if row["duration_ms"] is None else f"{row['duration_ms'] / 1000:.1f}s"
    verdict = [row["outcome"], *(f"+{flag}" for flag in row["flags"])]
    if row["blame"]:
        verdict.append(f"(blame: {row['blame']}{', repaired' if row['repaired'] else ''})")
    if row.get("score"):
        verdict.append(f"gold: {against_gold(row['score'])}")
    if row["via"] not in (None, "native"):
        verdict.append(f"via {row['via']}")
    return (
        f"{_time(at_s)} {row['id'][-SHORT_ID:]} {row['status'] or '---'} {took:>6} "
        f"{one_line(subject, 40):<14} {' '.join(verdict)}"
    )


def _as_view_row(item: ExchangeRows) -> JsonObject:
    return recorded_values(item.exchange) | vars(item.verdict) | {"flags": [one.flag for one in item.flags]}


class Feed:
    def __init__(self) -> None:
        self._allowance, self._updated = float(_LINES_AT_ONCE), time.monotonic()
        self._unsaid = Counter[str]()
        self._unsaid_since = 0.0

    def lines(self, stored: Sequence[ExchangeRows], *, final: bool = False) -> list[str]:
        # A revision is news only if its replay found a fault.
        stored = [item for item in stored if item.verdict.blame or not item.exchange.is_revision]
        now = time.monotonic()
        self._allowance = min(_LINES_AT_ONCE, self._allowance + (now - self._updated) * _LINES_A_SECOND)
        self._updated = now
        if not self._unsaid and len(stored) <= self._allowance:
            self._allowance -= len(stored)
            return [line_of(_as_view_row(item)) for item in stored]
        if not self._unsaid:
            self._unsaid_since = now
        self._unsaid.update(item.verdict.outcome for item in stored)
        if now - self._unsaid_since < _SUMMARY_EVERY_S and not final:
            return []
        unsaid, self._unsaid = self._unsaid, Counter()
        listed = ", ".join(f"{outcome} {number:,}" for outcome, number in unsaid.most_common())
        return [f"{_time(time.time())} {count(unsaid.total(), 'exchange')}: {listed}"]
