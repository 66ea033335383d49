"""Delta debugging (Zeller and Hildebrandt, 2002): the fewest items of a list that still have an effect."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
_SHORT_RUNS = (3, 2, 1)  # such as a call with its results, which can only go together


async def fewest(
    items: Sequence[T], is_enough: Callable[[list[T]], Awaitable[bool]], *, in_runs: bool = False
) -> list[T]:
    """All the items must be enough. With `in_runs`, it also tries without any few neighbours."""
    kept, size = list(items), len(items)
    sizes = []
    while size > (_SHORT_RUNS[0] if in_runs else 0):
        sizes.append(size)
        size = (size + 1) // 2 if size > 1 else 0
    for size in [*sizes, *(_SHORT_RUNS if in_runs else ())]:
        start = 0
        while start < len(kept):
            if await is_enough(fewer := kept[:start] + kept[start + size :]):
                kept = fewer
            else:
                start += 1 if in_runs and size in _SHORT_RUNS else size
    return kept
