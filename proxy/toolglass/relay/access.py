"""Who may use a port, and with which key a request goes on. Pure."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import unquote

from toolglass.channels.incoming import Incoming
from toolglass.config.sections import Wrapped, key_digest
from toolglass.config.settings import Settings
from toolglass.relay.headers import RawHeaders
from toolglass_adapters.protocols import KEY_HEADERS
from toolglass_adapters.wire.credentials import is_credential

KEY_HEADER = "x-toolglass-key"
_KEY_HEADERS = (KEY_HEADER.encode(), b"authorization", *map(str.encode, KEY_HEADERS))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def value_of(headers: RawHeaders, name: bytes) -> bytes | None:
    for key, value in headers:
        if key == name:
            return value
    return None


class Hosts:
    """Checks the `Host` header.

    A web page can point a name of its own at loopback. The `Host` header still shows that name.
    """

    def __init__(self, settings: Settings) -> None:
        self._patterns = [pattern.lower() for pattern in settings.allowed_hosts]
        self._checked = is_loopback(settings.host) or bool(self._patterns)
        self._allows = lru_cache(maxsize=64)(self._is_allowed)

    def _is_allowed(self, host: bytes) -> bool:
        whole = host.decode("latin-1").lower()
        name = (
            whole[1:].partition("]")[0]
            if whole.startswith("[")
            else whole.partition(":")[0].removesuffix(".")
        )
        return is_loopback(name) or any(
            fnmatchcase(one, pattern) for pattern in self._patterns for one in (name, whole)
        )

    def refusal(self, headers: RawHeaders) -> str | None:
        host = value_of(headers, b"host")
        if not self._checked or host is None or self._allows(host):
            return None
        return (
            f"the Host {host[:100].decode('latin-1')!r} is not this machine's own; to allow it, add it to "
            "`allowed_hosts`"
        )


def is_cross_site(headers: RawHeaders) -> bool:
    """Whether a request comes from another site's page, by its headers.

    Only browsers send these. Another port of the same host is another site here.
    """
    site, origin = value_of(headers, b"sec-fetch-site"), value_of(headers, b"origin")
    if site is not None:
        return site not in (b"same-origin", b"none")
    return origin is not None and origin.partition(b"://")[2] != value_of(headers, b"host")


def _is_among(value: bytes, keys: Iterable[bytes]) -> bool:
    given = value[7:].strip() if value[:7].lower() == b"bearer " else value
    return sum(compare_digest(given, key) for key in keys) > 0


def headers_with_a_key(
    headers: RawHeaders, keys: Collection[bytes], names: Iterable[bytes] = _KEY_HEADERS
) -> set[str]:
    """The names of those that hold one of the keys."""
    return {name.decode() for name, value in headers if name in names and _is_among(value, keys)}


def name_of_key(headers: RawHeaders, names: Mapping[bytes, str | None]) -> str | None:
    return next((name for key, name in names.items() if name and headers_with_a_key(headers, [key])), None)


def drop_foreign_keys(incoming: Incoming, wrapped: Wrapped, upstream: str) -> None:
    """Leaves a request only the credentials that may go to that upstream's address.

    Under `wrap`, a command is sent to an upstream that its keys may not have been set up for.
    """
    is_vouched_for = upstream == wrapped.keys_for

    def may_go(name: str, value: str) -> bool:
        if key_digest(value.rpartition(" ")[2]) in wrapped.foreign_keys:
            return False
        return is_vouched_for or not is_credential(name.lower(), value)

    pairs = [pair for pair in incoming.query.split("&") if may_go(*map(unquote, pair.partition("=")[::2]))]
    incoming.headers, incoming.query = [one for one in incoming.headers if may_go(*one)], "&".join(pairs)
