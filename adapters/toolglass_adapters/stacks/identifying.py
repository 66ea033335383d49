"""Which stack a server is, from its answers. Many servers have a `/version`, so it takes two signs."""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias

from toolglass_adapters.stacks import STACKS
from toolglass_adapters.wire.jsonio import JsonObject, as_text


class Identity(NamedTuple):
    name: str
    version: str
    is_sure: bool
    """False if only its version endpoint speaks for it. A reply that the stack signs then settles it."""


Inquiry: TypeAlias = Generator[str, JsonObject, Identity | None]
"""Yields each path to GET, and is sent the answer, which is empty unless it is JSON with status 200."""


def identify(known: str | None = None) -> Inquiry:
    """`known` is a stack that has given a sign already. It may be running inside another."""
    likeliest = None
    own = [one for one in STACKS if known in (None, one.name)]
    for stack in own + [one for one in STACKS if known and one.runs == known]:
        for endpoint in stack.version_endpoints:
            answer = yield endpoint.path
            if not (version := as_text(answer.get(endpoint.key))):
                continue
            sign = None if known == stack.name else stack.second_sign
            if sign is None or sign.holds(answer if sign.path == endpoint.path else (yield sign.path)):
                return Identity(stack.name, version, is_sure=True)
            likeliest = likeliest or Identity(stack.name, version, is_sure=False)
            break
    return likeliest
