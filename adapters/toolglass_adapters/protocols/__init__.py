"""The generation APIs that Toolglass can read. A new one is a module here and a line in `PROTOCOLS`."""

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.chat import CHAT
from toolglass_adapters.protocols.messages import MESSAGES
from toolglass_adapters.protocols.ollama import OLLAMA
from toolglass_adapters.protocols.responses import RESPONSES

__all__ = [
    "CHAT",
    "FILTER_REASONS",
    "KEY_HEADERS",
    "MESSAGES",
    "OLLAMA",
    "PROTOCOLS",
    "RESPONSES",
    "Protocol",
    "error_shape_for",
    "protocol_for",
]

PROTOCOLS = (CHAT, RESPONSES, MESSAGES, OLLAMA)
KEY_HEADERS = tuple(protocol.key_header for protocol in PROTOCOLS if protocol.key_header)
FILTER_REASONS = frozenset(reason for protocol in PROTOCOLS for reason in protocol.filter_reasons)


def protocol_for(method: str, path: str) -> Protocol | None:
    """The protocol of a generation request, or None for any other traffic."""
    if method == "POST":
        path = path.rstrip("/")
        for protocol in PROTOCOLS:
            if path.endswith(protocol.path_suffix):
                return protocol
    return None


def error_shape_for(path: str) -> Protocol:
    """Whose clients are likely to be asking, for a path that is no generation endpoint."""
    return OLLAMA if path.startswith("/api/") else MESSAGES if MESSAGES.path_suffix in path else CHAT
