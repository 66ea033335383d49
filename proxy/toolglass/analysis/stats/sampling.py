"""Seeded orders and samples. An item's place depends on its name alone, so a resumed run keeps its order."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import ceil


@dataclass(frozen=True, slots=True)
class Budget:
    amount: float
    percent: bool = False

    @classmethod
    def parse(cls, given: object) -> "Budget":
        """From a count, or a percentage."""
        found = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,3}(?:\.[0-9]+)?) ?%", str(given).strip())
        budget = cls(float(found[1] or found[2]), percent=not found[1]) if found else cls(0)
        if not budget.amount or (budget.percent and budget.amount > 100):
            raise ValueError(f"{str(given)!r} is neither a count nor a percentage such as 25%")
        return budget

    def of(self, total: int) -> int:
        return min(total, ceil(round(total * self.amount / 100, 9) if self.percent else self.amount))


def shuffle_key(name: str, seed: int = 0) -> bytes:
    return sha256(f"{seed}\0{name}".encode(errors="surrogatepass")).digest()


def quotas(groups: Mapping[str, str], size: int) -> dict[str, int]:
    """How many of a sample each group must have: its share, rounded down, and at least one."""
    sizes = Counter(groups.values())
    return {
        group: max(1, min(size, len(groups)) * members // len(groups)) for group, members in sizes.items()
    }


def by_quota(groups: Mapping[str, str], size: int, order: Sequence[str]) -> list[str]:
    """The first of each group, and then the first of the rest. Only quotas can take it past `size`."""
    left, chosen = quotas(groups, size), set()
    for name in order:
        if left[groups[name]] > 0:
            left[groups[name]] -= 1
            chosen.add(name)
    chosen.update([name for name in order if name not in chosen][: max(0, size - len(chosen))])
    return [name for name in order if name in chosen]


def stratified(groups: Mapping[str, str], size: int, seed: int = 0) -> list[str]:
    """A seeded sample with each group's share. `groups` has each item's group."""
    return by_quota(groups, size, sorted(groups, key=lambda name: shuffle_key(name, seed)))
