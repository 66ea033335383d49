"""Stores each distinct list of tools once."""

from collections.abc import Sequence

from sqlalchemy import Connection

from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.db.rows import ExchangeRows
from toolglass.util.text import storable

_WHOLE = "SELECT DISTINCT toolset FROM tools WHERE toolset IN ({}) AND parameters IS NOT NULL"
_SAVE = """
    INSERT INTO tools (toolset, position, name, parameters, tokens) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (toolset, position) DO UPDATE SET parameters = excluded.parameters
"""


def save_toolsets(connection: Connection, batch: Sequence[ExchangeRows]) -> None:
    """A list that retention has left without its schemas gets them again."""
    toolsets = {item.verdict.toolset: item.tools for item in batch if item.tools}
    for (stored,) in select_in(connection, _WHOLE, toolsets):
        del toolsets[stored]
    rows = [
        (toolset, position, storable(tool.name), tool.schema and storable(tool.schema), tool.tokens)
        for toolset, tools in toolsets.items()
        for position, tool in enumerate(tools)
    ]
    execute_many(connection, _SAVE, rows)
