from pathlib import Path
from typing import Annotated

import typer

from toolglass.cli import options


def _import_one(path: Path, run: str | None, db: str | None, config: Path | None) -> bool:
    """False if some of the file could not be read."""
    from toolglass.cli.progress import Complaints, note, progress
    from toolglass.config import load_settings
    from toolglass.store.files import open_text
    from toolglass.store.importer import import_file
    from toolglass.store.opening import migrated
    from toolglass.text import count

    with (
        open_text(path) as file,
        migrated(load_settings(config, db=db)) as database,
        progress(f"Importing {path.name}", path.stat().st_size) as advance,
    ):
        result = import_file(database, file, run, Complaints(path), advance)
    parts = [f"imported {count(result.added, 'exchange')}"]
    if result.already_stored:
        parts.append(f"{result.already_stored:,} already stored")
    if result.bad:
        parts.append(f"skipped {count(result.bad, 'bad record')}")
    note(f"{path}: {', '.join(parts)}.")
    return not result.bad


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Capture files.")],
    db: options.Db = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Put the exchanges in this run.")] = None,
    config: options.Config = None,
) -> None:
    """Add recorded exchanges from files. Importing a file twice adds nothing."""
    whole = [_import_one(path, run, db, config) for path in files]
    if not all(whole):
        raise typer.Exit(2)
