"""`export`: writes exchanges out."""

import codecs
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias, Unpack, get_args

from toolglass.analysis.filters import Filters
from toolglass.api.handle import Handle, Senders, filters_from
from toolglass.api.triples import triples
from toolglass.config.sections import Privacy
from toolglass.errors import Option, ToolglassError
from toolglass.recorder.exporting import PrivateExport
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import in_batches, matching_ids, view_columns, view_rows
from toolglass.store.query.exported_labels import labels_to_export
from toolglass.store.query.gaps import gaps_to_export, gaps_to_warn_of
from toolglass.store.query.triples import paired_views
from toolglass.util import parsing
from toolglass.util.extras import needing_extra
from toolglass.util.files import Output, destination
from toolglass.util.jsonout import plain, write_lines
from toolglass.util.monitor import SILENT, Monitor, counted
from toolglass.util.parsing import OneOrMore, When
from toolglass.util.tables import write_csv
from toolglass_adapters.formats.captures import as_capture
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject

FileFormat: TypeAlias = Literal["jsonl", "csv", "parquet", "triples"]
_INTEGERS = (
    *("turn", "attempt", "ambiguous", "streamed", "status", "tools_offered", "call_count"),
    *(
        "prompt_tokens",
        "completion_tokens",
        "seed",
        "cached_tokens",
        "reread_tokens",
        "classifier_version",
        "repaired",
    ),
)


@dataclass(frozen=True, slots=True)
class ExportResult:
    """What `export` wrote."""

    format: FileFormat
    written: int
    """How many exchanges, or triples."""
    warnings: list[str]
    """What the file leaves out."""


def _write_csv(file: IO[bytes], columns: list[str], batches: Iterable[list[JsonObject]]) -> None:
    text: Any = codecs.getwriter("utf-8")(file)
    write_csv(text, columns, (list(row.values()) for batch in batches for row in batch))


def _write_parquet(file: IO[bytes], columns: list[str], batches: Iterable[list[JsonObject]]) -> None:
    with needing_extra("parquet", "Parquet", "pyarrow"):
        import pyarrow as pa
        from pyarrow import parquet
    types = dict.fromkeys(_INTEGERS, pa.int64()) | dict.fromkeys(
        ("first_byte_ms", "duration_ms", "prefill_ms"), pa.float64()
    )
    types |= {"started_at": pa.timestamp("us", "UTC"), "flags": pa.list_(pa.string())}
    table = pa.schema([(name, types.get(name, pa.string())) for name in columns])
    with parquet.ParquetWriter(file, table, compression="zstd") as writer:
        for batch in batches:
            rows = [row | {"started_at": datetime.fromisoformat(plain(row["started_at"]))} for row in batch]
            writer.write_table(pa.Table.from_pylist(rows, table))


def _export_triples(
    database: Database, filters: Filters, output: Output, monitor: Monitor, private: PrivateExport | None
) -> int:
    if not (pairs := paired_views(database, filters)):
        raise ToolglassError("no polluted case has its oracle view here; run a suite that `pollute` wrote")
    lines = chain.from_iterable(counted(monitor, "Exporting", len(pairs), triples(database, pairs)))
    with destination(output) as file:
        write_lines(file, map(private.triple, lines) if private else lines)
    return len(pairs)


def _captures(
    database: Database, filters: Filters, batches: Iterable[list[Exchange]], private: PrivateExport | None
) -> Iterator[JsonObject]:
    """Every line is an exchange, so the gaps go on the first, and an episode's reward on its own first."""
    with database.reading() as connection:
        gaps, episodes = gaps_to_export(connection, filters), set[str]()
    for batch in private.exchanges(batches) if private else batches:
        with database.reading() as connection:
            labels = labels_to_export(connection, [exchange.id for exchange in batch], episodes)
        for exchange in batch:
            own = labels.get(exchange.id, {})
            yield (
                as_capture(exchange)
                | (private.labels(own) if private else own)
                | ({"gaps": gaps} if gaps else {})
            )
            gaps = []


def _missing_from_captures(database: Database, filters: Filters) -> Iterator[str]:
    if ids := matching_ids(database, filters, ("pruned", "none"), only_counted=True):
        yield (
            f"The bodies of {len(ids):,} of them are not stored, so those import with no verdict. "
            "`db copy`, CSV and Parquet keep their verdicts."
        )


def _private_export(database: Database, privacy: Privacy) -> PrivateExport | None:
    return (
        PrivateExport(database, privacy)
        if privacy.metadata_only or privacy.redact or privacy.patterns
        else None
    )


def _format_by_name(path: Path | None) -> FileFormat:
    formats: tuple[FileFormat, ...] = get_args(FileFormat)
    return next((one for one in formats if path and f".{one}" in path.suffixes), "jsonl")


def export(
    self: Handle,
    output: Output,
    *,
    format: FileFormat | None = None,  # noqa: A002
    run: OneOrMore | None = None,
    model: OneOrMore | None = None,
    channel: OneOrMore | None = None,
    since: When | None = None,
    until: When | None = None,
    whole: bool = False,
    monitor: Monitor = SILENT,
    **senders: Unpack[Senders],
) -> ExportResult:
    """Writes a capture file that imports back, the rows of `v_exchanges`, or a polluted run's triples.

    The format is by default that of the file's name, or else `jsonl`. The `[privacy]` settings apply,
    unless `whole` is true.
    """
    path = Path(output) if isinstance(output, str | os.PathLike) else None
    chosen, filters = (
        format or _format_by_name(path),
        filters_from(run, model, channel, since, until, **senders),
    )
    parsing.check_choice(chosen, get_args(FileFormat), "format")
    if path and self.path and path.resolve() == self.path.resolve():
        raise ToolglassError(Option("output"), f" {path} is the database itself")
    privacy, whole_option = Privacy() if whole else self.settings.privacy, monitor.spell(Option("whole"))
    if chosen == "triples" and privacy.metadata_only:
        raise ToolglassError(
            "triples are all text, which `metadata_only` withholds; to export them, give ", Option("whole")
        )
    with self.connected() as database:
        private = _private_export(database, privacy)
        if chosen == "triples":
            written = _export_triples(database, filters, output, monitor, private)
            return ExportResult(chosen, written, private.warning("triple", whole_option) if private else [])
        ids = matching_ids(database, filters)
        with destination(output) as file:
            if chosen == "jsonl":
                batches = counted(monitor, "Exporting", len(ids), in_batches(database, ids))
                write_lines(file, _captures(database, filters, batches, private))
            else:
                write = _write_csv if chosen == "csv" else _write_parquet
                rows = counted(monitor, "Exporting", len(ids), view_rows(database, ids))
                write(file, view_columns(database), private.rows(rows) if private else rows)
        said = "" if chosen == "jsonl" and ids else " The export does not say so."
        warnings = [warning + said for warning in gaps_to_warn_of(database, filters)]
        if chosen == "jsonl":
            warnings += _missing_from_captures(database, filters)
    return ExportResult(
        chosen, len(ids), warnings + (private.warning("exchange", whole_option) if private else [])
    )
