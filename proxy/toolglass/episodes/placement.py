"""Places an exchange in its episode.

A placement depends only on exchanges that started earlier. Placing them in starting order therefore gives
one result, however the records arrived: a late one only has to have its `dependents` placed again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from toolglass.episodes.keys import Keys, contains

RETRY_WINDOW_US = 120 * 10**6
"""How soon after a failure ends a repeat of it is a retry."""
_RECENT_US = 3600 * 10**6
NEAREST = 64
"""How many earlier exchanges are considered under one key, which bounds the cost of a placement."""


class Placement(NamedTuple):
    episode_id: str
    turn: int = 1
    attempt: int = 1
    parent_id: str | None = None
    """The turn before, or for a retry the attempt before."""
    linked_by: str = "first"
    ambiguous: bool = False


@dataclass(slots=True)
class Node:
    id: str
    at_us: int
    keys: Keys
    placement: Placement

    @property
    def order(self) -> tuple[int, str]:
        return self.at_us, self.id


Earlier: TypeAlias = Callable[[int, Node], Sequence[Node]]
"""The `NEAREST` latest nodes that are filed under a key and started before the given one, oldest first."""


def _session_to_resume(keys: Keys) -> int:
    """Where to look for the parent of a history that may have been compacted."""
    return keys.session or keys.harness if keys.resumes else keys.session if keys.prefix else 0


def filed_under(keys: Keys) -> set[int]:
    """The index entries of an exchange. A negative key marks one that looks for the positive one."""
    retry = keys.request if keys.retryable else 0
    if keys.thread:
        return {keys.thread, retry} - {0}
    wanted = (keys.prefix, keys.echo_call, keys.previous, keys.without_last, _session_to_resume(keys))
    return {
        keys.history,
        keys.call,
        keys.response,
        keys.session,
        keys.harness,
        retry,
        *(-key for key in wanted),
    } - {0}


def dependents(keys: Keys) -> set[tuple[int, int]]:
    """Where to find the later exchanges whose placement this one can change.

    Each pair has the key that they are filed under, and the key under which they see this one. They no
    longer see it once `NEAREST` others have been filed there.
    """
    if keys.thread:
        return {(keys.thread, keys.thread)}
    offered = (keys.history, keys.call, keys.response, keys.session, keys.harness)
    among_its_like = (-keys.prefix, keys.history)
    return {*((-key, key) for key in offered), *((key, key) for key in among_its_like)} - {(0, 0)}


def _retried(node: Node, earlier: Earlier) -> Node | None:
    """The failed attempt that this one repeats."""
    keys = node.keys
    if not (keys.timed or keys.retry_count or keys.thread):
        return None
    failures = earlier(keys.request, node)
    if not failures:
        return None
    repeats = earlier(keys.thread or keys.history, node)
    taken = {other.placement.parent_id for other in repeats if other.placement.attempt > 1}
    if keys.retry_count:  # an SDK retries within seconds, and counts its attempts
        failures = sorted(
            failures, key=lambda other: (other.keys.retry_count != keys.retry_count - 1, -other.at_us)
        )
    for failure in failures:
        waited = node.at_us - failure.at_us - failure.keys.duration_us
        # A little slack, since the harness can retry a hang-up before the relay has noticed it.
        # Within a labelled episode it is a retry however late it comes, as when a run is resumed.
        close = (
            waited >= -50_000
            and (keys.thread or waited <= RETRY_WINDOW_US)
            and failure.order >= repeats[0].order
        )
        if close and failure.id not in taken and (keys.retry_count or failure.keys.retryable == "always"):
            return failure
    return None


def _candidates(node: Node, earlier: Earlier) -> Iterator[tuple[str, list[Node]]]:
    """Possible parents by each rule, the most trusted rule first."""
    keys = node.keys
    if keys.previous:
        yield "response_id", list(earlier(keys.previous, node)[-1:])
    if keys.without_last:  # some harnesses drop a reply that they cannot use, and say so in a new message
        yield (
            "history",
            [one for one in earlier(keys.without_last, node) if one.keys.tools == keys.tools][-1:],
        )
    if keys.prefix:
        yield from _by_the_echo(node, earlier)
    if session := _session_to_resume(keys):  # side requests, such as for a title, offer other tools
        yield "session", [other for other in earlier(session, node) if other.keys.tools == keys.tools][-1:]


def _by_the_echo(node: Node, earlier: Earlier) -> Iterator[tuple[str, list[Node]]]:
    keys = node.keys
    issuers = earlier(keys.echo_call, node) if keys.echo_call else []
    # Ids recur across episodes, so the rest of the history has to agree.
    yield "call_id", [other for other in issuers if other.keys.history == keys.prefix]
    family = earlier(keys.prefix, node)
    yield "history", [other for other in family if other.keys.reply == keys.echo]
    yield "history", [other for other in family if contains(keys.echo_sketch, other.keys.reply_sketch)]
    # The harness edited its history. An id that was issued once, with the same reply, still bridges that.
    if len(issuers) == 1 and issuers[0].keys.reply == keys.echo:
        yield "call_id", list(issuers)


def _break_tie(node: Node, tied: list[Node], earlier: Earlier) -> Node:
    """Chooses among equally good parents. Each reply gets one child, oldest first."""
    taken = {sibling.placement.parent_id for sibling in earlier(-node.keys.prefix, node)}
    return min(
        tied,
        key=lambda other: (
            other.keys.setup != node.keys.setup,
            node.at_us - other.at_us > _RECENT_US,
            other.id in taken,
        ),
    )


def place(node: Node, earlier: Earlier) -> Placement:
    keys = node.keys
    if failure := _retried(node, earlier):
        before = failure.placement
        rule = "label" if keys.thread else "retry"
        return Placement(before.episode_id, before.turn, before.attempt + 1, failure.id, rule)
    if keys.thread:
        last = max(earlier(keys.thread, node), key=lambda o: (o.placement.turn, o.order), default=None)
        turn, parent_id = (last.placement.turn + 1, last.id) if last else (1, None)
        return Placement(labelled_episode_id(keys), turn, 1, parent_id, "label")
    for rule, found in _candidates(node, earlier):
        if found:
            parent = found[0] if len(found) == 1 else _break_tie(node, found, earlier)
            before = parent.placement
            return Placement(
                before.episode_id, before.turn + 1, 1, parent.id, rule, len(found) > 1 or rule == "session"
            )
    return Placement(
        node.id, linked_by="mid_conversation" if keys.prefix or keys.previous or keys.resumes else "first"
    )


def labelled_episode_id(keys: Keys) -> str:
    return f"{keys.thread:016x}"
