import sys
from enum import StrEnum
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.progress import TERMINAL, note
from toolglass.errors import ToolglassError
from toolglass.util.text import count


class ExportFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"
    TRIPLES = "triples"


def export(
    path: options.OutputFile = None,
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
    channel: options.OnlyChannels = None,
    harness: options.Harnesses = None,
    session: options.Sessions = None,
    purpose: options.Purposes = None,
    client: options.Clients = None,
    replica: options.Replicas = None,
    since: options.Since = None,
    until: options.Until = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Export all that is stored, whatever [privacy] says.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Write exchanges out: as a capture file that imports back, or as CSV or Parquet."""
    if output is ExportFormat.PARQUET and path is None:
        raise ToolglassError("Parquet is not text, so give --output FILE")
    done = toolglass.open(db, config=config).export(
        path or sys.stdout.buffer,
        format=output.value if output else None,
        run=run,
        model=model,
        channel=channel,
        since=since,
        until=until,
        harness=harness,
        session=session,
        purpose=purpose,
        client=client,
        replica=replica,
        whole=whole,
        monitor=TERMINAL,
    )
    note(f"Exported {count(done.written, 'triple' if done.format == 'triples' else 'exchange')}.")
    for warning in done.warnings:
        note(warning)
