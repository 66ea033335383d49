"""What every operation on recorded traffic starts from."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack, get_args

from toolglass.analysis.filters import NONE, SENDER_KEYS, Filters
from toolglass.api.connect import existing
from toolglass.config.location import locate, spool_dir
from toolglass.config.settings import Settings
from toolglass.store.db.database import Database
from toolglass.util import parsing
from toolglass.util.parsing import OneOrMore, When
from toolglass_adapters.harnesses.base import Purpose


class Handle:
    """A database and its settings. It connects afresh for each operation, unless it is given a `database`."""

    def __init__(self, settings: Settings, database: Database | None = None) -> None:
        self._location, self._database = locate(settings.db), database
        # Paths are fixed now, since a notebook may change its working directory later.
        paths = {"db": str(self._location.path or settings.db), "spool_dir": spool_dir(settings)}
        self.settings = settings.model_copy(update=paths)

    @property
    def name(self) -> str:
        """The database's path or URL, without any password."""
        return self._location.name

    @property
    def path(self) -> Path | None:
        """The SQLite file, or None for PostgreSQL."""
        return self._location.path

    def connected(self, *, writable: bool = False) -> AbstractContextManager[Database]:
        return nullcontext(self._database) if self._database else existing(self.settings, writable=writable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to close between operations."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Senders(TypedDict, total=False):
    """The filters on who sent a request, what for, and which replica answered."""

    harness: OneOrMore | None
    session: OneOrMore | None
    purpose: OneOrMore | None
    client: OneOrMore | None
    replica: OneOrMore | None


def filters_from(
    run: OneOrMore | None = None,
    model: OneOrMore | None = None,
    channel: OneOrMore | None = None,
    since: When | None = None,
    until: When | None = None,
    **senders: Unpack[Senders],
) -> Filters:
    given: dict[str, Any] = dict(senders)
    if unknown := given.keys() - SENDER_KEYS:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    named = {key: parsing.names(value) for key, value in given.items() if value}
    for purpose in named.get("purpose", ()):
        parsing.check_choice(purpose, (*get_args(Purpose), NONE), "purpose")
    times = parsing.moment_us(since), parsing.moment_us(until, "until")
    return Filters(parsing.names(run), parsing.names(model), parsing.names(channel), *times, named)
