"""The default rule for whether calls equal their gold: exact on values, apart from 5 and 5.0."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from toolglass_adapters.formats.gold import Gold, GoldCall
from toolglass_adapters.wire.jsonio import JsonObject


class ParsedCall(NamedTuple):
    """A call that parsed."""

    name: str
    arguments: JsonObject


CallTest: TypeAlias = Callable[[ParsedCall, GoldCall], bool]


def _choices(found: Any) -> list[Any]:
    return found if isinstance(found, list) else [found]


def _equal(value: Any, right: Any, nested_choices: bool) -> bool:
    if type(right) is str:
        return bool(value == right)
    if isinstance(right, list):
        if not isinstance(value, list) or len(value) != len(right):
            return False
        return all(_equal(*pair, nested_choices) for pair in zip(value, right, strict=True))
    if not isinstance(right, dict):
        return bool(value == right) and isinstance(value, bool) == isinstance(right, bool)
    if not isinstance(value, dict) or not value.keys() <= right.keys():
        return False
    if not nested_choices:
        return len(value) == len(right) and all(_equal(value[key], right[key], False) for key in right)
    return all(
        any(_equal(value[key], one, True) for one in _choices(choices))
        if key in value
        else "" in _choices(choices)
        for key, choices in right.items()
    )


def has_right_names(made: ParsedCall, wanted: GoldCall) -> bool:
    given = made.arguments.keys()
    return made.name == wanted.name and given <= wanted.allowed.keys() <= {*given, *wanted.optional}


def pair_off(calls: Sequence[ParsedCall], wanted: Sequence[GoldCall], fits: CallTest) -> bool:
    """Whether each gold call can have a call of its own. The first that fits may be another's."""
    if len(calls) == 1:
        return fits(calls[0], wanted[0])
    fitting = [[index for index, made in enumerate(calls) if fits(made, one)] for one in wanted]
    owners: dict[int, int] = {}

    def assign(claimant: int, tried: set[int]) -> bool:
        for index in fitting[claimant]:
            if index not in tried:
                tried.add(index)
                if index not in owners or assign(owners[index], tried):
                    owners[index] = claimant
                    return True
        return False

    return all(assign(claimant, set()) for claimant in range(len(wanted)))


def matches(calls: Sequence[ParsedCall], gold: Gold) -> bool:
    """Whether calls equal their gold. There are as many calls as gold calls."""

    def fits(made: ParsedCall, wanted: GoldCall) -> bool:
        return has_right_names(made, wanted) and all(
            key in wanted.any
            or any(_equal(value, right, gold.nested_choices) for right in wanted.allowed[key])
            for key, value in made.arguments.items()
        )

    return pair_off(calls, gold.calls, fits)
