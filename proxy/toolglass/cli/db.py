import typer

from toolglass.cli import options

app = typer.Typer(help="Look after the database.", rich_markup_mode=None)


@app.command()
def upgrade(db: options.Db = None, config: options.Config = None) -> None:
    """Create the database, or bring it to this release's schema."""
    from toolglass.config import load_settings
    from toolglass.store import migrate
    from toolglass.store.database import Database
    from toolglass.store.location import locate

    with Database(locate(load_settings(config, db=db).db), create=True) as database:
        before, now = migrate.upgrade(database), migrate.revisions()[-1]
    state = (
        "is already at" if before == now else f"went from schema {before} to" if before else "was set up at"
    )
    print(f"{database.location.name} {state} schema {now}.")


@app.command()
def reclassify(db: options.Db = None, run: options.Runs = None, config: options.Config = None) -> None:
    """Judge stored exchanges again with this release's classifier. No model is needed."""
    from toolglass.cli.progress import progress
    from toolglass.config import load_settings
    from toolglass.store import reclassify as store
    from toolglass.store.filters import Filters
    from toolglass.store.opening import existing
    from toolglass.store.schema import exchanges
    from toolglass.store.stored import matching_ids
    from toolglass.text import count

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
    from toolglass.cli.progress import progress
    from toolglass.config import load_settings
    from toolglass.store import gold
    from toolglass.store.opening import existing
    from toolglass.text import count

    with existing(load_settings(config, db=db), writable=True) as database:
        ids = gold.scored_ids(database)
        with progress("Scoring", len(ids)) as advance:
            gold.rescore(database, ids, advance)
    print(f"Scored {count(len(ids), 'turn')}.")
