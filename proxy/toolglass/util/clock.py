"""Times, which are microseconds since the Unix epoch in UTC, and the ids that sort by them."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from random import Random

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_random_bits = Random().getrandbits
SHORT_ID = 8
"""How many of an id's last characters are shown where space is tight. They are its random ones."""


def now_us() -> int:
    return time.time_ns() // 1000


def new_id(at_us: int) -> str:
    return f"{at_us:013x}{_random_bits(44):011x}"


def time_of(made_id: str) -> int | None:
    """The time in an id, or None if it is not one of `new_id`'s."""
    try:
        return int(made_id[:13], 16)
    except ValueError:
        return None


def to_us(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=64)
def _iso_second(second: int) -> str:
    return (_EPOCH + timedelta(seconds=second)).strftime("%Y-%m-%dT%H:%M:%S")


def iso(at_us: int) -> str:
    """A time in ISO 8601.

    One fixed width, so that SQLite sorts it as text and PostgreSQL reads it as a timestamp.
    """
    second, micros = divmod(at_us, 10**6)
    return f"{_iso_second(second)}.{micros:06d}Z"


def stored_us(value: str | datetime) -> int:
    """Microseconds, from a time as either database returns it."""
    return round((datetime.fromisoformat(value) if isinstance(value, str) else value).timestamp() * 10**6)


def as_shown(at_us: int) -> str:
    """To the second, in UTC."""
    return iso(at_us)[:19].replace("T", " ")
