"""Reads files of recorded exchanges into the database, recognising each record's format."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolglass.channels import BUILT_IN
from toolglass.config.sections import RecordPolicy
from toolglass.episodes.placement import labelled_episode_id
from toolglass.recorder.files import OnBadLine, TextFile
from toolglass.recorder.pipeline import prepared
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.write.exchanges import store
from toolglass.store.write.judgements import save_rewards
from toolglass.util.clock import now_us
from toolglass.util.monitor import Advance
from toolglass_adapters.formats import har, trajectories
from toolglass_adapters.formats.captures import read_capture
from toolglass_adapters.formats.records import RecordError, json_records
from toolglass_adapters.formats.rewards import read_reward
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols import protocol_for
from toolglass_adapters.wire.jsonio import JsonObject

_BATCH_EXCHANGES = 500
_BATCH_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True)
class ImportDefaults:
    name: str
    """The file's, which is the run of trajectories that have none: their episode names recur across files."""
    run: str | None = None
    model: str | None = None
    tools: list[JsonObject] = field(default_factory=list)
    policy: RecordPolicy = field(default_factory=RecordPolicy)


class Importer:
    """Imports one file. Bad records go to `on_bad_line`, and the good ones are kept."""

    def __init__(
        self, database: Database, file: TextFile, defaults: ImportDefaults, on_bad_line: OnBadLine
    ) -> None:
        self._database, self._file, self._defaults, self._on_bad_line = database, file, defaults, on_bad_line
        self.added = self.already_stored = self.passed_over = 0
        self._started, self._made = now_us(), 0
        self._batch: list[ExchangeRows] = []
        self._episodes: set[tuple[str | None, str]] = set()
        self._rewards: dict[str, tuple[float, str | None]] = {}

    def _exchange(self, capture: JsonObject, *place: int) -> Exchange:
        identity = hashlib.sha256(self._file.digest + repr(place).encode()).hexdigest()[:24]
        self._made += 1
        exchange = read_capture(capture, identity, self._started + self._made)
        exchange.run = self._defaults.run or exchange.run
        if "traits" not in capture and exchange.channel in BUILT_IN:
            exchange.traits = BUILT_IN[exchange.channel].traits
        return exchange

    def _rows(self, exchange: Exchange) -> ExchangeRows:
        return next(prepared([exchange], self._defaults.policy))

    def _archive(self, record: JsonObject, line: int, position: int) -> Iterator[ExchangeRows]:
        for number, entry in enumerate(har.entries(record), 1):
            try:
                exchange = self._exchange(har.as_capture(entry), position, number)
            except RecordError as error:
                self._on_bad_line(line, f"entry {number}: {error}")
                continue
            if protocol_for(exchange.method, exchange.path):
                yield self._rows(exchange)
            else:
                self.passed_over += 1

    def _trajectory(self, record: JsonObject, line: int, position: int) -> Iterator[ExchangeRows]:
        captures = trajectories.as_captures(record, self._defaults.tools, self._defaults.model)
        exchanges = [self._exchange(capture, position, turn) for turn, capture in enumerate(captures)]
        if not exchanges:
            raise RecordError("it has no assistant message")
        run, name = exchanges[0].run or self._defaults.name, trajectories.name_of(record)
        if name is None or (run, name) in self._episodes:
            name = f"{name or self._file.digest.hex()[:8]}@{position + 1}"
        self._episodes.add((run, name))
        for exchange in exchanges:
            exchange.run, exchange.episode = run, name
            yield (item := self._rows(exchange))
        if record.get("reward") is not None and item.node:
            reward = read_reward({"episode": "this", "reward": record["reward"]})
            self._rewards[labelled_episode_id(item.node.keys)] = reward.value, trajectories.task_of(record)

    def _read(self) -> Iterator[ExchangeRows]:
        for position, (line, record) in enumerate(json_records(self._file.lines)):
            try:
                if isinstance(record, RecordError):
                    raise record
                if har.is_har(record):
                    yield from self._archive(record, line, position)
                elif "path" not in record and trajectories.messages_of(record) is not None:
                    yield from self._trajectory(record, line, position)
                elif "role" in record:
                    raise RecordError('it is a lone message; write a conversation as {"messages": [...]}')
                else:
                    yield self._rows(self._exchange(record, position))
            except RecordError as error:
                self._on_bad_line(line, str(error))

    def _commit(self) -> None:
        batch, self._batch = self._batch, []
        new = store(self._database, batch)
        self.added += len(new)
        self.already_stored += len(batch) - len(new)
        if new and self._rewards:  # a second import must not undo a later `label`
            save_rewards(self._database, self._rewards)
        self._rewards = {}

    def run(self, progress: Advance) -> None:
        size = 0
        try:
            for item in self._read():
                if len(self._batch) >= _BATCH_EXCHANGES or size > _BATCH_BYTES:
                    self._commit()
                    size = 0
                    progress(self._file.position())
                self._batch.append(item)
                size += len(item.exchange.request_body) + len(item.exchange.response_body)
        finally:  # also when the file breaks off
            self._commit()
