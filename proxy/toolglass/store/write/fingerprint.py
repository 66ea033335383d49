"""An exchange's profile is one number that stands for all that a report reads of it.

Equal profiles mean equal facts, so a report counts profiles in an index, and reads one row of each. Whatever
changes one of `FACTS` must call `refresh_profiles`.
"""

from collections.abc import Collection
from functools import lru_cache
from hashlib import sha256
from operator import itemgetter

from sqlalchemy import Connection

from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.db.rows import Values

FACTS = (
    *("run", "upstream", "channel", "probe", "protocol", "stack", "stack_version", "model"),
    *("outcome", "cause", "blame", "unchecked", "call_count"),
    *("counted", "produced", "rightful", "attempted", "hidden", "delivered"),
)
"""The columns behind a profile, with `basis`, `masked` and whether it is a replay, in a stored order."""
_facts_in = itemgetter(*FACTS)


@lru_cache(maxsize=4096)
def _number(is_replay: bool, basis: str, masked: int, facts: tuple[object, ...]) -> int:
    if basis != "wire":  # which leaves the profiles of the first release as they are
        facts = (*facts, basis)
    if masked:
        facts = (*facts, "masked")
    return int.from_bytes(sha256(ascii((is_replay, facts)).encode()).digest()[:8], signed=True)


def profile_of(values: Values) -> int:
    return _number(values["replay_of"] is not None, values["basis"], values["masked"], _facts_in(values))


def refresh_profiles(connection: Connection, ids: Collection[str]) -> None:
    sql = (
        f"SELECT id, profile, replay_of, basis, masked, {', '.join(FACTS)} FROM exchanges WHERE id IN ({{}})"
    )
    changed = [
        (profile, row[0])
        for row in select_in(connection, sql, ids)
        if (profile := _number(row[2] is not None, row[3], row[4], row[5:])) != row[1]
    ]
    execute_many(connection, "UPDATE exchanges SET profile = ? WHERE id = ?", changed)
