from collections.abc import Iterable
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from toolglass.cli import options
from toolglass.cli.destination import destination
from toolglass.errors import ToolglassError
from toolglass.util import parsing

if TYPE_CHECKING:
    from toolglass.store.db.database import Database
    from toolglass.store.query.filters import Filters
    from toolglass_adapters.wire.jsonio import JsonObject

_INTEGERS = (
    "turn attempt ambiguous streamed status tools_offered call_count prompt_tokens completion_tokens "
    "classifier_version"
)


class ExportFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"
    TRIPLES = "triples"


def _write_csv(file: IO[bytes], columns: list[str], batches: Iterable[list["JsonObject"]]) -> None:
    import codecs

    from toolglass.cli.output import print_rows

    text: Any = codecs.getwriter("utf-8")(file)
    with redirect_stdout(text):
        print_rows(columns, (list(row.values()) for batch in batches for row in batch), options.Format.CSV)


def _write_parquet(file: IO[bytes], columns: list[str], batches: Iterable[list["JsonObject"]]) -> None:
    from datetime import datetime

    from toolglass.util.jsonout import plain

    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise ToolglassError("Parquet needs pyarrow: install Toolglass with its `parquet` extra") from None
    types = dict.fromkeys(_INTEGERS.split(), pa.int64()) | dict.fromkeys(
        ("first_byte_ms", "duration_ms"), pa.float64()
    )
    types |= {"started_at": pa.timestamp("us", "UTC"), "flags": pa.list_(pa.string())}
    schema = pa.schema([(name, types.get(name, pa.string())) for name in columns])
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batches:
            rows = [row | {"started_at": datetime.fromisoformat(plain(row["started_at"]))} for row in batch]
            writer.write_table(pa.Table.from_pylist(rows, schema))


def _export_triples(database: "Database", filters: "Filters", path: Path | None) -> None:
    from toolglass.cli.progress import counted, note
    from toolglass.store.query.triples import paired_views, triples
    from toolglass.util.jsonout import as_json
    from toolglass.util.text import count

    if not (pairs := paired_views(database, filters)):
        raise ToolglassError("no polluted case has its oracle view here; run a suite that `pollute` wrote")
    with destination(path) as file:
        for batch in counted("Exporting", len(pairs), triples(database, pairs)):
            file.writelines(as_json(triple, None).encode() + b"\n" for triple in batch)
    note(f"Exported {count(len(pairs), 'triple')}.")


def _note_what_is_missing(database: "Database", filters: "Filters", output: ExportFormat) -> None:
    from toolglass.cli.progress import note
    from toolglass.store.query.exchanges import matching_ids
    from toolglass.store.query.filters import E
    from toolglass.store.query.gaps import gaps_to_warn_of
    from toolglass.store.query.labels import count_labelled
    from toolglass.util.text import count

    for warning in gaps_to_warn_of(database, filters):
        note(f"{warning} The export does not say so.")
    if output is not ExportFormat.JSONL:
        return
    bodiless = filters.condition() & E.body_state.in_(("pruned", "none")) & (E.counted == 1)
    if ids := matching_ids(database, bodiless):
        note(
            f"The bodies of {len(ids):,} of them are not stored, so those import with no verdict. "
            "`db copy`, CSV and Parquet keep their verdicts."
        )
    turns, episodes = count_labelled(database, filters)
    labels = [f"the gold of {count(turns, 'turn')}"] if turns else []
    labels += [f"the rewards of {count(episodes, 'episode')}"] if episodes else []
    if labels:
        note(
            f"The file does not hold {' or '.join(labels)}, so rates can differ after an import. "
            "Run `label` again there, or use `db copy`."
        )


def export(
    path: options.Output = None,
    output: Annotated[
        ExportFormat | None,
        typer.Option(
            "--format",
            help=(
                "A capture file, the rows of v_exchanges, or a polluted run's triples.  [default: by the "
                "name, or jsonl]"
            ),
        ),
    ] = None,
    db: options.Db = None,
    run: options.Runs = None,
    model: options.Models = None,
    since: options.Since = None,
    config: options.Config = None,
) -> None:
    """Write exchanges out: as a capture file that imports back, or as CSV or Parquet."""
    from toolglass.api.connect import existing
    from toolglass.cli.progress import counted, note
    from toolglass.config.settings import load_settings
    from toolglass.store.query.exchanges import in_batches, matching_ids
    from toolglass.store.query.filters import Filters
    from toolglass.store.query.listing import view_columns, view_rows
    from toolglass.util.jsonout import as_json
    from toolglass.util.text import count
    from toolglass_adapters.formats.captures import as_capture

    suffixes = path.suffixes if path else []
    output = output or next((one for one in ExportFormat if f".{one}" in suffixes), ExportFormat.JSONL)
    if output is ExportFormat.PARQUET and path is None:
        raise ToolglassError("Parquet is not text, so give --output FILE")
    filters = Filters(runs=run or (), models=model or (), since_us=parsing.moment_us(since))
    with existing(load_settings(config, db=db)) as database:
        if path and path.resolve() == (database.location.path or Path()).resolve():
            raise ToolglassError(f"--output {path} is the database itself")
        if output is ExportFormat.TRIPLES:
            _export_triples(database, filters, path)
            return
        ids = matching_ids(database, filters.condition())
        with destination(path) as file:
            if output is ExportFormat.JSONL:
                for batch in counted("Exporting", len(ids), in_batches(database, ids)):
                    file.writelines(
                        as_json(as_capture(exchange), None).encode() + b"\n" for exchange in batch
                    )
            else:
                write = _write_csv if output is ExportFormat.CSV else _write_parquet
                write(file, view_columns(database), counted("Exporting", len(ids), view_rows(database, ids)))
        note(f"Exported {count(len(ids), 'exchange')}.")
        _note_what_is_missing(database, filters, output)
