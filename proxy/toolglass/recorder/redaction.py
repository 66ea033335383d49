"""Puts a mark in place of the secrets in a text or a body."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

from toolglass.recorder.secret_rules import SecretFinder
from toolglass_adapters import stacks
from toolglass_adapters.wire.jsonio import as_object, as_objects, dumps, loads_exact

MARK = "[redacted]"
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 50_000, 2**16
_LINE = re.compile(r"((?:data|error): ?)?([^\r\n]*)([\r\n]*)")
_USERS_OWN = ("arguments", "input", "tools", "format", "response_format", "metadata")
_RESENT = ("messages", "input", "tools", "system")
_SEPARATORS = ("index", "output_index", "content_index")


@dataclass(slots=True)
class _Leaf:
    holder: Any
    key: Any

    @property
    def text(self) -> str:
        return str(self.holder[self.key])


def _leaves(holder: Any, place: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], _Leaf]]:
    """Each text and integer, with a place that is the same for the pieces of one text in every event."""
    if isinstance(holder, dict):
        place = (*place, *(repr(holder[key]) for key in _SEPARATORS if key in holder))
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        here = (*place, key) if isinstance(holder, dict) else place
        if isinstance(value, dict | list):
            yield from _leaves(value, here)
        elif type(value) in (str, int):
            yield here, _Leaf(holder, key)


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for inner in (
        list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from _objects(inner)


def _drop_spellings(value: Any, keys: Collection[str]) -> bool:
    """Empties the keys that spell text out in tokens, and says whether there were any.

    What the user or the model named so is not one.
    """
    if isinstance(value, list):
        return sum(_drop_spellings(item, keys) for item in value) > 0
    if not isinstance(value, dict):
        return False
    spelled = {key: None for key in keys if value.get(key) and isinstance(value[key], list | dict)}
    value.update(spelled)
    inner = [part for key, part in value.items() if key not in _USERS_OWN]
    return _drop_spellings(inner, keys) or bool(spelled)


def _without_spellings(documents: list[Any], changed: bool, tainted: bool) -> bool:
    """Says whether the documents have changed at all."""
    return ((changed or tainted) and _drop_spellings(documents, stacks.token_keys())) or changed


def _parsed(text: str) -> Any:
    try:
        return value if isinstance(value := loads_exact(text), dict | list) else None
    except ValueError:
        return None


class Redactor:
    """Replaces secrets with a mark.

    Raises if it cannot be sure of a text: TimeoutError if a pattern takes too long.
    """

    def __init__(self, kinds: Sequence[str], patterns: Sequence[str]) -> None:
        self._spans = SecretFinder(kinds, patterns).spans
        self._is_secret_key = lru_cache(4096)(lambda key: bool(self._spans(key)))
        self._clean: set[int] = set()
        """The hashes of the messages and tools that have no secret. Agents send each again on every turn."""
        self._redacted: dict[int, bytes] = {}

    def _pieces(self, pieces: Sequence[str]) -> list[str] | None:
        """The redacted pieces of one text, or None if it has no secret. The mark goes where one starts."""
        if not (spans := self._spans(whole := "".join(pieces))):
            return None
        redacted, start, waiting = [], 0, spans[::-1]
        for piece in pieces:
            end, kept = start + len(piece), ""
            while waiting and waiting[-1][0] < end:
                first, last = waiting[-1]
                if first >= start:
                    kept += whole[start:first] + MARK
                start = min(last, end)
                if last > end:
                    break
                waiting.pop()
            redacted.append(kept + whole[start:end])
            start = end
        return redacted

    def text(self, text: str) -> str:
        return (self._pieces([text]) or [text])[0]

    def _by_its_name(self, leaves: Sequence[_Leaf]) -> list[str] | None:
        """Redacts a value whose key names a secret.

        As in `"password": "…"`. A `token` of the wire is a piece of text, and no credential.
        """
        if len(leaves) > 1 or not isinstance(key := leaves[0].key, str) or "logprob" in leaves[0].holder:
            return None
        named = f'"{key}":"'
        return (
            [MARK]
            if any(end > len(named) for _, end in self._spans(f'{named}{leaves[0].text[:200]}"'))
            else None
        )

    def _redact(self, documents: Sequence[Any], *, streamed: bool) -> bool:
        texts: dict[object, list[_Leaf]] = defaultdict(list)
        for number, (place, leaf) in enumerate(
            found for document in documents for found in _leaves(document, ())
        ):
            is_piece = (streamed or place[-1:] == ("token",)) and type(leaf.holder[leaf.key]) is str
            texts[place if is_piece else number].append(leaf)
        changed = False
        # Each piece is also looked at alone, since its neighbours could hide where a secret starts.
        for leaves in [
            *texts.values(),
            *([leaf] for found in texts.values() if len(found) > 1 for leaf in found),
        ]:
            pieces = self._pieces([leaf.text for leaf in leaves]) or self._by_its_name(leaves)
            for leaf, piece in zip(leaves, pieces or (), strict=False):
                leaf.holder[leaf.key], changed = piece, True
        for found in _objects(list(documents)):
            for key in [key for key in found if self._is_secret_key(key)]:
                found[self.text(key)], changed = found.pop(key), True
        return changed

    def _redact_item(self, items: list[Any], place: int) -> bool:
        key = hash(dumps(items[place]))
        if key in self._clean:
            return False
        if key in self._redacted:
            items[place] = loads_exact(self._redacted[key].decode())
            return True
        if len(self._clean) > _MOST_REMEMBERED or len(self._redacted) > _MOST_REMEMBERED // 100:
            self._clean, self._redacted = set(), {}
        if not (changed := self._redact([items[place]], streamed=False)):
            self._clean.add(key)
        elif len(text := dumps(items[place])) < _LONGEST_REMEMBERED:
            self._redacted[key] = text
        return changed

    def _redact_whole(self, whole: Any, tainted: bool) -> bool:
        """A request's messages and tools are done one by one, so that each is searched only once."""
        given = as_object(whole)
        resent = {
            key: given[key] for key in _RESENT if given.get(key) and as_objects(given[key]) == given[key]
        }
        changes = [
            self._redact_item(items, place) for items in resent.values() for place in range(len(items))
        ]
        given.update(dict.fromkeys(resent))
        changed = self._redact([whole], streamed=False) | any(changes)
        given.update(resent)
        return _without_spellings([whole], changed, tainted)

    def body(self, body: bytes, *, tainted: bool = False) -> bytes:
        """A body without its secrets.

        The very same bytes if they hold no secret. A stream keeps its events, and JSON stays JSON.

        `tainted` says that another body of the exchange had one, which token ids here could spell out.
        """
        text = body.decode(errors="surrogateescape")
        if (whole := _parsed(text.removeprefix("\ufeff"))) is not None:
            return dumps(whole) if self._redact_whole(whole, tainted) else body
        lines = _LINE.findall(text)
        events = [_parsed(content) for _, content, _ in lines]
        documents = [event for event in events if event is not None]
        changed, parts = _without_spellings(documents, self._redact(documents, streamed=True), tainted), []
        for is_text, found in groupby(zip(lines, events, strict=True), lambda pair: pair[1] is None):
            joined = "".join(
                start + (dumps(event).decode() if changed and not is_text else content) + end
                for (start, content, end), event in found
            )
            if is_text and '"logprob"' in joined:
                raise ValueError("broken JSON spells its text out in tokens, which cannot be joined")
            parts.append(self.text(joined) if is_text else joined)
        return "".join(parts).encode(errors="surrogateescape")
