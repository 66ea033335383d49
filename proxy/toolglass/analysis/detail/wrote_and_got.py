"""Sets what the model wrote beside what the harness got, with the difference marked."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import NamedTuple, TypeAlias

from toolglass.util.jsonout import as_json
from toolglass.util.text import clip
from toolglass.verdicts.differences import LOST
from toolglass.verdicts.facts import Facts
from toolglass_adapters.model.turn import Call

Pieces: TypeAlias = list[tuple[str, bool]]
"""Text, each piece with whether the other side lacks it."""
_WORD = re.compile(rf"[\w{LOST}]+|\\.|\s+|.", re.S)
_MOST_WORDS = 2000  # comparing them is quadratic
_LONGEST, _LEAD = 20_000, 200


class WroteAndGot(NamedTuple):
    wrote: Pieces | None
    """None if that is not known."""
    got: Pieces
    raw: str | None
    """The model's own text, with its markers and reasoning."""

    @property
    def differs(self) -> bool:
        return any(is_marked for _, is_marked in (*(self.wrote or ()), *self.got))


def _laid_out(text: str, calls: Iterable[Call]) -> str:
    lines = [f"text: {text.strip()}"] if text.strip() else []
    for call in calls:
        lines.append(f"call: {call.name}")
        if call.arguments is None:
            lines.append(f"  {call.raw}")
        lines += [
            f"  {key} = {as_json(value, None)}" for key, value in sorted((call.arguments or {}).items())
        ]
    return "\n".join(lines) or "(nothing)"


def _got(facts: Facts) -> str:
    exchange, reply = facts.exchange, facts.delivered
    if exchange.withheld:
        return "(nothing of this attempt: Toolglass asked again)"
    if facts.error and not (reply.content or reply.calls):
        return f"error: {facts.error}"
    return _laid_out(reply.content, reply.calls)


def _marked(left: str, right: str) -> tuple[Pieces, Pieces]:
    old, new = _WORD.findall(left), _WORD.findall(right)
    matcher = SequenceMatcher(None, old, new, autojunk=len(old) + len(new) > _MOST_WORDS)
    if matcher.ratio() < 0.3:  # what they share is only chance
        return [(left, True)], [(right, True)]
    sides: tuple[Pieces, Pieces] = [], []
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        parts = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        for side, part in zip(sides, parts, strict=True):
            side.append((part, bool(part) and kind != "equal" and LOST not in parts[0]))
    return sides


def _clipped(left: str, right: str) -> tuple[str, str]:
    """Long texts are shown from just before where they first differ."""
    shared = sum(1 for _ in takewhile(bool, map(eq, left, right)))
    is_out_of_sight = left != right and shared > _LONGEST - _LEAD
    start, dots = (shared - _LEAD, "…") if is_out_of_sight else (0, "")
    return dots + clip(left[start:], _LONGEST), dots + clip(right[start:], _LONGEST)


def _visible(text: str) -> str:
    return clip(text, _LONGEST).translate({ord(" "): "·", ord("\t"): "→", ord("\r"): "␍", ord("\n"): "↵\n"})


def quoted_and_shown(facts: Facts) -> tuple[Pieces, Pieces] | None:
    """What a missed edit quotes, and the nearest text that the model was shown, with white space visible."""
    if (missed := facts.missed_edit) is None:
        return None
    if missed.nearest is None:
        return [(_visible(missed.quote), False)], [("(nothing like it)", False)]
    return _marked(_visible(missed.quote), _visible(missed.nearest))


def wrote_and_got(facts: Facts) -> WroteAndGot:
    said, got = facts.said, clip(_got(facts), _LONGEST)
    if said is None or said.source == "sample":
        return WroteAndGot(None, [(got, False)], None)
    if said.differences is None:  # Toolglass cannot read its calls
        return WroteAndGot([(clip(said.text, _LONGEST), False)], [(got, False)], said.text)
    calls = [one.call for one in said.calls if one.arguments is not None]
    return WroteAndGot(*_marked(*_clipped(_laid_out(said.prose, calls), _got(facts))), said.text)
