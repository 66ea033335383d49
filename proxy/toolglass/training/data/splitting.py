"""Splits cases into those to train on and those held out, so that none is on two sides."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random

from toolglass.training.data.mixing import evenly_mixed
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.protocols.chat.request import read_message
from toolglass_adapters.wire.jsonio import JsonObject


def _linked(cases: Sequence[Case], links: Callable[[Case], Iterable[Hashable]]) -> list[list[Case]]:
    """The groups of cases that share a link, directly or through other cases."""
    parents: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while (parent := parents.setdefault(key, key)) != key:
            parents[key] = parents[parent]  # which keeps the paths short
            key = parent
        return key

    for case in cases:
        for link in links(case):
            parents[root(link)] = root(("case", case.id))
    groups = defaultdict(list)
    for case in cases:
        groups[root(("case", case.id))].append(case)
    return list(groups.values())


def user_turns(messages: Sequence[JsonObject]) -> tuple[str, ...]:
    """What makes two cases one, whatever their system prompts and call ids."""
    return tuple(read_message(message).text for message in messages if message["role"] == "user")


def _copies(case: Case) -> list[Hashable]:
    """Views of one original, and cases with one conversation, are one case."""
    return [("case", case.tags.get("pair", case.id)), ("turns", user_turns(case.messages))]


def _tools(case: Case) -> list[Hashable]:
    return [*_copies(case), *(("tool", name) for name in case.gold.offered)]


def _take(groups: list[list[Case]], wanted: float, most: float) -> list[Case]:
    """Takes whole groups out of the list: about `wanted` cases, and no more than `most`."""
    taken: list[Case] = []
    left = []
    for group in groups:
        # A group is taken if that comes nearer to what is wanted.
        if len(taken) + len(group) <= most and (not taken or len(taken) + len(group) / 2 <= wanted):
            taken += group
        else:
            left.append(group)
    groups[:] = left
    return taken


def split_cases(cases: Sequence[Case], shares: Mapping[str, float], seed: int) -> dict[str, list[Case]]:
    """The part `train`, and one for each share, in an order in which any first few are a fair sample.

    About half of a held-out part has only tools that no other part offers, as far as the suite has such sets
    of tools. The rest is other cases of the tools that are trained on.
    """
    rng, sizes = Random(seed), {name: round(share * len(cases)) for name, share in shares.items()}
    toolkits = _linked(cases, _tools)
    rng.shuffle(toolkits)
    by_tools = {name: _take(toolkits, size / 2, size) for name, size in sizes.items()}
    rest = _linked([case for toolkit in toolkits for case in toolkit], _copies)
    rng.shuffle(rest)
    kinds = [[group for group in rest if bool(group[0].gold.calls) == calls] for calls in (True, False)]
    kind_shares = [len(groups) / max(1, len(rest)) for groups in kinds]
    parts = {}
    for name, size in sizes.items():
        wanted = [(size - len(by_tools[name])) * share for share in kind_shares]
        others = [
            case
            for groups, number in zip(kinds, wanted, strict=True)
            for case in _take(groups, number, round(number))
        ]
        parts[name] = [
            replace(case, tags=case.tags | {"held_out": how})
            for how, held in (("tools", by_tools[name]), ("case", others))
            for case in held
        ]
    parts = {"train": [case for groups in kinds for group in groups for case in group], **parts}
    return {name: evenly_mixed(part, lambda case: bool(case.gold.calls), rng) for name, part in parts.items()}
