from pathlib import Path
from typing import Annotated

import typer

from toolglass.cli import options


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Captures, HAR files or trajectories.")
    ],
    db: options.Db = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Put the exchanges in this run.")] = None,
    tools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For trajectories that list none.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="For trajectories that name none.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Add recorded exchanges from files. Importing a file twice adds nothing."""
    from toolglass.api.connect import migrated
    from toolglass.cli.progress import Complaints, note, progress
    from toolglass.config.settings import load_settings
    from toolglass.recorder.files import load_tools, open_text
    from toolglass.recorder.importer import ImportDefaults, Importer
    from toolglass.util.text import count

    settings, offered, bad = load_settings(config, db=db), load_tools(tools) if tools else [], 0
    for path in files:
        defaults, complaints = (
            ImportDefaults(path.name.partition(".")[0], run, model, offered, settings.policy),
            Complaints(path),
        )
        with open_text(path) as file, migrated(settings) as database:
            job = Importer(database, file, defaults, complaints)
            with progress(f"Importing {path.name}", path.stat().st_size) as advance:
                job.run(advance)
        others = (
            (job.already_stored, f"{job.already_stored:,} already stored"),
            (job.passed_over, f"passed over {job.passed_over:,} that asked no model"),
            (complaints.count, f"skipped {count(complaints.count, 'bad record')}"),
        )
        said = [f"imported {count(job.added, 'exchange')}", *(text for number, text in others if number)]
        note(f"{path}: {', '.join(said)}.")
        bad += complaints.count
    if bad:
        raise typer.Exit(2)
