from typing import Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.errors import ToolglassError

app = typer.Typer(help="Look after the database.", rich_markup_mode=None)


@app.command()
def upgrade(db: options.Db = None, config: options.Config = None) -> None:
    """Create the database, or bring it to this release's schema."""
    from toolglass.config.location import locate
    from toolglass.config.settings import load_settings
    from toolglass.store.db import migrate
    from toolglass.store.db.database import Database

    with Database(locate(load_settings(config, db=db).db), create=True) as database:
        before, now = migrate.upgrade(database), migrate.revisions()[-1]
    state = (
        "is already at" if before == now else f"went from schema {before} to" if before else "was set up at"
    )
    print(f"{database.location.name} {state} schema {now}.")


@app.command()
def reclassify(db: options.Db = None, run: options.Runs = None, config: options.Config = None) -> None:
    """Judge stored exchanges again with this release's classifier. No model is needed."""
    from toolglass.api.connect import existing
    from toolglass.cli.progress import progress
    from toolglass.config.settings import load_settings
    from toolglass.recorder import reclassify as store
    from toolglass.store.db.schema import exchanges
    from toolglass.store.query.exchanges import matching_ids
    from toolglass.store.query.filters import Filters
    from toolglass.util.text import count

    chosen, exact = Filters(runs=run or ()).condition(), exchanges.c.body_state == "exact"
    with existing(load_settings(config, db=db), writable=True) as database:
        ids, kept = matching_ids(database, chosen & exact), len(matching_ids(database, chosen & ~exact))
        with progress("Reclassifying", len(ids)) as advance:
            changes = store.reclassify(database, ids, advance)
    print(f"Reclassified {count(len(ids), 'exchange')}; {changes.total():,} changed outcome.")
    for (before, after), number in changes.most_common():
        print(f"  {before} -> {after}: {number:,}")
    if kept:
        print(f"{count(kept, 'exchange')} without exact bodies kept the old verdict.")


@app.command()
def rescore(db: options.Db = None, config: options.Config = None) -> None:
    """Score the turns that have gold again, from their stored calls. No model is needed."""
    from toolglass.api.connect import existing
    from toolglass.cli.progress import progress
    from toolglass.config.settings import load_settings
    from toolglass.recorder import gold
    from toolglass.util.text import count

    with existing(load_settings(config, db=db), writable=True) as database:
        ids = gold.scored_ids(database)
        with progress("Scoring", len(ids)) as advance:
            gold.rescore(database, ids, advance)
    print(f"Scored {count(len(ids), 'turn')}.")


@app.command()
def prune(
    bodies: Annotated[
        str | None, typer.Option(metavar="AGE", help="Drop bodies and text older than this, as in 7d.")
    ] = None,
    verdicts: Annotated[
        str | None, typer.Option(metavar="AGE", help="Delete exchanges older than this.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Drop the oldest until it fits, as in 10GB.")
    ] = None,
    shrink: Annotated[
        bool, typer.Option("--shrink", help="Then rewrite the files, to give the space back.")
    ] = False,
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Drop old bodies, and then old verdicts. What is not given is taken from the retention settings."""
    from dataclasses import asdict

    from toolglass.api.connect import existing
    from toolglass.cli.output import print_counts
    from toolglass.cli.progress import progress
    from toolglass.config.settings import load_settings
    from toolglass.store.query.overview import stored_so_far
    from toolglass.store.write.retention import Pruner

    given = {"bodies": bodies, "verdicts": verdicts, "max_size": max_size}
    settings = load_settings(
        config, db=db, retention={key: one for key, one in given.items() if one is not None}
    )
    if not settings.retention.is_set and not shrink:
        raise ToolglassError("say what to prune: --bodies AGE, --verdicts AGE or --max-size SIZE")
    with existing(settings, writable=True) as database:
        with progress("Pruning", stored_so_far(database)) as advance:
            pruned = Pruner(database, advance).run(settings.retention, always_sweep=True)
        database.settle_deletions(shrink=shrink)
    print_counts({f"{name}_dropped": number for name, number in asdict(pruned).items()}, output)


@app.command()
def copy(
    target: Annotated[
        str, typer.Argument(metavar="TO", help="A postgresql:// URL or a file, with no data yet.")
    ],
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Copy everything into another database, as from SQLite to PostgreSQL. The source stays as it is."""
    from toolglass.api.connect import existing
    from toolglass.cli.progress import progress
    from toolglass.config.location import locate
    from toolglass.config.settings import load_settings
    from toolglass.store.db.copy import copy_store, count_rows
    from toolglass.store.db.database import Database
    from toolglass.store.db.migrate import upgrade
    from toolglass.util.text import count

    with existing(load_settings(config, db=db)) as source, Database(locate(target), create=True) as copied:
        upgrade(copied)
        with progress("Copying", count_rows(source)) as advance:
            exchanges = copy_store(source, copied, advance)
    print(f"Copied {count(exchanges, 'exchange')} from {source.location.name} to {copied.location.name}.")
