"""Runs episode placement against the stored link keys. Every query goes through an index."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection

from toolglass.episodes.keys import decode_keys
from toolglass.episodes.placement import NEAREST, Node, Placement, dependents, filed_under, place
from toolglass.store.db import schema
from toolglass.store.db.bulk import execute_many, for_driver, insert_rows, select_in

_EARLIER = f"""
    SELECT exchange_id FROM links WHERE link_key = ? AND (started_us, exchange_id) < (?, ?)
    ORDER BY started_us DESC, exchange_id DESC LIMIT {NEAREST}
"""
_SOME = 1000
_WITH_LATER = f"SELECT link_key FROM links WHERE link_key IN ({{}}) AND started_us >= ? LIMIT {_SOME}"
_LAST_TO_SEE = f"""
    SELECT started_us FROM links WHERE link_key = ? AND started_us > ?
    ORDER BY started_us LIMIT 1 OFFSET {NEAREST}
"""
_BETWEEN = "SELECT exchange_id FROM links WHERE link_key = ? AND started_us BETWEEN ? AND ?"
_NEVER_US = 2**62
_USED = "SELECT DISTINCT link_key FROM links WHERE link_key IN ({})"
_NODES = f"""
    SELECT id, started_us, link_keys, {", ".join(Placement._fields)}
    FROM exchanges JOIN details ON exchange_id = id WHERE id IN ({{}}) AND link_keys IS NOT NULL
"""
_PLACE = f"UPDATE exchanges SET {', '.join(f'{name} = ?' for name in Placement._fields)} WHERE id = ?"
_ORDER = attrgetter("order")


def placement_row(placement: Placement | None) -> tuple[object, ...]:
    if placement is None:
        return (None,) * len(Placement._fields)
    return (*placement[:-1], int(placement.ambiguous))


def _entries(nodes: Iterable[Node]) -> list[tuple[int, int, str]]:
    return [(key, node.at_us, node.id) for node in nodes for key in filed_under(node.keys)]


class Linker:
    """Serves one write transaction: `place` the new nodes, insert their rows, and then `save`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._cursor = connection.connection.cursor()
        self._earlier_sql = for_driver(connection, _EARLIER)
        self._nodes: dict[str, Node] = {}
        self._unfiled: dict[int, list[Node]] = defaultdict(list)
        self._new: list[Node] = []
        self._stored: dict[str, Placement] = {}  # of the stored nodes that are being placed again
        self._removed: list[Node] = []
        self._unused_keys: set[int] = set()

    def load(self, ids: Collection[str]) -> list[Node]:
        missing = [node_id for node_id in ids if node_id not in self._nodes]
        for node_id, at_us, keys, *placement in select_in(self._connection, _NODES, missing):
            self._nodes[node_id] = Node(node_id, at_us, decode_keys(keys), Placement(*placement))
        return [self._nodes[node_id] for node_id in ids if node_id in self._nodes]

    def remove(self, ids: Collection[str]) -> None:
        """Take stored exchanges out of the index, because their keys are about to change."""
        self._removed = self.load(ids)
        sql = "DELETE FROM links WHERE link_key = ? AND started_us = ? AND exchange_id = ?"
        execute_many(self._connection, sql, _entries(self._removed))
        for node in self._removed:
            del self._nodes[node.id]

    def _earlier(self, key: int, node: Node) -> Sequence[Node]:
        rows: Sequence[Any] = ()
        if key not in self._unused_keys:
            self._cursor.execute(self._earlier_sql, (key, node.at_us, node.id))
            rows = self._cursor.fetchall()
        unfiled = self._unfiled.get(key, [])
        if unfiled:
            end = bisect_left(unfiled, node.order, key=_ORDER)
            unfiled = unfiled[max(0, end - NEAREST) : end]
        if not rows:
            return unfiled
        return sorted([*self.load([row[0] for row in rows]), *unfiled], key=_ORDER)[-NEAREST:]

    def _rows(self, sql: str, *values: int) -> Sequence[Any]:
        self._cursor.execute(for_driver(self._connection, sql), values)
        return self._cursor.fetchall()

    def _keys_with_later(self, keys: set[int], at_us: int) -> set[int]:
        """Records that arrive in order have none."""
        found = set[int]()
        while rows := select_in(self._connection, _WITH_LATER, keys - found, at_us):
            found.update(row[0] for row in rows)
        return found

    def _dependents_of(self, nodes: Sequence[Node]) -> list[Node]:
        """Loads the stored exchanges whose places these may change, unless it has done so before."""
        times: dict[tuple[int, int], list[int]] = defaultdict(list)
        for node in nodes:
            for pair in dependents(node.keys):
                times[pair].append(node.at_us)
        busy = self._keys_with_later(
            {key for key, _ in times}, min((node.at_us for node in nodes), default=0)
        )
        ids = set[str]()
        for (key, seen_under), at_us in times.items():
            if key in busy:
                [(until_us,)] = self._rows(_LAST_TO_SEE, seen_under, max(at_us)) or [(_NEVER_US,)]
                ids.update(row[0] for row in self._rows(_BETWEEN, key, min(at_us), until_us))
        found = self.load(ids - self._stored.keys())
        self._stored.update({node.id: node.placement for node in found})
        return found

    def _place_in_order(self, nodes: list[Node]) -> None:
        """Only a stored exchange that really moves can move further ones."""
        waiting = sorted((node.order, node) for node in nodes)
        while waiting:
            _, node = heappop(waiting)
            before, node.placement = node.placement, place(node, self._earlier)
            if node.id in self._stored and node.placement != before:
                for other in self._dependents_of([node]):
                    heappush(waiting, (other.order, other))

    def place(self, new: list[Node]) -> None:
        self._new = sorted(new, key=_ORDER)
        for node in self._new:
            self._nodes[node.id] = node
            for key in filed_under(node.keys):
                self._unfiled[key].append(node)
        # Every exchange asks whether it is a retry, and few are, so one query answers for the batch.
        requests = {node.keys.request for node in new}
        self._unused_keys = requests - {row[0] for row in select_in(self._connection, _USED, requests)}
        self._place_in_order(self._new + self._dependents_of(self._new + self._removed))

    def turns_before(self, ids: Collection[str]) -> dict[str, str]:
        """The turn before each of these exchanges, and before each that has moved, by exchange id."""
        found = {}
        for node in self.load({*ids, *self._stored}):
            placement = node.placement
            while placement.attempt > 1 and (attempt_before := self.load([placement.parent_id or ""])):
                placement = attempt_before[0].placement
            if placement.parent_id and placement.attempt == 1:
                found[node.id] = placement.parent_id
        return found

    def save(self) -> None:
        connection = self._connection
        insert_rows(connection, schema.links, _entries(self._new))
        moved = [node for node in self.load(self._stored) if node.placement != self._stored[node.id]]
        execute_many(connection, _PLACE, [(*placement_row(node.placement), node.id) for node in moved])
        before = [self._stored[node.id] for node in moved] + [node.placement for node in self._removed]
        after = [node.placement for node in (*moved, *self._new)]
        for retried, placements in ((0, before), (1, after)):
            rows = [(retried, placement.parent_id) for placement in placements if placement.attempt > 1]
            execute_many(connection, "UPDATE exchanges SET retried = ? WHERE id = ?", rows)
        self._cursor.close()
