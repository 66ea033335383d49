"""Places in a JSON value, and copies that are changed there. The value itself is never edited."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Path: TypeAlias = tuple[str | int, ...]


def children(value: Any) -> list[tuple[Any, Any]]:
    """The keys of an object or the places of an array, each with its value."""
    return list(
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """A value, and then all that is in it."""
    yield path, value
    for step, child in children(value):
        yield from walk(child, (*path, step))


def value_at(value: Any, path: Path) -> tuple[Path, Any]:
    """The steps that lead somewhere, and the value there. Others are skipped."""
    taken: list[str | int] = []
    for step in path:
        if step in (
            value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        ):
            value = value[step]
            taken.append(step)
    return tuple(taken), value


def replaced(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def without(value: Any, paths: Iterable[Path]) -> Any:
    below = defaultdict[str | int, list[Path]](list)
    for path in paths:
        below[path[0]].append(path[1:])
    kept = [
        (step, without(child, below[step]) if below[step] else child)
        for step, child in children(value)
        if () not in below[step]
    ]
    return dict(kept) if isinstance(value, dict) else [child for _, child in kept]


def spelled(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
