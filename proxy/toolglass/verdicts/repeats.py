"""What asking again has shown, where the witness could not see the generation itself."""

from collections.abc import Sequence
from typing import NamedTuple

from toolglass.util.text import count
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply

MOST_REPEATS = 4
"""On each API. Chance alone keeps two APIs apart for so long in at most one case of 256."""


class Recurrence(NamedTuple):
    repeats: Sequence[Observation]
    """Those whose raw output stands for the reply's."""
    account: str
    """It gives the counts, and goes before "the model wrote"."""


def recurrence_in(observations: Sequence[Observation], reply: Reply) -> Recurrence | None:
    """None until the repeats are enough to go by."""
    repeats, resends = ([one for one in observations if one.kind == kind] for kind in ("repeat", "resend"))
    if not all(one.applies for one in repeats):
        return None
    alike = [one for one in repeats if one.reproduces]
    # A parser's failure can cost a stack a slot each time, and says more than an empty reply does.
    is_always_so_here = len(resends) >= MOST_REPEATS and all(one.reproduces for one in resends)
    if (
        alike and is_always_so_here
    ):  # the chat API fails only at times, so this one may have a fault of its own
        return None
    if len(alike) >= (2 if reply.finish and not reply.error else 1):
        asked = (
            f"asked again on the chat API, the server gave the same reply in {len(alike)} of {len(repeats)}"
        )
        return Recurrence(alike, f"{asked} {'try' if len(repeats) == 1 else 'tries'}, and there")
    is_steady = len({one.text for one in repeats}) == 1 and is_always_so_here
    is_as_long = all(reply.completion_tokens in (None, one.tokens) for one in repeats)
    if is_steady and is_as_long and not alike and len(repeats) >= MOST_REPEATS:
        own = f"this API gave the same reply {count(len(resends), 'more time')} in {len(resends)}"
        return Recurrence(
            repeats[:1], f"{own}, and the chat API never did in {len(repeats)}, where each time"
        )
    return None
