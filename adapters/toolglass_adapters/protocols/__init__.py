"""The generation APIs that Toolglass can read. A new one is a module here and a line in `PROTOCOLS`."""

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.chat import CHAT

__all__ = ["CHAT", "PROTOCOLS", "Protocol", "protocol_for"]

PROTOCOLS = (CHAT,)


def protocol_for(method: str, path: str) -> Protocol | None:
    """The protocol of a generation request, or None for any other traffic."""
    if method == "POST":
        path = path.rstrip("/")
        for protocol in PROTOCOLS:
            if path.endswith(protocol.path_suffix):
                return protocol
    return None
