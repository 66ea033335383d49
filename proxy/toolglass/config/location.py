"""What `--db` names, worked out without opening it."""

import os
import re
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError

_SCHEME = re.compile(r"([A-Za-z][\w+]+):/")


@dataclass(frozen=True, slots=True)
class Location:
    name: str
    """Fit to be shown: it has no password."""
    path: Path | None = None
    url: str | None = field(default=None, repr=False)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)


def locate(db: str) -> Location:
    found = _SCHEME.match(db)
    scheme = found[1].partition("+")[0].lower() if found else None
    if scheme in ("postgresql", "postgres"):
        try:
            parts = urlsplit(db)
            _ = parts.port
        except ValueError as error:
            raise ToolglassError("the database URL has a bad host or port") from error
        if "://" not in db:
            raise ToolglassError("the database URL must start with postgresql://")
        name = f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}"
        return Location(name, url="postgresql+psycopg://" + db.partition("://")[2])
    if scheme not in (None, "sqlite"):
        raise ToolglassError(f"the database must be a file path or a postgresql:// URL, not {scheme}://")
    name = db.removeprefix("sqlite:///")
    if name in ("", ":memory:") or name.startswith("sqlite:"):
        raise ToolglassError("a SQLite database must be a file, such as toolglass.db")
    return Location(name, path=_absolute(name))


def spool_dir(settings: Settings) -> Path:
    """The spool's folder.

    By default beside a SQLite file. For PostgreSQL, in the working directory, named for the database.
    """
    if settings.spool_dir:
        return _absolute(settings.spool_dir)
    location = locate(settings.db)
    if location.path:
        return Path(f"{location.path}.spool")
    return Path(f"toolglass-{sha256(location.name.encode()).hexdigest()[:8]}.spool").absolute()
