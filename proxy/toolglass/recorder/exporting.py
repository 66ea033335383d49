"""Applies the privacy settings to what is exported, which may have been stored under other settings."""

from collections.abc import Iterable, Iterator

from toolglass.config.sections import Privacy
from toolglass.recorder.judge import judged
from toolglass.recorder.privacy import made_private, redactor_of
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import in_batches
from toolglass.util.text import count
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject, dumps, loads

_QUOTING = ("reason", "last_message", "content", "error", "said")
_WITH_TEXT = ("gold", "task_result")


class PrivateExport:
    def __init__(self, database: Database, privacy: Privacy) -> None:
        self._database, self._privacy, self._redactor = database, privacy, redactor_of(privacy)
        self._changed = 0

    def exchanges(self, batches: Iterable[list[Exchange]]) -> Iterator[list[Exchange]]:
        for batch in batches:
            private = [made_private(judged(one), self._privacy).exchange for one in batch]
            self._changed += sum(before != after for before, after in zip(batch, private, strict=True))
            yield private

    def labels(self, labels: JsonObject) -> JsonObject:
        """Gold quotes the case's prompt and tools, and a task's answer is the model's text."""
        if self._privacy.metadata_only:
            return {name: one for name, one in labels.items() if name not in _WITH_TEXT}
        texts = {name: labels[name] for name in _WITH_TEXT if name in labels}
        private: JsonObject = loads(self._redactor.body(dumps(texts))) if self._redactor else {}
        return labels | private

    def _row(self, row: JsonObject, exchange: Exchange) -> JsonObject:
        """Its texts are clipped, and could hold half a secret, so they come from the redacted bodies."""
        item, private = made_private(judged(exchange), self._privacy), dict(row)
        if item.exchange != exchange:
            private |= {name: getattr(item.verdict, name) for name in _QUOTING}
        for name, value in private.items():
            if name in _QUOTING and value and self._privacy.metadata_only:
                private[name] = None
            elif isinstance(value, str) and self._redactor and name not in ("id", "started_at"):
                private[name] = self._redactor.text(value)
        self._changed += private != row
        return private

    def rows(self, batches: Iterable[list[JsonObject]]) -> Iterator[list[JsonObject]]:
        for batch in batches:
            by_id = {row["id"]: row for row in batch}
            for exchanges in in_batches(self._database, list(by_id)):
                yield [self._row(by_id[one.id], one) for one in exchanges]

    def triple(self, triple: JsonObject) -> JsonObject:
        private: JsonObject = loads(self._redactor.body(dumps(triple))) if self._redactor else triple
        self._changed += private != triple
        return private

    def warning(self, noun: str, whole_option: str) -> list[str]:
        what = "the text of" if self._privacy.metadata_only else "secrets in"
        said = f"The [privacy] settings withheld {what} {count(self._changed, noun)}."
        return [f"{said} {whole_option} exports all that is stored."] if self._changed else []
