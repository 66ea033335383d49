"""A channel without a relay: what it makes of a request, and of a reply's bytes."""

from tests.support import wire
from toolglass.channels import BUILT_IN
from toolglass.channels.holding import Hold, HoldPerChoice
from toolglass.channels.incoming import Incoming
from toolglass.channels.rewrite import rewrite_for


def rewritten(channel, protocol, body):
    channel = BUILT_IN[channel] if isinstance(channel, str) else channel
    return rewrite_for(channel, Incoming(protocol.path, protocol, wire.as_bytes(body), []))


class Restoring:
    """Decodes a reply, holds it as the relay does, and encodes what passes."""

    def __init__(self, rewrite, holding="text"):
        asked, protocol = rewrite.sent.parsed, rewrite.sent.protocol

        def new_hold(decoder, choice):
            return Hold(decoder, protocol.encoder(asked, choice=choice), rewrite.new_restorer(), holding)

        self.decoder = protocol.decoder()
        self.hold = HoldPerChoice(protocol, new_hold) if asked.get("n", 1) > 1 else new_hold(self.decoder, 0)

    def feed(self, packets):
        return b"".join(self.hold.feed(self.decoder.feed(packet)) for packet in packets if packet)

    def close(self):
        return self.hold.feed(self.decoder.feed(b"")) + self.hold.release()

    def stream(self, packets):
        return self.feed(packets) + self.close()

    def whole(self, body):
        events = list(map(self.decoder.read, self.decoder.parse_body(wire.as_bytes(body))))
        return self.hold.feed(events) + self.hold.release()
