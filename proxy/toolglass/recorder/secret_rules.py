"""Where the secrets are in a text. Pure.

The built-in patterns are slow to search for, so each is tried only where a quick search finds its hint.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import regex

Extent: TypeAlias = tuple[int, int]


class Rule(NamedTuple):
    hints: tuple[str, ...]
    """In lower case. The pattern is matched where one starts."""
    pattern: str
    """Its group `secret`, which may start before the hint."""


_PREFIXES = ("sk-", "sk_", "rk-", "rk_", "gsk_", "hf_", "github_pat_", "glpat-", "xox", "npm_", "xai-")
_NAME_HINTS = ("key", "token", "pass", "pwd", "secret", "credential")
_KEY_OWNERS = (
    "api|access|private|secret|auth|account|subscription|licen[cs]e|master|signing|encryption|client"
)
_NAME = (
    rf"(?:(?i:(?<=(?:{_KEY_OWNERS})[_\-. ]?)key|token|passw(?:or)?d|passphrase|secret|credentials?)"
    r"|(?<=[A-Z0-9]_)(?:KEY|PASS|PWD)|(?<=[a-z0-9][_.])(?:pass|pwd))(?:_?\d{1,2})?"
)
_CLOSERS = r"""[*"'`\])]{0,4}[ \t]{0,64}"""
_TYPE = r"(?:(?::[ \t]{0,8}|(?<= ))[A-Za-z&][\w\[\]<>|.,?&' ]{0,40}?[ \t]{0,8}(?==))?"
_IS = r"(?::=|=>|[:=])\*{0,2}[ \t]{0,64}"
_OPENER = r"""(?:[\w.]{1,40}\((?:default ?= ?)?)?[bfru]?(?:["']{3}|["'`])"""
_QUOTED = rf"""{_TYPE}{_IS}{_OPENER}(?P<secret>[^"'`\n]{{8,}}+)"""
_A_TYPE_ALONE = r": ?[A-Za-z_][\w.]*+(?:\[[^=\n]{1,40}\])?(?: \| \w+)* = "
_BARE = rf"""(?!{_A_TYPE_ALONE}){_IS}(?P<secret>[^\s"'`{{\[][^\s"'`]{{6,}}[^\s"'`,;}}\]])"""
# An argument in a raw output or a prompt, where markup stands between its name and its value.
_IN_MARKUP = r"""(?:"[^<>]{0,40})?(?:>|</arg_key>\s{0,8}<arg_value>)\s{0,8}(?P<secret>[^<\s][^<\n]{7,}+)"""
# Any other kind of key, if its value looks random.
_OTHER_KEY = (
    rf"(?i:key){_CLOSERS}{_TYPE}{_IS}(?:{_OPENER})?"
    r"(?=[A-Za-z]{0,30}\d+[A-Za-z]+\d)(?P<secret>[A-Za-z0-9+/]{20,}+=*+)"
)
BUILT_IN = {
    "keys": (
        Rule(
            (*_PREFIXES, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "aiza"),
            r"(?<![A-Za-z0-9])(?P<secret>(?:[sr]k[-_]|gsk_|hf_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|AIza)"
            r"[\w\-]{16,}|(?:npm_|xai-)[A-Za-z0-9]{32,})",
        ),
        Rule(("akia", "asia"), r"(?<![A-Z0-9])(?P<secret>(?:AKIA|ASIA)[A-Z0-9]{16})"),
        Rule(
            ("--begin ",),
            r"(?<=(?P<secret>---))--BEGIN [A-Z ]{0,30}PRIVATE KEY-----[\s\S]*?"
            r"(?P<secret>-----END [A-Z ]{0,30}PRIVATE KEY-----|\Z)",
        ),
    ),
    "tokens": (
        Rule(("eyj",), r"(?<![\w\-])(?P<secret>eyJ[\w\-]{8,}+\.[\w\-]{8,}+\.[\w\-]*+)"),
        Rule(
            ("bearer ", "basic "),
            r"(?i)(?:\bbearer|(?<=authorization: )basic) (?P<secret>[\w.~+/\-]{16,}+=*+)",
        ),
        Rule(_NAME_HINTS, rf"{_NAME}(?:{_IN_MARKUP}|{_CLOSERS}(?:{_QUOTED}|{_BARE}))|{_OTHER_KEY}"),
        Rule(("://",), r"://[^\s/:@]{0,100}+:(?P<secret>[^\s/@]{1,200}+)(?=@)"),
    ),
    "emails": (Rule(("@",), r"(?<=(?P<secret>[\w.+%\-]++))(?P<secret>@[\w\-]++(?:\.[\w\-]++)+)"),),
}
_TIMEOUT_S = 5
_SHORT = 200
_COLOUR = r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\\e)(?:\[[0-9;]{0,24}[mK]|\(B)"
_ESCAPE = re.compile(rf"{_COLOUR}|\\(?:u([0-9a-fA-F]{{4}})|(.))|%([0-9A-Fa-f]{{2}})")
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", None: ""}


def _may_be_escaped(text: str) -> bool:
    return "\\" in text or "%" in text or "\x1b" in text


def _meant(escape: re.Match[str]) -> str:
    code = escape[1] or escape[3]
    return chr(int(code, 16)) if code else _LETTERS.get(escape[2], escape[2])


def _origins(text: str) -> list[int]:
    """Where each character comes from, once the escapes are undone."""
    origins, done = list[int](), 0
    for escape in _ESCAPE.finditer(text):
        origins += range(done, escape.start() + len(_meant(escape)))
        done = escape.end()
    return [*origins, *range(done, len(text) + 1)]


def _merged(spans: list[Extent]) -> list[Extent]:
    merged: list[Extent] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


class SecretFinder:
    """Raises TimeoutError if one of the user's patterns takes too long."""

    def __init__(self, kinds: Sequence[str], patterns: Sequence[str]) -> None:
        self._own = [regex.compile(one) for one in patterns]
        self._by_hint: dict[bytes, list[regex.Pattern[str]]] = {}
        for rule in (rule for kind in kinds for rule in BUILT_IN[kind]):
            for hint in rule.hints:
                self._by_hint.setdefault(hint.encode(), []).append(regex.compile(rule.pattern))
        self._any_hint = re.compile(b"|".join(map(re.escape, self._by_hint)) or b"(?!)")

    def _hinted(self, text: str) -> Iterator[Extent]:
        lowered = text.encode("ascii", "replace").lower()  # one byte for each character
        if len(text) <= _SHORT and not self._any_hint.search(lowered):
            return
        for hint, patterns in self._by_hint.items():
            for pattern in patterns if hint in lowered else ():
                at = lowered.find(hint)
                while at >= 0:
                    if found := pattern.match(text, at):
                        yield min(found.starts("secret")), max(found.ends("secret"))
                    at = lowered.find(hint, found.end() if found else at + 1)

    def _may_hide_one(self, text: str, escapes: int) -> bool:
        """Whether undoing escapes could show a secret. Most lines have none, and are not searched again."""
        if not _may_be_escaped(text):
            return False
        if self._own or "\n" not in text:
            return True
        lines = "\n".join(filter(_may_be_escaped, text.split("\n")))
        return bool(self.spans(_ESCAPE.sub(_meant, lines), escapes - 1)) or "\x1b" in lines

    def may_name_one(self, key: str) -> bool:
        return bool(self._own or self._any_hint.search(key.lower().encode(errors="replace")))

    def spans(self, text: str, escapes: int = 2) -> list[Extent]:
        """Also inside JSON's and URLs' escapes, and between a terminal's colour codes."""
        spans = list(self._hinted(text))
        for pattern in self._own:
            spans += [found.span() for found in pattern.finditer(text, timeout=_TIMEOUT_S) if found[0]]
        if escapes and self._may_hide_one(text, escapes) and (plain := _ESCAPE.sub(_meant, text)) != text:
            origins = _origins(text) if (found_inside := self.spans(plain, escapes - 1)) else []
            # A match in the escaped text can start inside an escape, and cutting there would break it.
            inner = [(origins[start], origins[end]) for start, end in found_inside]
            spans = inner + [
                one for one in spans if not any(start < one[1] and one[0] < end for start, end in inner)
            ]
        return _merged(spans) if spans else spans
