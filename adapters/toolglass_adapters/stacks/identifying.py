"""Which stack a server is, from its answers. Many servers have a `/version`, so it takes two signs."""

from collections.abc import Generator, Iterable
from typing import NamedTuple, TypeAlias

from toolglass_adapters.stacks.base import Stack
from toolglass_adapters.wire.jsonio import JsonObject, as_text


class Identity(NamedTuple):
    name: str
    version: str
    is_sure: bool
    """False if only its version endpoint speaks for it. A reply that the stack signs then settles it."""


Inquiry: TypeAlias = Generator[str, JsonObject, Identity | None]
"""Yields each path to GET, and is sent the answer, which is empty unless it is JSON with status 200."""


def identify(among: Iterable[Stack]) -> Inquiry:
    likeliest = None
    for stack in among:
        for endpoint in stack.version_endpoints:
            answer = yield endpoint.path
            if not (version := as_text(answer.get(endpoint.key))):
                continue
            sign = stack.second_sign
            if sign is None or sign.holds(answer if sign.path == endpoint.path else (yield sign.path)):
                return Identity(stack.name, version, is_sure=True)
            likeliest = likeliest or Identity(stack.name, version, is_sure=False)
            break
    return likeliest
