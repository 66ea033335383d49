"""Times, which are microseconds since the Unix epoch in UTC, and the ids that sort by them."""

import os
import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
SHORT_ID = 8
"""How many of an id's last characters are shown where space is tight. They are its random ones."""


def now_us() -> int:
    return time.time_ns() // 1000


def new_id(at_us: int) -> str:
    return f"{at_us:013x}{os.urandom(6).hex()[:11]}"


def to_us(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def iso(at_us: int) -> str:
    """One fixed width, so that SQLite sorts it as text and PostgreSQL reads it as a timestamp."""
    return (_EPOCH + at_us * _MICROSECOND).isoformat(timespec="microseconds")[:-6] + "Z"
