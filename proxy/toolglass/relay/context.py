"""What all the requests of one relay share."""

from toolglass.config.settings import Settings
from toolglass.relay.access import Hosts
from toolglass.relay.routing import Channels, Router
from toolglass.relay.upstreams import Upstreams
from toolglass.relay.witness import Witness, WitnessWaits
from toolglass.spool.lessons import LessonFiles
from toolglass.spool.writer import Spool


class RelayContext:
    """It must be made in a running loop."""

    def __init__(self, settings: Settings, router: Router, spool: Spool, waits: WitnessWaits) -> None:
        self.settings, self.router, self.channels, self.hosts = (
            settings,
            router,
            Channels(settings),
            Hosts(settings),
        )
        self.max_body = int(settings.max_body_mb * 2**20)
        self.client_keys = {key.encode(): name for key, name in settings.key_names.items()}
        self.upstreams = Upstreams(settings, router.routes.values())
        self.witness, self.lessons = (
            Witness(settings, spool, self.upstreams, waits),
            LessonFiles(spool.directory),
        )
