"""Tells which records of a file were imported before, when the file has grown since."""

import hashlib
from collections import Counter
from pathlib import Path

from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject, dumps


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()[:16]


class ImportKeys:
    """Gives each exchange of one file a key that records added to the file do not change."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._before = _digest(self._path)
        self._seen: Counter[bytes] = Counter()

    def next(self, exchange: Exchange) -> bytes:
        bodies = (hashlib.sha256(one).digest() for one in (exchange.request_body, exchange.response_body))
        time = exchange.started_us if exchange.timed else None
        content = _digest(exchange.run, exchange.episode, exchange.case, time, *bodies)
        if not exchange.timed and not exchange.reconstructed:
            # Another file may hold the same again as a new sample, so only this file's own start counts.
            self._before = _digest(self._before, content)
            return self._before
        self._seen[content] += 1
        return _digest(content, self._seen[content])

    def name_for(self, first_turn: JsonObject) -> str:
        """For an episode that has no name."""
        return _digest(self._path, dumps(first_turn)).hex()[:8]
