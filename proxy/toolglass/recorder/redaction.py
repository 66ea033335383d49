"""Puts a mark in place of the secrets in a text or a body."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

from toolglass.recorder.secret_rules import SecretFinder
from toolglass_adapters import stacks
from toolglass_adapters.wire.jsonio import dumps, loads

MARK = "[redacted]"
_MOST_REMEMBERED, _MOST_BYTES_HELD = 100_000, 2**24
_LINE = re.compile(r"((?:data|error): ?)?([^\r\n]*)([\r\n]*)")
_USERS_OWN = ("arguments", "input", "tools", "format", "response_format", "metadata")
_STAND_IN = b'{"":null}'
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
        return value if isinstance(value := loads(text), dict | list) else None
    except ValueError:
        return None


class Redactor:
    """Replaces secrets with a mark.

    Raises if it cannot be sure of a text: TimeoutError if a pattern takes too long.
    """

    def __init__(self, kinds: Sequence[str], patterns: Sequence[str]) -> None:
        finder = SecretFinder(kinds, patterns)
        self._spans, self._may_name_one = finder.spans, lru_cache(4096)(finder.may_name_one)
        self._is_secret_key = lru_cache(4096)(lambda key: bool(self._spans(key)))
        self._items: dict[int, bytes | None] = {}
        """What `_item` has found, by hash. It is empty for one that has no secret."""
        self._bytes_held = 0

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
        if not self._may_name_one(key):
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

    def _item(self, inside: bytes) -> bytes | None:
        """An object without its secrets, both without their braces. None if it cannot be done alone."""
        if (key := hash(inside)) not in self._items:
            if len(self._items) > _MOST_REMEMBERED or self._bytes_held > _MOST_BYTES_HELD:
                self._items, self._bytes_held = {}, 0
            item = _parsed('{"' + inside.decode(errors="surrogateescape") + "}")
            if item is None or _drop_spellings(item, stacks.token_keys()):
                self._items[key] = None
            else:
                self._items[key] = redacted = (
                    dumps(item)[2:-1] if self._redact([item], streamed=False) else b""
                )
                self._bytes_held += len(redacted)
        return inside if (known := self._items[key]) == b"" else known

    def _by_its_items(self, body: bytes, tainted: bool) -> bytes | None:
        """Agents send each message and tool again on every turn, so each is searched once, by itself.

        What is left around them is then searched with a stand-in for each run of them. None if that fails.
        """
        between = b'}, {"' if b'}, {"' in body else b'},{"'
        first, *items = body.split(between)
        if len(items) < 2 or not body.startswith(b"{") or b'"logprob"' in body:  # tokens are read together
            return None
        done, runs, around = list(map(self._item, items[:-1])), [], [first]
        for is_left, pairs in groupby(zip(items, done, strict=False), lambda pair: pair[1] is None):
            if is_left:
                around += [item for item, _ in pairs]
            else:
                runs.append(b'{"%s}' % between.join([item or b"" for _, item in pairs]))
                around.append(_STAND_IN[2:-1])
        if (rest := _parsed(between.join([*around, items[-1]]).decode(errors="surrogateescape"))) is None:
            return None
        changed = any(new not in (None, old) for old, new in zip(items, done, strict=False))
        changed = _without_spellings([rest], self._redact([rest], streamed=False) or changed, tainted)
        start, *after = dumps(rest).split(_STAND_IN)
        if len(after) != len(runs):
            return None
        return b"".join([start, *chain(*zip(runs, after, strict=True))]) if changed else body

    def body(self, body: bytes, *, tainted: bool = False) -> bytes:
        """A body without its secrets.

        The very same bytes if they hold no secret. A stream keeps its events, and JSON stays JSON.

        `tainted` says that another body of the exchange had one, which token ids here could spell out.
        """
        if (found := self._by_its_items(body, tainted)) is not None:
            return found
        text = body.decode(errors="surrogateescape")
        if (whole := _parsed(text.removeprefix("\ufeff"))) is not None:
            changed = _without_spellings([whole], self._redact([whole], streamed=False), tainted)
            return dumps(whole) if changed else body
        lines = _LINE.findall(text)
        events = [_parsed(content) for _, content, _ in lines]
        documents = [event for event in events if event is not None]
        changed, parts = _without_spellings(documents, self._redact(documents, streamed=True), tainted), []
        for is_text, group in groupby(zip(lines, events, strict=True), lambda pair: pair[1] is None):
            joined = "".join(
                start + (dumps(event).decode() if changed and not is_text else content) + end
                for (start, content, end), event in group
            )
            if is_text and '"logprob"' in joined:
                raise ValueError("broken JSON spells its text out in tokens, which cannot be joined")
            parts.append(self.text(joined) if is_text else joined)
        return "".join(parts).encode(errors="surrogateescape")
