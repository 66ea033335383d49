"""Reads files of recorded exchanges into the database."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from toolglass.channels import BUILT_IN
from toolglass.clock import now_us
from toolglass.store.database import Database
from toolglass.store.files import Complain, TextFile
from toolglass.store.writer import Judged, judged, store
from toolglass_adapters.exchange import Exchange
from toolglass_adapters.formats.captures import read_capture
from toolglass_adapters.formats.records import RecordError, json_records

_BATCH_EXCHANGES = 500
_BATCH_BYTES = 16 * 2**20


@dataclass(slots=True)
class Imported:
    added: int = 0
    already_stored: int = 0
    bad: int = 0


def _exchanges(file: TextFile, complain: Complain) -> Iterator[Exchange]:
    started = now_us()
    for position, (line, record) in enumerate(json_records(file.lines)):
        identity = hashlib.sha256(b"%s %d %d" % (file.digest, line, position)).hexdigest()[:24]
        try:
            if isinstance(record, RecordError):
                raise record
            yield read_capture(record, identity, started + position)
        except RecordError as error:
            complain(line, str(error))


def import_file(
    database: Database,
    file: TextFile,
    run: str | None,
    complain: Complain,
    progress: Callable[[int], None],
) -> Imported:
    """Bad records go to `complain` with their line, and the good ones are kept."""
    result, size = Imported(), 0
    batch: list[Judged] = []

    def bad_record(line: int, problem: str) -> None:
        result.bad += 1
        complain(line, problem)

    def commit() -> None:
        added = len(store(database, batch))
        result.added += added
        result.already_stored += len(batch) - added
        batch.clear()

    try:
        for exchange in _exchanges(file, bad_record):
            exchange.run = run or exchange.run
            if not exchange.traits and exchange.channel in BUILT_IN:
                exchange.traits = BUILT_IN[exchange.channel].traits
            batch.append(judged(exchange))
            size += len(exchange.request_body) + len(exchange.response_body)
            if len(batch) >= _BATCH_EXCHANGES or size > _BATCH_BYTES:
                commit()
                size = 0
                progress(file.position())
    finally:
        if batch:  # also when the file breaks off
            commit()
    return result
