"""Whether a spool holds exchanges that the database should have taken by now."""

import time
from contextlib import suppress
from pathlib import Path

from toolglass.spool.locked_file import is_abandoned
from toolglass.spool.writer import SUFFIX

BEHIND = "The recorder is behind: the spool holds exchanges, and perhaps gaps, that are not counted here yet."
_OVERDUE_S = 10


def is_behind(directory: Path) -> bool:
    """A file that is still locked may only be waiting for a long reply."""
    with suppress(OSError):
        for path in directory.glob(f"*{SUFFIX}"):
            with suppress(OSError), path.open("rb") as file:
                if time.time() - path.stat().st_mtime > _OVERDUE_S and is_abandoned(file.fileno()):
                    return True
    return False
