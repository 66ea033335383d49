"""Reads files of recorded exchanges into the database."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from toolglass.channels import BUILT_IN
from toolglass.clock import now_us
from toolglass.errors import ToolglassError
from toolglass.store.database import Database
from toolglass.store.writer import Judged, judged, store
from toolglass_adapters.exchange import Exchange
from toolglass_adapters.formats.captures import read_capture
from toolglass_adapters.formats.records import RecordError, encoding_of, json_records

_BATCH_EXCHANGES = 500
_BATCH_BYTES = 16 * 2**20


@dataclass(slots=True)
class Imported:
    added: int = 0
    already_stored: int = 0
    bad: int = 0


@dataclass(frozen=True, slots=True)
class TextFile:
    lines: io.TextIOWrapper
    digest: bytes
    position: Callable[[], int]
    """How many of the file's bytes have been read."""


@contextmanager
def open_text(path: Path) -> Iterator[TextFile]:
    """A user's text file, gzipped or not, in whatever encoding its byte order mark gives."""
    try:
        with path.open("rb") as opened:
            raw = opened if opened.seekable() else io.BytesIO(opened.read())
            digest = hashlib.file_digest(raw, "sha256").digest()
            raw.seek(0)
            data = gzip.GzipFile(fileobj=raw) if raw.read(2) == b"\x1f\x8b" else raw
            raw.seek(0)
            encoding = encoding_of(data.read(4))
            data.seek(0)
            with io.TextIOWrapper(data, encoding, errors="surrogateescape") as lines:
                yield TextFile(lines, digest, raw.tell)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise ToolglassError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _exchanges(file: TextFile, complain: Callable[[int, str], None]) -> Iterator[Exchange]:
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
    complain: Callable[[int, str], None],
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
