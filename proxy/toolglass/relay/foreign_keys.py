"""Under `wrap`, a command is sent to an upstream that its keys may not have been set up for."""

from urllib.parse import unquote

from toolglass.config.sections import Wrapped, key_digest
from toolglass_adapters.wire.credentials import is_credential
from toolglass_adapters.wire.headers import Headers


def without_foreign_keys(
    wrapped: Wrapped, upstream: str, headers: Headers, query: str
) -> tuple[Headers, str]:
    """A request's headers and query, with only the credentials that may go to that upstream's address."""
    is_vouched_for = upstream == wrapped.keys_for

    def may_go(name: str, value: str) -> bool:
        if key_digest(value.rpartition(" ")[2]) in wrapped.foreign_keys:
            return False
        return is_vouched_for or not is_credential(name.lower(), value)

    pairs = [pair for pair in query.split("&") if may_go(*map(unquote, pair.partition("=")[::2]))]
    return [(name, value) for name, value in headers if may_go(name, value)], "&".join(pairs)
