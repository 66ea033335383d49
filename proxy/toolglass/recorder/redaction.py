"""Finds secrets in text and in bodies, and puts a mark in their place."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import regex

from toolglass_adapters import stacks
from toolglass_adapters.wire.jsonio import dumps, loads_exact

Extent: TypeAlias = tuple[int, int]

MARK = "[redacted]"
_NAME = r"(?i)(?:api[_\-]?key|token|passw(?:or)?d|passphrase|secret(?:[_\-]?access)?(?:[_\-]?key)?)"
_NAMED = _NAME + r"""[*"'`]{0,3} {0,8}[:=]\*{0,2} {0,8}"""
BUILT_IN = {
    "keys": (
        r"(?<![A-Za-z0-9])(?:[sr]k[-_]|gsk_|hf_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|AIza)[\w\-]{16,}",
        r"(?<![A-Z0-9])(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,30}PRIVATE KEY-----|\Z)",
    ),
    "tokens": (
        r"(?<![\w\-])eyJ[\w\-]{8,}+\.[\w\-]{8,}+\.[\w\-]*+",
        r"(?i)\b(?:bearer|authorization: basic) \K[\w.~+/\-]{16,}+=*+",
        # An argument in a raw output or a prompt, where markup stands between its name and its value.
        _NAME + r"""(?:"[^<>]{0,40})?(?:>|</arg_key>\s{0,8}<arg_value>)\s{0,8}\K[^<\s][^<\n]{7,}+""",
        _NAMED + r"""["'`]\K[^"'`\n]{8,}+""",
        _NAMED + r"""\K[^\s"'`{\[][^\s"'`]{6,}[^\s"'`,;}\]]""",
        r"://[^\s/:@]{0,100}+:\K[^\s/@]{1,200}+(?=@)",
    ),
    "emails": (r"(?<![\w.+%\-])[\w.+%\-]++@[\w\-]++(?:\.[\w\-]++)+",),
}
_TIMEOUT_S = 5
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))|%([0-9A-Fa-f]{2})")
_LETTERS = {"n": "\n", "r": "\r", "t": "\t"}
_LINE = re.compile(r"((?:data|error): ?)?([^\r\n]*)([\r\n]*)")
_USERS_OWN = ("arguments", "input", "tools", "format", "response_format", "metadata")
_SEPARATORS = ("index", "output_index", "content_index")


def _unescaped(text: str) -> tuple[str, list[int]]:
    """The text with one level of JSON's or a URL's escapes undone, and where each character came from."""
    parts, origins, done = [], list[int](), 0
    for found in _ESCAPE.finditer(text):
        code = found[1] or found[3]
        parts += [
            text[done : found.start()],
            chr(int(code, 16)) if code else _LETTERS.get(found[2], found[2]),
        ]
        origins += range(done, found.start() + 1)
        done = found.end()
    return "".join([*parts, text[done:]]), [*origins, *range(done, len(text) + 1)]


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
        self._patterns = [
            regex.compile(one) for one in (*(one for kind in kinds for one in BUILT_IN[kind]), *patterns)
        ]

    def _spans(self, text: str, escapes: int = 2) -> list[Extent]:
        spans = [
            found.span()
            for one in self._patterns
            for found in one.finditer(text, timeout=_TIMEOUT_S)
            if found[0]
        ]
        if escapes and _ESCAPE.search(text):
            plain, origins = _unescaped(text)
            # A match in the escaped text can start inside an escape, and cutting there would break it.
            inner = [(origins[start], origins[end]) for start, end in self._spans(plain, escapes - 1)]
            spans = inner + [
                one for one in spans if not any(start < one[1] and one[0] < end for start, end in inner)
            ]
        merged: list[Extent] = []
        for start, end in sorted(spans):
            merged += (
                [(merged[-1][0], max(end, merged.pop()[1]))]
                if merged and start < merged[-1][1]
                else [(start, end)]
            )
        return merged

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

    def _redact(self, documents: Sequence[Any], streamed: bool, tainted: bool) -> bool:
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
            for key in [key for key in found if self._spans(key)]:
                found[self.text(key)], changed = found.pop(key), True
        return ((changed or tainted) and _drop_spellings(list(documents), stacks.token_keys())) or changed

    def body(self, body: bytes, *, tainted: bool = False) -> bytes:
        """A body without its secrets.

        The very same bytes if they hold no secret. A stream keeps its events, and JSON stays JSON.

        `tainted` says that another body of the exchange had one, which token ids here could spell out.
        """
        text = body.decode(errors="surrogateescape")
        if (whole := _parsed(text.removeprefix("\ufeff"))) is not None:
            return dumps(whole) if self._redact([whole], False, tainted) else body
        lines = _LINE.findall(text)
        events = [_parsed(content) for _, content, _ in lines]
        changed, parts = self._redact([event for event in events if event is not None], True, tainted), []
        for is_text, found in groupby(zip(lines, events, strict=True), lambda pair: pair[1] is None):
            joined = "".join(
                start + (dumps(event).decode() if changed and not is_text else content) + end
                for (start, content, end), event in found
            )
            if is_text and '"logprob"' in joined:
                raise ValueError("broken JSON spells its text out in tokens, which cannot be joined")
            parts.append(self.text(joined) if is_text else joined)
        return "".join(parts).encode(errors="surrogateescape")
