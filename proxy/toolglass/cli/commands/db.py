from dataclasses import asdict
from typing import Annotated

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.cli.progress import TERMINAL, note
from toolglass.util.text import count

app = typer.Typer(help="Look after the database.", rich_markup_mode=None)


@app.command()
def upgrade(db: options.Db = None, config: options.Config = None) -> None:
    """Create the database, or bring it to this release's schema."""
    done = toolglass.upgrade(db, config=config)
    if done.before == done.after:
        state = "is already at"
    else:
        state = f"went from schema {done.before} to" if done.before else "was set up at"
    print(f"{done.name} {state} schema {done.after}.")


@app.command()
def reclassify(db: options.Db = None, run: options.Runs = None, config: options.Config = None) -> None:
    """Judge stored exchanges again with this release's classifier. No model is needed."""
    done = toolglass.open(db, config=config).reclassify(run=run, monitor=TERMINAL)
    print(f"Reclassified {count(done.judged, 'exchange')}; {done.changes.total():,} changed outcome.")
    for (before, after), number in done.changes.most_common():
        print(f"  {before} -> {after}: {number:,}")
    if done.kept:
        print(f"{count(done.kept, 'exchange')} without exact bodies kept the old verdict.")
    for name in done.missing_plugins:
        note(f"The plug-in {name} took part in the old verdicts, and is not loaded now.")


@app.command()
def rescore(db: options.Db = None, config: options.Config = None) -> None:
    """Score the turns that have gold again, from their stored calls. No model is needed."""
    scored = toolglass.open(db, config=config).rescore(monitor=TERMINAL)
    print(f"Scored {count(scored, 'turn')}.")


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
    db: options.Db = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Drop old bodies, and then old verdicts. What is not given is taken from the retention settings."""
    from toolglass.cli.output import print_counts

    pruned = toolglass.open(db, config=config).prune(
        bodies=bodies,
        verdicts=verdicts,
        max_size=max_size,
        shrink=shrink,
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
        monitor=TERMINAL,
    )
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
    source = toolglass.open(db, config=config)
    done = source.copy(target, monitor=TERMINAL)
    print(f"Copied {count(done.exchanges, 'exchange')} from {source.name} to {done.target}.")
