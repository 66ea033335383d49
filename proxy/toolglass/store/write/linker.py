"""Runs episode placement against the stored link keys. Every query goes through an index."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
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
_LATER = "SELECT link_key, started_us, exchange_id FROM links WHERE link_key IN ({}) AND started_us >= ?"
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

    def _add_dependents(self, frontier: list[Node]) -> None:
        """Loads the later exchanges whose places may change. Records that arrive in order have none."""
        while frontier:
            since: dict[int, int] = {}
            for node in frontier:
                for key in dependents(node.keys):
                    since[key] = min(node.at_us, since.get(key, node.at_us))
            rows = select_in(self._connection, _LATER, since, min(since.values(), default=0))
            frontier = self.load(
                {found for key, at_us, found in rows if at_us >= since[key]} - {*self._stored}
            )
            self._stored.update({node.id: node.placement for node in frontier})

    def place(self, new: list[Node]) -> None:
        self._new = sorted(new, key=_ORDER)
        for node in self._new:
            self._nodes[node.id] = node
            for key in filed_under(node.keys):
                self._unfiled[key].append(node)
        self._add_dependents(self._new + self._removed)
        # Every exchange asks whether it is a retry, and few are, so one query answers for the batch.
        requests = {node.keys.request for node in new}
        self._unused_keys = requests - {row[0] for row in select_in(self._connection, _USED, requests)}
        for node in sorted([*self._new, *self.load(self._stored)], key=_ORDER):
            node.placement = place(node, self._earlier)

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
