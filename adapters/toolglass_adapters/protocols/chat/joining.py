"""Joins the events of a recorded stream that differ only in their piece of text, so that few need parsing."""

import re

_PIECE = (
    rb"(?![\x80-\xbf])"  # half a character is not mended by joining, in UTF-8 or as a surrogate
    rb'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u(?![dD])[0-9a-fA-F]{4})*'
)
_NO_NEWS = rb'(?:(?:"\w+":(?:null|"")|"role":"assistant"|"type":"function"|"index":\d+),)*'
_TEXT = _NO_NEWS + rb'"(?:content|reasoning|reasoning_content)":"'
_ARGUMENTS = rb'%b"tool_calls":\[\{%b"function":\{%b"arguments":"' % (_NO_NEWS, _NO_NEWS, _NO_NEWS)
_CLOSE = rb'(?:,"\w+":null)*\}'
# With no further object in it, an event has no second choice, log probabilities or usage to lose.
_NO_OBJECT = rb"[^{\r\n]*+"
_RUN = re.compile(
    rb'(?P<before>data: \{(?<=\n\ndata: \{)%(plain)b(?<="choices":\[)\{%(plain)b(?<="delta":)\{'
    rb"(?:%(text)b|(?P<call>%(arguments)b)))%(piece)b"
    rb'(?P<after>"%(close)b(?(call)%(close)b\]%(close)b)%(plain)b\n\n)'
    rb"(?:(?P=before)%(piece)b(?P=after))+"
    % {b"plain": _NO_OBJECT, b"text": _TEXT, b"arguments": _ARGUMENTS, b"piece": _PIECE, b"close": _CLOSE}
)


def _joined(run: re.Match[bytes]) -> bytes:
    before, after = run["before"], run["after"]
    start, end = len(before), len(b"\n\n") - len(after)
    return before + b"".join([event[start:end] for event in run[0].split(b"\n\n")]) + after


def with_pieces_joined(body: bytes) -> bytes:
    """A stream that amounts to the same reply."""
    return _RUN.sub(_joined, body)
