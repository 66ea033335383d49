"""Saves and loads evidence. A long prompt is kept in parts, since the next turn's repeats most of it.

The parts are plain text, unlike those of bodies, so that `v_evidence` can join them in SQL.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, replace
from hashlib import sha256
from typing import Any
from zlib import crc32

from sqlalchemy import Connection

from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, insert_rows, select_in
from toolglass.store.db.segments import HASH_SIZE
from toolglass.util import clock
from toolglass.util.text import storable
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation

_LEAST_PART, _LONGEST_LINE = 4096, 8192
_ONE_LINE_IN = 2048
"""The characters after which a part ends, on average, once it has its least size."""
_FIELDS = schema.observations.columns.keys()[3:]
_PARTS = "FROM prompt_parts p JOIN prompt_texts t ON t.hash = p.hash WHERE exchange_id IN ({})"


def _parts_of(prompt: str) -> Iterator[str]:
    """A part ends where a line's own hash says so. A change early on therefore moves few of the cuts."""
    part = ""
    for whole in prompt.splitlines(keepends=True):
        for at in range(0, len(whole), _LONGEST_LINE):
            part += (line := whole[at : at + _LONGEST_LINE])
            is_cut = crc32(line.encode()) % _ONE_LINE_IN < len(line) or len(part) >= 4 * _LEAST_PART
            if is_cut and len(part) >= _LEAST_PART:
                yield part
                part = ""
    yield part


def _column(value: object) -> object:
    return storable(value) if isinstance(value, str) else int(value) if isinstance(value, bool) else value


def insert_observations(connection: Connection, exchanges: Sequence[Exchange]) -> None:
    rows, parts, texts = list[tuple[Any, ...]](), list[tuple[Any, ...]](), dict[bytes, str]()
    for exchange in exchanges:
        for position, one in enumerate(exchange.observations):
            is_shared = one.kind == "prompt" and len(one.text) > _LEAST_PART
            for number, part in enumerate(_parts_of(storable(one.text)) if is_shared else ()):
                texts[digest := sha256(part.encode()).digest()[:HASH_SIZE]] = part
                parts.append((exchange.id, position, number, digest))
            own = replace(one, text="") if is_shared else one
            values = (_column(getattr(own, name)) for name in _FIELDS)
            rows.append((exchange.id, position, clock.iso(one.at_us), *values))
    for (known,) in select_in(connection, "SELECT hash FROM prompt_texts WHERE hash IN ({})", list(texts)):
        del texts[known]
    insert_rows(connection, schema.prompt_texts, list(texts.items()))
    insert_rows(connection, schema.prompt_parts, parts)
    insert_rows(connection, schema.observations, rows)


def delete_observations(connection: Connection, ids: Collection[str]) -> None:
    """The texts of their prompts go with the next sweep, unless another prompt has them."""
    for table in ("observations", "prompt_parts"):
        delete_in(connection, f"DELETE FROM {table} WHERE exchange_id IN ({{}})", ids)


def load_observations(connection: Connection, ids: Collection[str]) -> dict[str, list[Observation]]:
    parts: dict[tuple[str, int], list[str]] = defaultdict(list)
    sql = f"SELECT exchange_id, position, text {_PARTS} ORDER BY part"
    for exchange_id, position, text in select_in(connection, sql, ids):
        parts[exchange_id, position].append(text)
    found: dict[str, list[Observation]] = defaultdict(list)
    query = schema.observations.select().where(schema.observations.c.exchange_id.in_(ids))
    for row in connection.execute(query.order_by(schema.observations.c.position)).mappings():
        values: dict[str, Any] = {
            one.name: bool(row[one.name]) if one.type is bool else row[one.name]
            for one in fields(Observation)
        }
        values["text"] += "".join(parts[row["exchange_id"], row["position"]])
        found[row["exchange_id"]].append(Observation(**values))
    return found


def prompt_part_sizes(connection: Connection, ids: Collection[str]) -> list[tuple[str, bytes, int]]:
    """Each part of these exchanges' long prompts, as its exchange, its hash and its size in bytes."""
    size = "length(CAST(text AS BLOB))" if connection.dialect.name == "sqlite" else "octet_length(text)"
    return select_in(connection, f"SELECT exchange_id, p.hash, {size} {_PARTS}", ids)
