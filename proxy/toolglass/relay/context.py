"""What all the requests of one relay share."""

from dataclasses import dataclass

from toolglass.config.sections import Guard, Wrapped
from toolglass.relay.access import Hosts
from toolglass.relay.routing import Channels, Router
from toolglass.relay.upstreams import Upstreams
from toolglass.relay.witness import Witness
from toolglass.spool.lessons import LessonFiles


@dataclass(frozen=True, slots=True)
class RelayContext:
    upstreams: Upstreams
    router: Router
    channels: Channels
    max_body: int
    hosts: Hosts
    client_keys: dict[bytes, str | None]
    """Each with its name."""
    guard: Guard
    witness: Witness
    lessons: LessonFiles
    replay_timeout: float
    wrapped: Wrapped | None
