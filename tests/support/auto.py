"""A proxy on the `auto` channel, and what became of its attempts."""

from contextlib import contextmanager

from tests.support import wire
from tests.support.running import sql
from tests.support.stack import tagged
from tests.support.threaded import ThreadedProxy
from toolglass_adapters.protocols import CHAT

PING = tagged("ping", host="db1")
DELIVERED = [("ping", {"host": "db1"})]


def obeying(prompt):
    return PING if "Check that a host answers" in prompt else "I have no tools."


@contextmanager
def auto(upstream, script, **settings):
    upstream.script = script
    with ThreadedProxy(upstream.url, db="t.db", channel="auto", **settings) as proxy:
        yield proxy


def calls_in(answer, protocol=CHAT):
    return [(call.name, call.arguments) for call in protocol.read_reply(answer.content).calls]


def attempts(db="t.db"):
    rows = sql(db, "SELECT via, attempt, outcome, repaired FROM v_exchanges ORDER BY started_at")
    return [tuple(row.values()) for row in rows]


def with_chat(stack, chat):
    """A stack whose native generations are left to `chat`."""

    def script(peer, seen):
        is_native = seen.target == wire.CHAT and "tools" in seen.json() and b"_debug_render" not in seen.body
        return chat(peer, seen) if is_native else stack(peer, seen)

    return script
