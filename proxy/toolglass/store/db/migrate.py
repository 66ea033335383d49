"""Brings a database to the newest schema, and refuses one that this release cannot know."""

from functools import cache

from sqlalchemy import Connection, inspect

from toolglass.errors import ToolglassError
from toolglass.store.db.database import Database
from toolglass.util.resources import shipped


@cache
def revisions() -> list[str]:
    """The schema's revisions, oldest first.

    From the files' names, so that an up-to-date database never pays for importing Alembic.
    """
    return sorted(path.name.partition("_")[0] for path in (shipped("migrations") / "versions").glob("*_*.py"))


def _revision(database: Database, connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return known_revision(database, connection)


def known_revision(database: Database, connection: Connection) -> str | None:
    found: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if found is not None and found not in revisions():
        raise ToolglassError(
            f"the database {database.location.name} is from a newer Toolglass, or from another program (its "
            f"schema is {found}, and this release knows up to {revisions()[-1]}); upgrade Toolglass"
        )
    return found


def current_revision(database: Database) -> str | None:
    with database.reading() as connection:
        return _revision(database, connection)


def upgrade(database: Database, target: str | None = None) -> str | None:
    """Migrate in one transaction. Returns the revision that the database had."""
    target = target or revisions()[-1]
    if current_revision(database) == target:
        return target
    from alembic import command
    from alembic.config import Config

    with database.writing() as connection:
        before = _revision(database, connection)
        if before is None and inspect(connection).has_table("exchanges"):
            raise ToolglassError(f"the database {database.location.name} holds another program's tables")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
        config.set_main_option("path_separator", "os")
        command.upgrade(config, target)
    return before


def require_data(database: Database) -> str:
    """The database's revision. Raises if it has none."""
    if (found := current_revision(database)) is None:
        raise ToolglassError(
            f"{database.location.name} holds no Toolglass data; `toolglass serve` or `import` sets it up"
        )
    return found


def require_current(database: Database) -> None:
    """Raises unless the database is up to date, for operations that only read and so never migrate."""
    if require_data(database) != revisions()[-1]:
        raise ToolglassError(
            f"{database.location.name} is from an older Toolglass; run `toolglass db upgrade` on it"
        )
