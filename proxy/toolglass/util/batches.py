"""Cuts long lists into batches."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
IDS_A_QUERY = 900
"""Below the fewest parameters that any SQLite allows in a statement."""


def batched(items: Iterable[T], size: int = IDS_A_QUERY) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
