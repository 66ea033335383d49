"""Reads files of recorded exchanges into the database, recognising each record's format."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from toolglass.channels import BUILT_IN
from toolglass.config.sections import RecordPolicy
from toolglass.errors import ToolglassError
from toolglass.recorder.files import OnBadLine, RecordFile
from toolglass.recorder.import_keys import ImportKeys
from toolglass.recorder.imported_labels import save_labels
from toolglass.recorder.pipeline import prepared
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.write.imports import store_imported
from toolglass.util.clock import now_us
from toolglass.util.monitor import Advance
from toolglass_adapters.formats import har, inspect_logs, otel, spans, swe_agent, trajectories, unsupported
from toolglass_adapters.formats.captures import read_capture
from toolglass_adapters.formats.labels import Labels, read_labels
from toolglass_adapters.formats.logged import LoggedEpisode, makes_a_call
from toolglass_adapters.formats.records import FORMATS, RecordError, label
from toolglass_adapters.protocols import protocol_for
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects

_BATCH_EXCHANGES = 500
_BATCH_BYTES = 16 * 2**20
_CAPTURE_KEYS = ("path", "request", "request_raw", "response_body")
_FIRST_RECORDS = 50


@dataclass(frozen=True, slots=True)
class ImportDefaults:
    path: Path
    run: str | None = None
    model: str | None = None
    tools: list[JsonObject] = field(default_factory=list)
    policy: RecordPolicy = field(default_factory=RecordPolicy)

    @property
    def name(self) -> str:
        """The run of logged episodes that have none: their names recur across files."""
        return self.path.name.partition(".")[0]


def _is_capture(record: JsonObject) -> bool:
    return "path" in record or (any(key in record for key in _CAPTURE_KEYS) and not _is_a_log(record))


def _is_a_log(record: JsonObject) -> bool:
    tests = (
        har.is_har,
        spans.holds_spans,
        inspect_logs.is_inspect_log,
        inspect_logs.is_inspect_sample,
        swe_agent.is_swe_agent,
    )
    return trajectories.messages_of(record) is not None or any(test(record) for test in tests)


class Importer:
    """Imports one file. Bad records go to `on_bad_line`, and the good ones are kept."""

    def __init__(
        self, database: Database, file: RecordFile, defaults: ImportDefaults, on_bad_line: OnBadLine
    ) -> None:
        self._database, self._file, self._defaults, self._on_bad_line = database, file, defaults, on_bad_line
        self.added = self.already_stored = self.passed_over = 0
        self._started, self._made = now_us(), 0
        self._batch: list[ExchangeRows] = []
        self._episodes: set[tuple[str | None, str]] = set()
        self._labels: dict[str, Labels] = {}
        self._requests, self._has_calls = otel.Requests(), False
        self._keys = ImportKeys(defaults.path.resolve())
        self._key_of: dict[str, bytes] = {}

    def _rows(self, capture: JsonObject, *place: int) -> ExchangeRows:
        identity = hashlib.sha256(self._file.digest + repr(place).encode()).hexdigest()[:24]
        self._made += 1
        exchange = read_capture(capture, identity, self._started + self._made)
        exchange.run = self._defaults.run or exchange.run
        if "traits" not in capture and exchange.channel in BUILT_IN:
            exchange.traits = BUILT_IN[exchange.channel].traits
        if any(labels := read_labels(capture)):
            self._labels[exchange.id] = labels
        if "exchange_id" not in capture:
            self._key_of[exchange.id] = self._keys.next(exchange)
        return next(prepared([exchange], self._defaults.policy))

    def _archive(self, record: JsonObject, line: int, position: int) -> Iterator[ExchangeRows]:
        for number, entry in enumerate(har.entries(record), 1):
            try:
                item = self._rows(har.as_capture(entry), position, number)
            except RecordError as error:
                self._on_bad_line(line, f"entry {number}: {error}")
                continue
            if protocol_for(item.exchange.method, item.exchange.path):
                yield item
            else:
                self.passed_over += 1

    def _episode(self, episode: LoggedEpisode, *place: int) -> Iterator[ExchangeRows]:
        if not episode.captures:
            raise RecordError("it has no assistant message")
        if episode.has_actions and not any(map(makes_a_call, episode.captures)):
            raise RecordError("it says that tools were run, but no call can be found in its messages")
        run, name = (
            self._defaults.run or label(episode.captures[0], "run") or self._defaults.name,
            episode.name,
        )
        if name is None or (run, name) in self._episodes:
            name = f"{name or self._keys.name_for(episode.captures[0])}@{place[-1] + 1}"
        self._episodes.add((run, name))
        labels = {"run": run, "episode": name, "case": episode.task}
        for turn, capture in enumerate(episode.captures):
            yield self._rows(
                capture | labels | {"reward": episode.reward, "task": episode.task}, *place, turn
            )

    def _samples(self, record: JsonObject, line: int, position: int) -> Iterator[ExchangeRows]:
        for number, sample in enumerate(as_objects(record.get("samples", [record]))):
            try:
                episode = inspect_logs.read_sample(sample, as_object(record.get("eval")))
                self.passed_over += not episode.captures
                yield from self._episode(episode, position, number) if episode.captures else ()
            except RecordError as error:
                self._on_bad_line(line, f"sample {sample.get('id', number + 1)}: {error}")

    def _spans(self, record: JsonObject, line: int, position: int) -> Iterator[ExchangeRows]:
        for number, span in self._requests.among(list(spans.spans_in(record)), line):
            try:
                turn = otel.read_span(span, self._defaults.tools)
                self._has_calls |= makes_a_call(turn)
                yield self._rows(turn | {"run": self._defaults.name}, position, number)
            except RecordError as error:
                self._on_bad_line(line, str(error))

    def _record(self, record: JsonObject, line: int, position: int) -> Iterator[ExchangeRows]:
        given = self._defaults.tools, self._defaults.model
        if har.is_har(record):
            yield from self._archive(record, line, position)
        elif _is_capture(record):
            yield self._rows(record, position)
        elif spans.holds_spans(record):
            yield from self._spans(record, line, position)
        elif inspect_logs.is_inspect_log(record) and not record.get("samples"):
            raise RecordError("it is an Inspect log with no samples")
        elif inspect_logs.is_inspect_log(record) or inspect_logs.is_inspect_sample(record):
            yield from self._samples(record, line, position)
        elif swe_agent.is_mini_swe_agent(record):
            yield from self._episode(swe_agent.read_mini_swe_agent(record, *given), position)
        elif swe_agent.is_swe_agent(record):
            episode = swe_agent.read_swe_agent(record, *given)
            task = episode.task or self._defaults.path.name.partition(".traj")[0]  # it names its files so
            yield from self._episode(episode._replace(name=task, task=task), position)
        elif trajectories.messages_of(record) is not None:
            yield from self._episode(trajectories.read_trajectory(record, *given), position)
        elif "role" in record:
            raise RecordError('it is a lone message; write a conversation as {"messages": [...]}')
        else:
            raise RecordError("it is no exchange, which has `path`, `request`, `status` and `response_body`")

    def _records(self) -> Iterator[tuple[int, JsonObject | RecordError]]:
        """Raises for a file in which nothing is of a known format, rather than blame each of its lines."""
        head = []
        for line, record in islice(self._file.records, _FIRST_RECORDS):
            head.append((line, record))
            if isinstance(record, dict) and (other := unsupported.what_record_is(record)):
                raise ToolglassError(f"{self._defaults.path} is {other}")
            if isinstance(record, dict) and (_is_capture(record) or _is_a_log(record) or "role" in record):
                return chain(head, self._file.records)
        if other := unsupported.what_text_is(self._file.head):
            raise ToolglassError(f"{self._defaults.path} is {other}")
        line, first = head[0] if head else (1, None)
        why = f" (line {line}: {first})" if isinstance(first, RecordError) and first.is_broken_json else ""
        raise ToolglassError(f"{self._defaults.path} is in no format that can be read{why}. {FORMATS}")

    def _read(self) -> Iterator[ExchangeRows]:
        for position, (line, record) in enumerate(self._records()):
            try:
                if isinstance(record, RecordError):
                    raise record
                yield from self._record(record, line, position)
            except RecordError as error:
                self._on_bad_line(line, str(error))
        for line in self._requests.lines_without_messages():
            self._on_bad_line(line, otel.NO_CONTENT)
        if self._made and self._requests.ran_a_tool and not self._has_calls:
            self._on_bad_line(
                1, "its spans say that tools were run, but no call can be found in their messages"
            )

    def _commit(self) -> None:
        batch, self._batch = self._batch, []
        keys = {one: self._key_of.pop(one) for item in batch if (one := item.exchange.id) in self._key_of}
        new = store_imported(self._database, batch, keys)
        self.added += len(new)
        self.already_stored += len(batch) - len(new)
        labels = {one: self._labels.pop(one) for item in batch if (one := item.exchange.id) in self._labels}
        save_labels(self._database, new, labels, self._defaults.policy.privacy)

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
