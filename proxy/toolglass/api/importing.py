"""`import_files`: adds exchanges that were recorded elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from toolglass.api.bad_lines import BadLine, BadLines
from toolglass.api.connect import migrated, settings_from
from toolglass.errors import ToolglassError
from toolglass.recorder.files import load_tools, open_records
from toolglass.recorder.importer import ImportDefaults, Importer
from toolglass.store.write.incidents import look
from toolglass.util.files import FilePath, flattened
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.text import count


@dataclass(frozen=True, slots=True)
class ImportResult:
    """What came of one file."""

    file: str
    added: int
    already_stored: int
    passed_over: int
    """The entries of a HAR file, or the samples of a log, that asked no model."""
    bad_lines: list[BadLine]

    def __str__(self) -> str:
        others = (
            (self.already_stored, f"{self.already_stored:,} already stored"),
            (self.passed_over, f"passed over {self.passed_over:,} that asked no model"),
            (self.bad_lines, f"skipped {count(len(self.bad_lines), 'bad record')}"),
        )
        said = [f"imported {count(self.added, 'exchange')}", *(text for found, text in others if found)]
        return f"{self.file}: {', '.join(said)}."


def import_files(
    *files: FilePath | Sequence[FilePath],
    db: FilePath | None = None,
    run: str | None = None,
    tools: FilePath | None = None,
    model: str | None = None,
    config: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> list[ImportResult]:
    """Adds the exchanges of capture files, HAR files and other tools' logs. A second import adds nothing.

    `tools` (a file) and `model` are for trajectories that name none.
    """
    settings, results = settings_from(config, db), []
    offered = load_tools(Path(tools)) if tools else []
    for path in map(Path, flattened(files)):
        given = ImportDefaults(path, run, model, offered, settings.policy)
        bad = BadLines(path, monitor)
        with open_records(path) as file, migrated(settings) as database:
            job = Importer(database, file, given, bad)
            with monitor.progress(f"Importing {path.name}", path.stat().st_size) as advance:
                job.run(advance)
        if not (job.added or job.already_stored or bad.found):
            passed = (
                f" All {job.passed_over:,} of its entries are about something else."
                if job.passed_over
                else ""
            )
            raise ToolglassError(f"{path} holds no request to a model, so nothing was imported.{passed}")
        results.append(ImportResult(str(path), job.added, job.already_stored, job.passed_over, bad.found))
        monitor.note(str(results[-1]))
    if any(one.added for one in results):
        with migrated(settings) as database:
            look(database)
    return results
