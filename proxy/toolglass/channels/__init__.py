"""Ways of offering tools to a stack: what a request becomes, and how its reply is restored. Pure."""

from toolglass.channels.definition import BUILT_IN, Channel, Trait

__all__ = ["BUILT_IN", "Channel", "Trait"]
